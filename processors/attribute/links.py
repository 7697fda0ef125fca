"""Finds which transfers have become slower, and places the slow part where they meet."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from jitterscope.events.collectives import bus_factor, operation_of
from jitterscope.events.kinds import Kind, comm_kind
from jitterscope.events.source import Source
from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.baseline.transfers import Transfers, entry_ids
from jitterscope.processors.summary import TransferField
from jitterscope.processors.thresholds import THRESHOLDS

Part = Literal["nic", "uplink", "nvlink", "fabric", "unknown"]
_MOST_PARTS = 16
_LARGE_BYTES, _LARGE_NS = 2**20, 100_000
"""A smaller transfer takes a link's latency, and shows nothing of its speed."""


class Placement(NamedTuple):
    part: Part
    rows: frozenset[int] = frozenset()
    ambiguous: bool = False
    """Whether the fault may be at any one of those rows."""


@dataclass(frozen=True)
class SlowLinks:
    growth_ns: float
    """Of a step's transfers, on the source where they grew most. `usual_ns` is what they took there."""
    usual_ns: float
    placements: list[Placement]
    sources: list[Source]
    """Those of the placements."""
    bus_gb_per_s: tuple[float, float] | None
    """Of the transfer that lost most, before and after."""
    communicators: list[str]


class _Compared(NamedTuple):
    """Arrays have an entry for each source and kind of transfer."""

    now: Floats
    row: Ints
    before: Floats
    after: Floats
    """This and `before` are paces: the least of the link's members where it is labelled."""

    @property
    def growth_ns(self) -> Floats:
        return (self.after - self.before) * self.now[:, TransferField.AMOUNT]


def slow_links(
    before: Transfers, after: Transfers, sources: Sequence[Source], texts: Mapping[int, str]
) -> SlowLinks | None:
    """None if they have no transfers in common."""
    _, old, new = np.intersect1d(entry_ids(before.table), entry_ids(after.table), return_indices=True)
    if not len(new):
        return None
    now = after.table[new]
    own_paces = (before.table[old, TransferField.PACE], after.table[new, TransferField.PACE])
    key = np.unique(now[:, TransferField.KEY], return_inverse=True)[1]
    row = now[:, TransferField.ROW].astype(int)
    least = np.full((2, key.max() + 1), np.inf)
    for side, paces in enumerate(own_paces):
        np.minimum.at(least[side], key, paces)
    # With no label, a rank's own pace counts where few ranks are slow. Where most are, they wait for the rest.
    slow = own_paces[1] > THRESHOLDS.slow_link * own_paces[0]
    few = (2 * np.bincount(key, slow) <= np.bincount(key))[key] & (now[:, TransferField.LINK] == 0) & slow
    compared = _Compared(
        now, row, *(np.where(few, paces, least[side, key]) for side, paces in enumerate(own_paces))
    )

    by_row = np.bincount(row, compared.growth_ns)
    usual_ns = np.bincount(row, compared.before * now[:, TransferField.AMOUNT])[by_row.argmax()]
    each = now[:, TransferField.AMOUNT] / now[:, TransferField.COUNT]
    large = np.where(each > 1, each >= _LARGE_BYTES, compared.before >= _LARGE_NS)
    slow = large & (compared.after > THRESHOLDS.slow_link * compared.before)
    slow &= compared.growth_ns > THRESHOLDS.least_change * by_row.max()
    if not slow.any():
        return SlowLinks(float(by_row.max()), float(usual_ns), [], [], None, [])
    labelled = bool(now[slow, TransferField.LINK].all())
    # The least pace of sends among many ranks, with no peer given, says nothing of any one pair.
    sends = [name for name, text in texts.items() if comm_kind(text) == Kind.P2P]
    telling = slow | (large & ~(np.isin(now[:, TransferField.NAME], sends) & (np.bincount(key)[key] > 2)))
    placements = _place(compared, slow, telling, sources) if labelled else [_narrow(compared, slow, texts)]
    rows = sorted(frozenset().union(*(placement.rows for placement in placements)))
    worst = int(np.argmax(compared.growth_ns * slow))
    operation = operation_of(texts.get(int(now[worst, TransferField.NAME]), ""))
    factor, speeds = bus_factor(operation, int(np.count_nonzero(key == key[worst]))) or 1.0, None
    if each[worst] > 1 and labelled:
        speeds = factor / compared.before[worst], factor / compared.after[worst]
    named = {
        texts.get(name, "") for name in np.unique(now[slow, TransferField.COMMUNICATOR]).astype(int).tolist()
    }
    blamed = [sources[row] for row in rows] if len(rows) < len(sources) else []
    return SlowLinks(float(by_row.max()), float(usual_ns), placements, blamed, speeds, sorted(named - {""}))


def _place(compared: _Compared, slow: Mask, large: Mask, sources: Sequence[Source]) -> list[Placement]:
    """The fewest parts that explain every slow link, among those whose links are all slow."""
    link = compared.now[:, TransferField.LINK].astype(np.int64)
    members: dict[int, set[int]] = defaultdict(set)
    for one, row in zip(
        link[large & (link != 0)].tolist(), compared.row[large & (link != 0)].tolist(), strict=True
    ):
        members[one].add(row)
    left = set(link[slow].tolist())
    if not all(source.host for source in sources):
        common = frozenset.intersection(*(frozenset(members[one]) for one in left))
        return [Placement("unknown", common, len(common) > 1)]
    # A link that has slowed only a little says nothing either way.
    healthy = set(link[compared.after < (1 + THRESHOLDS.slow_link) / 2 * compared.before].tolist()) - left
    crossing = {one for one, rows in members.items() if len({sources[row].host for row in rows}) > 1}
    placements = [Placement("nvlink", frozenset(members[one])) for one in sorted(left - crossing)]
    left &= crossing
    if left and len(left) >= THRESHOLDS.peer_likeness * len(crossing & (left | healthy)):
        return [*placements, Placement("fabric")]
    on_host, of_row = defaultdict(set), defaultdict(set)
    for one in crossing:
        for row in members[one]:
            of_row[row].add(one)
            on_host[sources[row].host].add(row)
    candidates = [(Placement("nic", frozenset([row])), links) for row, links in of_row.items()]
    candidates += [
        (Placement("uplink", frozenset(rows)), set().union(*(of_row[row] for row in rows)))
        for rows in on_host.values()
        if len(rows) > 1
    ]
    # If no part has only slow links, one that has more slow than healthy will do.
    candidates = [each for each in candidates if len(each[1] & left) > len(each[1] & healthy)]
    candidates = [each for each in candidates if not each[1] & healthy] or candidates
    while left and candidates and len(placements) < _MOST_PARTS:
        best, explained = max(candidates, key=lambda each: (len(each[1] & left), -len(each[0].rows)))
        if not (explained := explained & left):
            break
        ties = [
            each.rows for each, links in candidates if links & left == explained and each.part == best.part
        ]
        placements.append(Placement(best.part, frozenset().union(*ties), len(ties) > 1))
        left -= explained
    # Traffic within a host can pass through a NIC too, so a slow NIC explains its GPU's other links.
    nics = frozenset().union(*(each.rows for each in placements if each.part == "nic" and not each.ambiguous))
    placements = [each for each in placements if each.part != "nvlink" or not each.rows & nics]
    # No one GPU or host explains the rest: it may be a switch between them.
    return placements + [Placement("fabric")] * bool(left and not placements)


def _narrow(compared: _Compared, slow: Mask, texts: Mapping[int, str]) -> Placement:
    """With no communicators. A rank that always waits in a kernel seems slow in it, but seldom in two kinds of
    exchange, as a slow NIC's is. Failing that, the kernel that runs most often is least likely to be all waits."""
    kinds: dict[str, set[int]] = defaultdict(set)
    calls: dict[str, float] = {}
    for row, name, count in compared.now[slow][
        :, [TransferField.ROW, TransferField.NAME, TransferField.COUNT]
    ].tolist():
        text = texts.get(int(name), "")
        kinds[kind := "" if comm_kind(text) == Kind.P2P else text].add(int(row))
        calls[kind] = count
    sources = compared.row.max() + 1
    if any(len(rows) == sources for rows in kinds.values()):
        return Placement("unknown")
    times = Counter(row for rows in kinds.values() for row in rows)
    rows = {row for row, count in times.items() if count > 1}
    by_calls = sorted(kinds, key=lambda kind: -calls[kind])
    # A link has two ends.
    rows = rows or next((kinds[kind] for kind in by_calls if len(kinds[kind]) > 1), set())
    return Placement("unknown", frozenset(rows if 2 * len(rows) <= sources else ()), len(rows) > 1)
