"""Sorts a reader's rows into a table for each use, and drops those with times that cannot be right."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from jitterscope.collectors.reading.spool import Spool
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Category, Rows, Timeline, groups
from jitterscope.events.table import MAX_DURATION_NS, MAX_TIME_NS, NO_TIME

if TYPE_CHECKING:
    from jitterscope.collectors.reading.file import TraceFile

_YEAR_NS = 365 * 86_400 * 10**9


class Use(IntEnum):
    WORK = 0
    CALLS = 1
    RANGES = 2
    GAUGES = 3
    OTHER = 4


USES = np.full(256, Use.OTHER, np.uint8)
"""By category."""
USES[: Category.GRAPH + 1] = Use.WORK
USES[[Category.RUNTIME, Category.GAUGE]] = Use.CALLS, Use.GAUGES
USES[[Category.OPERATOR, Category.RANGE, Category.HOST]] = Use.RANGES
# In detail the host's rows stay in one table, as their order tells which call is inside which.
_USES_IN_DETAIL = np.where(np.isin(USES, (Use.CALLS, Use.RANGES)), Use.OTHER, USES)


def sort_into_tables(timeline: Timeline, spool: Spool | None, *, detail: bool) -> None:
    """Moves its `rows` to its `tables`. If it has none yet, they get this spool."""
    uses = _USES_IN_DETAIL if detail else USES
    parts: dict[int, list[Rows]] = defaultdict(list)
    timeline.rows.reverse()
    while timeline.rows:
        rows = timeline.rows.pop()
        for use, own in groups(np.atleast_1d(uses.take(rows.stored("category")))):
            parts[use].append(rows[own])
    timeline.tables = timeline.tables or {use: Table(spool) for use in Use}
    for use, table in timeline.tables.items():
        table.add(Rows.join(parts.pop(use, [])))


def checked(timeline: Timeline, use: Use, file: "TraceFile") -> Iterator[Rows]:
    """Takes a table out of the timeline. Its good rows get absolute times, and the others are counted."""
    table, origin_ns = timeline.tables.pop(use), timeline.origin_ns
    sample = table.some_starts()
    sample = np.sort(sample[(sample != 0) & (sample > NO_TIME) & (sample < MAX_TIME_NS - origin_ns)])
    typical = int(sample[len(sample) // 2]) if len(sample) else 0
    least = max(typical - _YEAR_NS, NO_TIME + MAX_DURATION_NS)
    most = min(typical + _YEAR_NS, MAX_TIME_NS - 2 * MAX_DURATION_NS - origin_ns)
    for rows in table:
        start, duration = rows.start_ns, rows.duration_ns
        plainly_good = (
            max(least, 1) <= start[0] <= start[-1] <= most
            and duration.view(np.uint64).max() <= MAX_DURATION_NS
            and rows.name.min() >= 0
        )
        if not plainly_good:
            faults = {
                "missing_field": (start == NO_TIME) | (duration == NO_TIME) | (rows.name < 0),
                "untimed": (start == 0)
                & (((duration == 0) & (use is Use.WORK)) | (typical > MAX_DURATION_NS)),
                "negative_duration": duration < 0,
                "impossible_duration": duration > MAX_DURATION_NS,
                "impossible_start": (start < least) | (start > most),
            }
            good = np.ones(len(rows), bool)
            for reason, faulty in faults.items():
                file.skip(reason, int(np.count_nonzero(good & faulty)))
                good &= ~faulty
            rows.keep(good)
        if origin_ns:
            rows.set(start_ns=rows.start_ns + origin_ns)
            if "launch_ns" in rows.given:
                rows.set(launch_ns=np.where(rows.launch_ns == NO_TIME, NO_TIME, rows.launch_ns + origin_ns))
        if len(rows):
            yield rows
