"""The log of `nvidia-smi --query-gpu=timestamp,index,... --format=csv`."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gauges import (
    REASON_BITS,
    gauge_rows,
    readings_in,
    wall_clock_ns,
    warn_unread,
)
from jitterscope.collectors.reading.sheet import Sheet, has_table, sheet_of
from jitterscope.collectors.reading.timeline import Gpu, Names, Timeline
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, Floats, Ints, Mask

TELEMETRY = True
_GAUGES = {
    "sm_mhz": ("clocks_current_sm", "clocks_sm", "clocks_current_graphics", "clocks_gr"),
    "mem_mhz": ("clocks_current_memory", "clocks_mem"),
    "temperature_c": ("temperature_gpu",),
    "power_w": ("power_draw", "power_draw_instant", "power_draw_average"),
    "clock_reasons": ("clocks_event_reasons_active", "clocks_throttle_reasons_active"),
}
_TIME = re.compile(
    r"(?P<Y>\d{4})[/-](?P<m>\d\d?)[/-](?P<d>\d\d?)[ T](?P<H>\d\d?):(?P<M>\d\d):(?P<S>\d\d)(?:[.,](?P<f>\d{1,9}))?",
    re.ASCII,
)
_REASON = re.compile(rf"clocks_(?:event|throttle)_reasons_({'|'.join(REASON_BITS)})")
_IDENTITIES = ("uuid", "gpu_uuid", "pci_bus_id", "gpu_bus_id", "serial", "gpu_serial", "pci_bus")
_NOT_NEEDED = re.compile(r"timestamp|index|(gpu_)?name|driver_version|pstate|(utilization|memory)_\w+")
_NO_INDEX = 2**20
"""Where GPUs with no index are numbered from, so that no real index matches."""
_ONE_QUERY_NS = 50_000_000


def _stems(columns: Collection[str]) -> dict[str, str]:
    return {re.sub(r"_(mhz|w|c)$", "", column): column for column in columns}


def _columns(columns: Collection[str]) -> dict[str, str]:
    found = _stems(columns)
    return {gauge: found[stem] for gauge, stems in _GAUGES.items() for stem in stems[::-1] if stem in found}


def _fits(columns: Collection[str]) -> bool:
    return bool(_columns(columns)) or any(map(_REASON.fullmatch, columns))


def recognises(file: TraceFile) -> bool:
    return has_table(file, _fits)


def read(file: TraceFile) -> Iterator[Timeline]:
    sheet, timeline = sheet_of(file, _fits), Timeline(Names(), local_time=True)
    if "timestamp" not in sheet.columns:
        raise InputError("this nvidia-smi log has no times; add timestamp and index to --query-gpu")
    codes, texts = sheet.labels("timestamp")
    time_ns = np.array([wall_clock_ns(_TIME.fullmatch(text)) for text in texts])[codes]
    if len(sheet) and (time_ns == NO_TIME).all():
        raise InputError(
            f"the timestamp {texts[0][:40]!r} is not as nvidia-smi writes it (2024/06/10 06:13:20.250); "
            "a spreadsheet may have rewritten it"
        )
    whole = sheet.whole_rows(time_ns != NO_TIME)
    indexed = "index" in sheet.columns
    gpu = sheet.ids("index")[whole] if indexed else _unindexed(sheet, whole, time_ns[whole], file)
    codes, uuids = sheet.labels("uuid" if "uuid" in sheet.columns else "gpu_uuid")
    for index, row in zip(*np.unique(gpu, return_index=True), strict=True):
        timeline.gpus[int(index)] = Gpu(uuids[codes[whole][row]])
    readings = {
        gauge: readings_in(sheet, column, whole, file) for gauge, column in _columns(sheet.columns).items()
    }
    if "clock_reasons" not in readings:
        readings["clock_reasons"] = _reasons(sheet, whole, file)
    known = {*_IDENTITIES, *(stem for stems in _GAUGES.values() for stem in stems)}
    unread = [column for stem, column in _stems(sheet.columns).items() if stem not in known]
    warn_unread(file, [c for c in unread if not _REASON.fullmatch(c) and not _NOT_NEEDED.fullmatch(c)])
    timeline.rows = gauge_rows(timeline.names, time_ns[whole], gpu, readings)
    yield timeline


def _unindexed(sheet: Sheet, whole: Mask, time_ns: Ints, file: TraceFile) -> Ints:
    """The order of a log's GPUs does not give their indices, as `-i` may have left some out."""
    column = next((column for column in _IDENTITIES if column in sheet.columns), "")
    codes = np.unique(sheet.labels(column)[0][whole], return_inverse=True)[1]
    if not column and len(gaps := np.sort(np.abs(np.diff(time_ns)))):
        # One query gives a row for each GPU, moments apart.
        short, long = gaps[len(gaps) * 2 // 5], gaps[len(gaps) * 19 // 20]
        if short < _ONE_QUERY_NS and 4 * short <= long:
            codes = np.arange(len(codes)) % 2
    if not codes.any():
        return codes if column.endswith("uuid") else np.full(len(codes), -1)
    if not column.endswith("uuid"):
        file.warn("it holds several GPUs and no index, so none is joined; add index and uuid to --query-gpu")
    return codes + _NO_INDEX


def _reasons(sheet: Sheet, whole: Mask, file: TraceFile) -> Floats:
    """The mask, from a column of Active and Not Active for each reason; NaN where none says."""
    mask, told = np.zeros(whole.sum(), np.int64), np.zeros(whole.sum(), bool)
    for column in sheet.columns:
        if reason := _REASON.fullmatch(column):
            cells = sheet.mapped(column, column_key)[whole]
            mask[cells == "active"] |= REASON_BITS[reason[1]]
            told |= (said := np.isin(cells, ("active", "not_active")))
            file.skip("malformed", (~said & ~np.isin(cells, ("", "n_a", "not_supported"))).sum())
    return np.where(told, mask, np.nan)
