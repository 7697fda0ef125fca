"""What the readers of telemetry share."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.sheet import Sheet
from jitterscope.collectors.reading.timeline import Category, Names, Rows
from jitterscope.events.table import NO_TIME, Floats, Ints, Mask
from jitterscope.events.text import listed

REASON_BITS = {
    "gpu_idle": 0x1,
    "applications_clocks_setting": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sync_boost": 0x10,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "hw_power_brake_slowdown": 0x80,
}
"""NVML's reasons for a low clock, by nvidia-smi's names."""


def warn_unread(file: TraceFile, fields: Sequence[str]) -> None:
    if fields := [field[:60] for field in dict.fromkeys(fields) if field]:
        file.warn(f"this telemetry is not understood, and is left out: {listed(fields, 12)}")


def gauge_rows(names: Names, time_ns: Ints, gpu: ArrayLike, readings: Mapping[str, Floats]) -> list[Rows]:
    """A table for each gauge, without the readings that are NaN."""
    return [
        Rows(start_ns=time_ns, gpu=gpu, name=names.code(gauge), value=values, category=Category.GAUGE)[
            np.abs(values) < 2**53
        ]
        for gauge, values in readings.items()
    ]


def readings_in(sheet: Sheet, column: str, rows: Mask, file: TraceFile) -> Floats:
    """A cell such as [N/A] holds no reading. One such as "1.4 GHz" holds one that is lost, and is counted."""
    values = sheet.floats(column)[rows]
    if np.isnan(values).any():
        has_digit = sheet.mapped(column, lambda text: any(map(str.isdigit, text)))
        file.skip("malformed", has_digit[rows][np.isnan(values)].sum())
    return values


def wall_clock_ns(found: re.Match[Any] | None) -> int:
    """From groups that are named as strptime's Y, m, d, H, M, S and perhaps f. As if it were UTC, or NO_TIME."""
    if not found or not 1970 <= int(found["Y"]) <= 2100:
        return NO_TIME
    try:
        moment = datetime(*(int(found[part]) for part in "YmdHMS"))  # type: ignore[arg-type]
    except ValueError:
        return NO_TIME
    fraction_ns = int((found.groupdict().get("f") or "").ljust(9, "0"))
    return int(moment.replace(tzinfo=UTC).timestamp()) * 10**9 + fraction_ns
