"""Our own telemetry table, in CSV or Parquet."""

from collections.abc import Collection, Iterator

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gauges import gauge_rows, readings_in, warn_unread
from jitterscope.collectors.reading.sheet import has_table, sheet_of, time_column
from jitterscope.collectors.reading.timeline import Names, Timeline, groups, small
from jitterscope.events.kinds import GAUGES
from jitterscope.events.table import NO_TIME

TELEMETRY = True


def _fits(columns: Collection[str]) -> bool:
    timed = time_column(columns, "time") and not time_column(columns, "duration")
    return bool(timed) and any(gauge in columns for gauge in GAUGES)


def recognises(file: TraceFile) -> bool:
    return has_table(file, _fits)


def read(file: TraceFile) -> Iterator[Timeline]:
    sheet, names = sheet_of(file, _fits), Names()
    known = (time_column(sheet.columns, "time"), "rank", "gpu", *GAUGES)
    warn_unread(file, [column for column in sheet.columns if column not in known])
    time_ns, rank = sheet.times("time", instants=True), small(sheet.integers("rank", -1))
    whole = sheet.whole_rows((time_ns != NO_TIME) & ((rank >= 0) | (rank < 0).all()))
    readings = {gauge: readings_in(sheet, gauge, whole, file) for gauge in GAUGES if gauge in sheet.columns}
    time_ns, gpu = time_ns[whole], small(sheet.integers("gpu", -1))[whole]
    for number, own in groups(rank[whole]):
        rows = gauge_rows(names, time_ns[own], gpu[own], {gauge: v[own] for gauge, v in readings.items()})
        yield Timeline(names, rows, rank=number if number >= 0 else None)
