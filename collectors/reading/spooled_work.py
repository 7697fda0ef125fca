"""One GPU's work in a spool, and what can be known of work without holding it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from jitterscope.collectors.reading.spool import Blocks
from jitterscope.collectors.reading.timeline import Category, Rows
from jitterscope.events.table import MAX_TIME_NS, NO_TIME


class Outline(NamedTuple):
    rows: int = 0
    duration_ns: int = 0
    first_start_ns: int = MAX_TIME_NS
    last_start_ns: int = NO_TIME
    end_ns: int = NO_TIME
    last_gpu: int = -1
    more_than_copies: bool = False
    launched: bool = False
    """Whether it has launch times."""
    labelled: bool = False
    """Whether it has communicators."""

    @classmethod
    def of(cls, work: Rows) -> "Outline":
        if not len(work):
            return cls()
        times = work.duration_ns.sum(), work.start_ns.min(), work.start_ns.max(), work.end_ns.max()
        total_ns, first_ns, last_ns, end_ns = map(int, times)
        more = bool((work.category != Category.COPY.value).any())
        given = "launch_ns" in work.given, "communicator" in work.given
        return cls(len(work), total_ns, first_ns, last_ns, end_ns, int(work.gpu.max()), more, *given)

    def joined(self, other: "Outline") -> "Outline":
        return Outline(
            self.rows + other.rows,
            self.duration_ns + other.duration_ns,
            min(self.first_start_ns, other.first_start_ns),
            max(self.last_start_ns, other.last_start_ns),
            max(self.end_ns, other.end_ns),
            max(self.last_gpu, other.last_gpu),
            self.more_than_copies or other.more_than_copies,
            self.launched or other.launched,
            self.labelled or other.labelled,
        )


@dataclass
class SpooledWork:
    blocks: Blocks
    outline: Outline = field(default_factory=Outline)
    changes: list[Callable[[Rows], None]] = field(default_factory=list)
    """Made to the rows each time that they are read."""

    def add(self, run: Rows) -> None:
        """Rows in order of start."""
        self.outline = self.outline.joined(Outline.of(run))
        self.blocks.add(run)

    def pieces(self, size: int) -> Iterator[tuple[Rows, int]]:
        """As `Blocks.merged`."""
        for rows, until_ns in self.blocks.merged(size):
            for change in self.changes:
                change(rows)
            yield rows, until_ns
