"""Names the sources that a hung job waits for, from where each of them stands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jitterscope.events.source import Source
from jitterscope.processors.attribute import waits
from jitterscope.processors.attribute.ledger import UNEXPLAINED
from jitterscope.processors.attribute.waits import RankState, Reason
from jitterscope.processors.summary import Stall


class HangBlame(NamedTuple):
    reasons: dict[int, Reason]
    """By row."""
    cause: str
    exact: waits.Hang | None = None
    """The waits, where communicators show them."""


def blame_hang(
    stalls: Mapping[int, Stall],
    gone: Sequence[int],
    all_known: bool,
    sources: Sequence[Source],
    members: Mapping[str, list[int]],
) -> HangBlame:
    """`gone` are the sources that have fallen silent or ended, and gave no reason. `all_known` says that there
    is no other rank. `members` has each communicator's ranks."""
    rows = {source.rank: row for row, source in enumerate(sources)}
    labelled = len(rows) == len(sources) and all(
        stall.unfinished or not (stall.outstanding_ns and stall.communicates is not False)
        for stall in stalls.values()
    )
    if labelled and (
        hang := waits.follow_waits({sources[row].rank: _state(s) for row, s in stalls.items()}, members)
    ):
        reasons = {
            rows[rank]: why for rank, why in hang.reasons.items() if rows.get(rank) in (*stalls, *gone)
        }
        if (len(reasons) == len(hang.reasons) and hang.cause != UNEXPLAINED) or reasons:
            return HangBlame(reasons, hang.cause if all_known or reasons else UNEXPLAINED, hang)
    return _by_kernels(stalls, gone, all_known)


def _state(stall: Stall) -> RankState:
    started = False if stall.communicates is False and stall.seen else None
    return RankState(True, bool(stall.outstanding_ns), stall.unfinished or (), stall.finished, started)


def _by_kernels(stalls: Mapping[int, Stall], gone: Sequence[int], all_known: bool) -> HangBlame:
    busy = {row: stall for row, stall in stalls.items() if stall.outstanding_ns}
    computing = [row for row, stall in busy.items() if stall.communicates is False]
    # Records that lie in one buffer with an unfinished one come late, and then every rank seems to compute.
    if not all(busy[row].seen for row in computing) and 2 * len(computing) > len(stalls) > 1:
        return HangBlame({}, UNEXPLAINED)
    reasons: dict[int, Reason] = {row: "not_launched" for row in stalls if row not in busy}
    reasons |= dict.fromkeys(computing, "stuck")
    if gone and not computing:
        # Ranks that wait on their hosts, as at a barrier, may be waiting for the one that has gone.
        return HangBlame(dict.fromkeys(gone, "silent"), UNEXPLAINED)
    if computing:
        return HangBlame(dict.fromkeys(computing, "stuck"), "device")
    if reasons:
        return HangBlame(reasons, "host")
    if not all_known or any(stall.communicates is None for stall in busy.values()):
        return HangBlame({}, UNEXPLAINED)
    # All are in communication. One that is alone in a collective which all the others have left is stuck in it.
    places = Counter((stall.step, stall.place) for stall in busy.values())
    first = min(places)
    if len(places) == 2 and places[first] == 1 < len(busy) - 1 and first[1] >= 0:
        row = next(row for row, stall in busy.items() if (stall.step, stall.place) == first)
        if waits.needs_every_member(busy[row].current):
            return HangBlame({row: "stuck"}, "device")
    return HangBlame({}, "network")
