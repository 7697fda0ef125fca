"""When a worker may export metrics and publish findings for its partitions.

A commit succeeds only for a member of the group, which is then not replaced for a session timeout. So each
commit is a lease, and a worker that wakes from a long pause knows at once that its own has run out.
"""

import time

HANDOVER_S = 1.5
"""A worker goes on exporting for this long into a rebalance, and a new owner waits as long after it."""


class Lease:
    def __init__(self, session_s: float) -> None:
        self._session_s = session_s
        self._until = 0.0
        self._generation = 0
        self.term: int | None = None
        """The generation of the group; None during a rebalance."""

    def holds(self) -> bool:
        return time.monotonic() < self._until

    def renew(self, term: int, asked_at: float) -> None:
        if term == self.term:
            self._until = asked_at + self._session_s

    def revoke(self) -> None:
        self.term, self._until = None, min(self._until, time.monotonic() + HANDOVER_S)

    def assign(self, generation: int) -> bool:
        """Whether the worker was in the generation before, so that nobody had its partitions meanwhile."""
        unbroken = generation == self._generation + 1
        self.term = self._generation = generation
        return unbroken
