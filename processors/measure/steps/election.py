"""Finds the step in a sequence of kernels that has no marks.

The anchor is a pair of consecutive kernel names that comes round at a steady count of kernels, and less
often than any other. Names serve rather than shapes, which vary with the data.
"""

import msgspec
import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Ints
from jitterscope.processors.measure.intervals import frontiers
from jitterscope.processors.measure.layers import are_layers
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.stretches import stretch_sizes, stretch_starts
from jitterscope.processors.stored import StoredValue

_SURE_PERIOD = 256
"""So many kernels in a cycle are likely a step already, and a longer cycle needs more proof."""
_LEAST_HEAD_STEPS = 16


class Anchor(StoredValue, frozen=True):
    stream: int
    with_collectives: bool
    """Whether collectives count in the sequence, on whatever stream."""
    pair: int | None
    """None cuts by count alone."""
    period: int
    back: int = 0
    """The cut lies this many kernels before the pair's second."""

    def rows(self, events: Events) -> Ints:
        """The rows that make up the sequence."""
        chosen = events.are(Kind.COMPUTE, Kind.GRAPH) & (events.stream == self.stream)
        return np.flatnonzero(chosen | events.are(Kind.COLLECTIVE) if self.with_collectives else chosen)

    def places(self, events: Events, rows: Ints, name_ids: Ints) -> Ints:
        """Where in the sequence a step may begin."""
        if self.pair is None:
            return np.arange(self.period, len(rows), self.period)
        places = np.flatnonzero(_pairs(name_ids.take(events.name[rows])) == self.pair) + 1 - self.back
        return places[places > 0]


def elect(events: Events, names: Names, *, period: int, last_chance: bool) -> Anchor | None:
    """`period` is the user's, or 0. Short of the last chance, signs of a longer cycle put the choice off."""
    streams, counts = np.unique(events.stream[events.are(Kind.COMPUTE, Kind.GRAPH)], return_counts=True)
    if not len(streams):
        return None
    name_ids = names.ids
    channel = Anchor(int(streams[counts.argmax()]), with_collectives=False, pair=None, period=period)
    anchor = _elect(events, name_ids, channel, last_chance)
    if last_chance or anchor:
        anchor = _from_the_head(events, name_ids, channel, anchor)
    if period:
        return anchor or (channel if last_chance or counts.max() > 4 * period else None)
    if anchor:
        rows = anchor.rows(events)
        if are_layers(events, names, rows, anchor.places(events, rows, name_ids), last_chance=last_chance):
            return None
    collectives = int(events.are(Kind.COLLECTIVE).sum())
    if anchor and 3 <= collectives < counts.max() / anchor.period / 1.5:
        # The compute repeats between collectives, as with accumulated gradients: only they show the step.
        wider = _elect(events, name_ids, msgspec.structs.replace(channel, with_collectives=True), last_chance)
        return wider if wider and wider.period > 1.5 * anchor.period else anchor
    return anchor


def _from_the_head(events: Events, name_ids: Ints, channel: Anchor, whole: Anchor | None) -> Anchor | None:
    """If the steps change part-way, the whole shows no cycle or only the later one. A pair that is regular at
    the head and lasts to the end cuts both."""
    rows = channel.rows(events)
    if whole and whole.pair is not None:
        gaps = np.diff(whole.places(events, rows, name_ids), prepend=0)
        if (
            gaps[0] <= 4 * whole.period
            and np.mean(np.abs(gaps[1:9] - whole.period) <= 0.1 * whole.period) > 0.7
        ):
            return whole
    lasting = np.unique(_pairs(name_ids[events.name[rows[-(len(rows) // 8) :]]]))
    for part in (4, 8):
        early = _elect(events[: len(events) // part], name_ids, channel, True, lasting)
        steps = len(early.places(events, rows, name_ids)) if early else 0
        if early and len(rows) >= 6 * part * early.period and steps >= len(rows) / early.period / 3:
            return whole if whole and whole.period > 4 * early.period else early
    # No pair lasts. The head gets an anchor of its own, and the rest gets one when that has gone missing.
    places = whole.places(events, rows, name_ids) if whole and whole.pair is not None else rows[:0]
    head = events[: rows[places[0]] if len(places) else len(events) // 4 * (whole is None)]
    early = _elect(head, name_ids, channel, True)
    lasted = early and len(early.places(head, channel.rows(head), name_ids)) >= _LEAST_HEAD_STEPS
    return early if early and lasted and not (whole and whole.period > 4 * early.period) else whole


def _pairs(names: Ints) -> Ints:
    return names[:-1] * 0x2545F4914F6CDD1D + names[1:]


def _elect(
    events: Events, name_ids: Ints, channel: Anchor, last_chance: bool, among: Ints | None = None
) -> Anchor | None:
    rows = channel.rows(events)
    names = name_ids[events.name[rows]]
    if len(rows) < 4:
        return None
    pairs = _pairs(names)
    order = np.argsort(pairs, kind="stable")
    again = np.flatnonzero(pairs[order[1:]] == pairs[order[:-1]])
    earlier, later = order[again], order[again + 1]
    pair, periods, good, odd = _candidates(pairs[later], earlier, later, len(pairs))
    if channel.period:
        fit = np.abs(periods - channel.period) <= 0.1 * channel.period
    elif (sure := periods[(periods >= _SURE_PERIOD) & (good >= 7)]).size:
        fit = (periods <= 1.5 * sure.max()) & (periods <= 32 * sure.min())
    else:
        fit = periods > 0
    if among is not None and fit.any():
        fit &= np.isin(pair, among) & (periods >= 0.9 * periods[fit].max())
    if not fit.any():
        return None
    fit &= periods >= 0.9 * periods[fit].max()
    fit &= odd == odd[fit].min()
    period = int(periods[fit][0])

    following = np.append(names[2:], 0)
    as_before = np.mean(following[earlier] == following[later]) * len(later) / max(len(pairs) - period, 1)
    if as_before < 0.6 and np.mean(names[period:] == names[:-period]) < 0.9:
        return None
    recent = np.unique(pairs[len(pairs) // 4 : -1], return_counts=True)[1]
    may_be_longer = (recent <= 2).sum() >= 3 and period < 4 * _SURE_PERIOD and len(pairs) >= 8 * period
    if may_be_longer and not last_chance and not channel.period:
        return None

    # Any of the pairs would do; the one just after the best cut keeps that cut right if counts vary.
    hits = np.flatnonzero(pairs == pair[fit][0]) + 1
    spans = np.column_stack([hits[:-1], hits[1:]])[np.abs(np.diff(hits) - period) <= 0.1 * period][-32:]
    cut = _best_cut(events, rows, spans)
    near = np.flatnonzero(np.isin(pairs, pair[fit])) + 1
    place = near[int(np.searchsorted(near, cut))]
    return msgspec.structs.replace(channel, pair=int(pairs[place - 1]), period=period, back=int(place - cut))


def _candidates(pair: Ints, earlier: Ints, later: Ints, total: int) -> tuple[Ints, Ints, Ints, Ints]:
    """The pairs that come round regularly and to the end, with their periods and counts of good and odd gaps."""
    first = stretch_starts(pair)
    gaps, sizes = later - earlier, stretch_sizes(first, len(pair))
    periods = gaps[np.lexsort((gaps, pair))][first + (sizes - 1) // 2]
    usual = periods.repeat(sizes)
    close = np.abs(gaps - usual) <= 0.1 * usual
    good, exact = (np.add.reduceat(flags, first, dtype=np.int64) for flags in (close, gaps == usual))
    regular = ((sizes >= 2) & (exact == sizes)) | ((sizes >= 6) & (good >= 0.75 * sizes))
    head, tail = earlier[first], total - later[first + sizes - 1]
    explained = np.add.reduceat(gaps * close, first) + np.minimum(tail, periods)
    # Up to half of what is held may be warm-up.
    kept = regular & (explained >= 0.7 * (total - head)) & (head <= np.maximum(1.25 * periods, total // 2))
    return pair[first][kept], periods[kept], good[kept], (sizes - good)[kept]


def _best_cut(events: Events, rows: Ints, spans: Ints) -> int:
    """A place in the last of the spans where a step should begin.

    That is after the collective that most kernels follow, which is the same moment on every rank, or with
    no collective, after the longest gap.
    """
    start_ns = events.start_ns[rows]
    collectives = events[events.are(Kind.COLLECTIVE)]
    after = np.searchsorted(start_ns, collectives.end_ns)
    score = np.zeros(len(rows) + 1, np.int64)
    np.maximum.at(score, after[:-1], np.searchsorted(start_ns, collectives.start_ns[1:]) - after[:-1])
    if sum(score[begin:end].any() for begin, end in spans.tolist()) * 2 < len(spans):
        work = np.flatnonzero(events.are_work)
        idle_ns = np.maximum(
            events.start_ns[work] - frontiers(events.end_ns[work], int(events.start_ns[0]))[:-1], 0
        )
        score[1:-1] = np.diff(np.cumsum(idle_ns)[np.searchsorted(work, rows)])
    phases = [
        int(np.argmax(score[begin:end] >= 0.9 * score[begin:end].max())) for begin, end in spans.tolist()
    ]
    return int(spans[-1, 0]) + min(int(np.bincount(phases).argmax()), int(spans[-1, 1] - spans[-1, 0]) - 1)
