"""Who is in a replica, and the names that its run uses."""

import hashlib
from dataclasses import dataclass

import msgspec

from jitterscope.events.source import Source
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Summary

MOST_TEXTS = 8192


class RunNames(Stored):
    texts: dict[int, str] = {}
    operators: dict[int, int] = {}

    def note(self, summary: Summary, drops: Drops) -> None:
        new = [name for name in summary.texts if name not in self.texts]
        room = max(MOST_TEXTS - len(self.texts), 0)
        self.texts |= {name: summary.texts[name] for name in new[:room]}
        count(drops, DropReason.FORGOTTEN_NAMES, len(new[room:]))
        for name, operator in summary.operators.items():
            if name in self.texts:
                self.operators.setdefault(name, operator)


@dataclass(frozen=True)
class Roster:
    sources: list[Source]
    """In rank order. Everything in a replica refers to a source by its row here."""
    names: RunNames
    replica: str = ""

    @property
    def ranks_seen(self) -> int:
        return len({source.rank for source in self.sources})

    @property
    def world(self) -> int:
        """How many ranks step together, seen or not; 0 if unknown."""
        return 0 if self.replica else max(source.world for source in self.sources)

    @property
    def size(self) -> int:
        """How many GPUs step together, seen or not."""
        return max(self.world, len(self.sources))

    def finding_id(self, step: int | str, order: int) -> str:
        key = [self.sources[0].job, self.sources[0].run, step, order, *filter(None, [self.replica])]
        return hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:16]
