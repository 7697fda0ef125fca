"""Follows the waits of a hung job to the ranks at which they end.

A rank waits in its oldest unfinished operation, for the members that have not reached it. The time taken
is linear in the ranks, their operations and the members of the communicators that those use.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from jitterscope.events.records import Operation

Reason = Literal["not_launched", "mismatch", "stuck", "silent", "cycle"]
_CAUSES: dict[Reason, str] = {"not_launched": "host", "mismatch": "host", "stuck": "device"}
_SYMMETRIC = re.compile(r"all_?(reduce|gather)|reduce_?scatter|barrier", re.IGNORECASE)
_P2P = re.compile(r"send|recv", re.IGNORECASE)


@dataclass(frozen=True)
class RankState:
    reporting: bool = True
    outstanding: bool = False
    """Whether it has unfinished GPU work of any kind."""
    unfinished: Sequence[Operation] = ()
    """The oldest first. A collective's number counts only collectives. Sends and receives that were launched
    as one share a number."""
    finished: Mapping[str, int] = field(default_factory=dict)
    """How many collectives it has finished on each communicator, where that is known."""
    started: bool | None = None
    """Whether the oldest operation has begun on the GPU; None if that is unknown."""


@dataclass(frozen=True)
class Wait:
    operation: Operation
    ranks: list[int]


@dataclass(frozen=True)
class Hang:
    reasons: dict[int, Reason]
    """The ranks to blame, ascending. There are none if the cause is `network`."""
    cause: str
    """`host`, `device`, `network` or `unexplained`."""
    waits: list[Wait]
    """Who waits in what. First comes the operation at which the waits end, then those with the most ranks."""

    @property
    def ranks(self) -> list[int]:
        return list(self.reasons)

    @property
    def communicator(self) -> str:
        return self.waits[0].operation.communicator


def needs_every_member(name: str) -> bool:
    """Whether no member can finish such a collective before all have begun it. A broadcast's root can."""
    return bool(_SYMMETRIC.search(name))


def follow_waits(states: Mapping[int, RankState], members: Mapping[str, Sequence[int]]) -> Hang | None:
    """None if no rank is in an operation. A member with no state counts as not reporting.

    A communicator that `members` lacks has the ranks whose states name it, and perhaps more: it is never
    taken to be held up by the network.

    >>> waiting = RankState(outstanding=True, unfinished=[Operation("dp", "AllReduce", 7)])
    >>> hang = follow_waits({0: waiting, 1: RankState()}, {"dp": [0, 1]})
    >>> hang.ranks, hang.cause, hang.communicator
    ([1], 'host', 'dp')
    """
    graph = _Graph({rank: state for rank, state in sorted(states.items()) if state.reporting}, members)
    if not graph.waits:
        return None
    reasons = graph.reasons or ({} if graph.in_transfer else graph.in_cycles())
    causes = {_CAUSES[reason] for reason in reasons.values() if reason in _CAUSES}
    if not reasons and graph.in_transfer:
        cause = "network"
    elif len(causes) == 1:
        cause = causes.pop()
    else:
        cause = "unexplained"

    def nearness(wait: _Node) -> tuple[bool, bool, bool, int]:
        at_fault = wait.in_transfer if not reasons else any(rank in reasons for rank in wait.ranks)
        return (
            not at_fault,
            reasons.keys().isdisjoint(wait.awaited),
            is_p2p(wait.operation),
            -len(wait.ranks),
        )

    waits = [Wait(wait.operation, wait.ranks) for wait in sorted(graph.waits, key=nearness)]
    return Hang(dict(sorted(reasons.items())), cause, waits)


def is_p2p(operation: Operation) -> bool:
    return operation.peer >= 0 or bool(_P2P.match(operation.name))


@dataclass(eq=False)
class _Node:
    """The ranks whose oldest operation is one and the same."""

    operation: Operation
    ranks: list[int]
    awaited: list[int] = field(default_factory=list)
    certain: bool = True
    """False if those awaited may have finished the operation, for all that the states show."""
    in_transfer: bool = False


class _Graph:
    def __init__(self, states: Mapping[int, RankState], members: Mapping[str, Sequence[int]]) -> None:
        self._states, self._listed = states, members
        self.reasons: dict[int, Reason] = {}
        self.waits: list[_Node] = []
        self._finished: dict[str, dict[int, int]] = defaultdict(dict)
        self._launched: dict[str, dict[int, int]] = defaultdict(dict)
        waiting: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for rank, state in states.items():
            self._count(rank, state)
            if state.unfinished and not is_p2p(oldest := state.unfinished[0]):
                waiting[oldest.communicator][oldest.number].append(rank)
        self._members = {name: members.get(name) or list(counts) for name, counts in self._finished.items()}
        self._find_stuck()
        for name, by_number in waiting.items():
            self._add_collectives(name, by_number)
        self._add_transfers()
        for rank in {rank for wait in self.waits for rank in wait.awaited}:
            if rank not in states:
                self.reasons[rank] = "silent"
            elif not states[rank].unfinished:
                self.reasons[rank] = "stuck" if states[rank].outstanding else "not_launched"

    @property
    def in_transfer(self) -> bool:
        return any(wait.in_transfer for wait in self.waits)

    def _count(self, rank: int, state: RankState) -> None:
        for name, count in state.finished.items():
            self._finished[name][rank] = self._launched[name][rank] = count
        for operation in reversed(state.unfinished):
            if not is_p2p(operation):
                launched = self._launched[operation.communicator]
                launched[rank] = max(launched.get(rank, 0), operation.number + 1)
                self._finished[operation.communicator][rank] = operation.number

    def _find_stuck(self) -> None:
        """Ranks that have not begun their oldest operation, or have not left one that a peer has finished."""
        passed = {}
        for name, finished in self._finished.items():
            # A member that died in an operation can leave some of the rest in it, but only in that one.
            silent = any(rank not in self._states for rank in self._members[name])
            passed[name] = min(max(finished.values()) - silent, *self._launched[name].values())
        for rank, state in self._states.items():
            if (state.unfinished and state.started is False) or any(
                op.number < passed[op.communicator] and needs_every_member(op.name)
                for op in state.unfinished
                if not is_p2p(op)
            ):
                self.reasons[rank] = "stuck"

    def _add_collectives(self, name: str, by_number: Mapping[int, list[int]]) -> None:
        first, *later = (
            _Node(self._states[ranks[0]].unfinished[0], ranks) for _, ranks in sorted(by_number.items())
        )
        for wait in later:
            wait.awaited = first.ranks[:1]
        self.waits += [first, *later]
        finished, inside = self._finished[name], set(first.ranks)
        others = [rank for rank in self._members[name] if rank not in inside]
        past = {rank for rank in others if finished.get(rank, -1) > first.operation.number}
        behind = [
            rank for rank in others if rank not in past and (rank in finished or rank not in self._states)
        ]
        all_took_part = past and needs_every_member(first.operation.name)
        first.awaited = behind if all_took_part else [rank for rank in others if rank not in past]
        first.certain = bool(behind)
        if first.awaited or any(rank in self.reasons for rank in inside):
            return
        names = Counter(self._states[rank].unfinished[0].name for rank in first.ranks)
        if len(names) > 1:
            (usual, most), (_, next_most) = names.most_common(2)
            for rank in first.ranks:
                operation = self._states[rank].unfinished[0]
                if most == next_most or operation.name != usual:
                    self.reasons[rank] = "mismatch"
                else:
                    first.operation = operation
        elif past or (len(inside) == 1 and name in self._listed):
            self.reasons |= dict.fromkeys(first.ranks, "stuck")
        else:
            first.in_transfer = name in self._listed

    def _add_transfers(self) -> None:
        current: dict[int, list[Operation]] = {}
        running, queued = set(), set()
        for rank, state in self._states.items():
            transfers = [operation for operation in state.unfinished if is_p2p(operation)]
            queued.update(_ends(rank, transfers))
            if transfers and (oldest := transfers[0]) is state.unfinished[0]:
                key = oldest.communicator, oldest.number
                current[rank] = [op for op in transfers if (op.communicator, op.number) == key]
                running.update(_ends(rank, current[rank]))
        for rank, operations in current.items():
            known = [operation for operation in operations if operation.peer >= 0]
            unmet = [op for op in known if running.isdisjoint(_other_ends(rank, op))]
            wait = _Node((unmet or operations)[0], [rank], [operation.peer for operation in unmet])
            wait.certain = any(not queued.isdisjoint(_other_ends(rank, op)) for op in unmet)
            wait.in_transfer = len(known) == len(operations) and not unmet
            self.waits.append(wait)
        # A peer that has met this rank may be kept in the same launch by another.
        held = {wait.ranks[0] for wait in self.waits if wait.awaited}
        for wait in self.waits:
            if wait.in_transfer and wait.ranks[0] in current:
                wait.awaited = [op.peer for op in current[wait.ranks[0]] if op.peer in held]
                wait.in_transfer = not wait.awaited

    def in_cycles(self) -> dict[int, Reason]:
        """Of operations that wait for each other, the ranks of the least attested, then of the smallest."""
        wait_of = {rank: wait for wait in self.waits for rank in wait.ranks}
        waiters = Counter(wait_of[rank] for wait in self.waits for rank in wait.awaited)
        free = [wait for wait in self.waits if not waiters[wait]]
        for wait in free:
            for rank in wait.awaited:
                waiters[wait_of[rank]] -= 1
                if not waiters[wait_of[rank]]:
                    free.append(wait_of[rank])
        left = [wait for wait, count in waiters.items() if count]
        least = min(((wait.certain, len(wait.ranks)) for wait in left), default=None)
        return {
            rank: "cycle" for wait in left if (wait.certain, len(wait.ranks)) == least for rank in wait.ranks
        }


def _directions(operation: Operation) -> list[str]:
    return [word.lower() for word in _P2P.findall(operation.name)] or ["send", "recv"]


def _ends(rank: int, operations: Iterable[Operation]) -> list[tuple[str, int, int, bool]]:
    return [(op.communicator, rank, op.peer, way == "send") for op in operations for way in _directions(op)]


def _other_ends(rank: int, operation: Operation) -> list[tuple[str, int, int, bool]]:
    return [(operation.communicator, operation.peer, rank, way != "send") for way in _directions(operation)]
