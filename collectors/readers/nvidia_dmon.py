"""The log of `nvidia-smi dmon -o DT`."""

import re
from collections.abc import Iterator

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gauges import REASON_BITS, gauge_rows, wall_clock_ns, warn_unread
from jitterscope.collectors.reading.timeline import Gpu, Names, Timeline
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, Floats

TELEMETRY = True
_HEADER = re.compile(
    r"^[ \t]*#[ \t]*(?:date[ \t,]+)?(?:time[ \t,]+)?gpu[ \t,](?=.*\b(?:pwr|g?temp|[mp]clk|[pt]viol)\b).*",
    re.IGNORECASE | re.MULTILINE,
)
_GAUGES = {
    "pclk": "sm_mhz",
    "mclk": "mem_mhz",
    "gtemp": "temperature_c",
    "temp": "temperature_c",
    "pwr": "power_w",
}
_VIOLATIONS = {"pviol": REASON_BITS["sw_power_cap"], "tviol": REASON_BITS["sw_thermal_slowdown"]}
_NOT_NEEDED = ("date", "time", "gpu", "mtemp", "sm", "mem", "enc", "dec", "jpg", "ofa", "fb", "bar1", "ccpm")
_TIME = re.compile(r"(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d) (?P<H>\d\d?):(?P<M>\d\d):(?P<S>\d\d)", re.ASCII)
_NUMBER = re.compile(r"\d{1,6}(\.\d{1,9})?", re.ASCII)


def recognises(file: TraceFile) -> bool:
    return bool(_HEADER.search(_decoded(file.text_head[:4096])))


def read(file: TraceFile) -> Iterator[Timeline]:
    text = _decoded(b"".join(file.text_chunks()))
    header = _HEADER.search(text)
    columns = _cells(header[0].lower().replace("#", "")) if header else []
    if not header or columns[:3] != ["date", "time", "gpu"]:
        raise InputError("this nvidia-smi dmon log has no dates or no times; record it with -o DT")
    warn_unread(file, [column for column in columns if column not in (*_GAUGES, *_VIOLATIONS, *_NOT_NEEDED)])
    rows = [
        cells for line in text[header.end() :].splitlines() if (cells := _cells(line)) and cells[0][0] != "#"
    ]
    if rows and not text.endswith("\n") and (file.cut_off or len(rows[-1]) < len(columns)):
        rows.pop()
        file.skip("cut_off")
    whole = [row for row in rows if len(row) == len(columns) and re.fullmatch("[0-9]{1,4}", row[2])]
    time_ns = np.array([wall_clock_ns(_TIME.fullmatch(f"{row[0]} {row[1]}")) for row in whole], np.int64)
    whole = [row for row, time in zip(whole, time_ns, strict=True) if time != NO_TIME]
    file.skip("malformed", len(rows) - len(whole))

    values = {
        column: _numbers([row[place] for row in whole], file)
        for place, column in enumerate(columns)
        if column in _GAUGES or column in _VIOLATIONS
    }
    readings = {gauge: values[column] for column, gauge in _GAUGES.items() if column in values}
    if violations := [
        np.sign(values[column]) * bit for column, bit in _VIOLATIONS.items() if column in values
    ]:
        readings["clock_reasons"] = np.where(np.isnan(violations).all(0), np.nan, np.nansum(violations, 0))
    gpu, names = [int(row[2]) for row in whole], Names()
    tables = gauge_rows(names, time_ns[time_ns != NO_TIME], gpu, readings)
    yield Timeline(names, tables, local_time=True, gpus=dict.fromkeys(gpu, Gpu()))


def _decoded(data: bytes) -> str:
    return data.decode(errors="replace").replace("\N{NO-BREAK SPACE}", " ").replace("\r", "\n")


def _cells(line: str) -> list[str]:
    return line.replace(",", " ").split()


def _numbers(cells: list[str], file: TraceFile) -> Floats:
    """A dash is no reading."""
    values = np.array([float(cell) if _NUMBER.fullmatch(cell) else np.nan for cell in cells])
    file.skip("malformed", int(np.isnan(values).sum()) - cells.count("-"))
    return values
