"""Puts the rounds of a recording's replicas in one order, so that comparing them does not depend on how they
were sent. Live replicas do not pass through it: none waits for another."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from jitterscope.processors.align.round import Round, on_clock
from jitterscope.processors.stored import Stored


class MergeOrder(Stored):
    waiting: dict[str, list[Round | None]] = {}
    """By replica. None is its end."""
    blocker: str | None = None
    unordered: bool = False

    def take(
        self, replicas: Iterable[str], awaited: Callable[[str], bool]
    ) -> Iterator[tuple[str, Round | None]]:
        """The earliest round, for as long as each replica that is awaited has one."""
        if self.blocker is not None and self.blocker not in self.waiting and awaited(self.blocker):
            return
        self.blocker = next((name for name in replicas if name not in self.waiting and awaited(name)), None)
        heap = sorted(
            (_time_ns(rounds[0]), name) for name, rounds in self.waiting.items() if self.blocker is None
        )
        while heap and self.blocker is None:
            name = heapq.heappop(heap)[1]
            yield name, self.waiting[name].pop(0)
            if self.waiting[name]:
                heapq.heappush(heap, (_time_ns(self.waiting[name][0]), name))
            else:
                del self.waiting[name]
                self.blocker = name if awaited(name) else None


def _time_ns(round: Round | None) -> int:
    """Clocks differ by host, which changes only the order."""
    return on_clock(round.end_ns) if round else -(2**63)
