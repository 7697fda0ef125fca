"""The log of a Jetson's tegrastats."""

import re
from collections.abc import Iterator

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gauges import gauge_rows, wall_clock_ns, warn_unread
from jitterscope.collectors.reading.timeline import Names, Timeline
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, Floats
from jitterscope.events.text import listed

TELEMETRY = True
_SIGN = re.compile(rb"RAM \d+/\d+MB .{0,400}(GR3D|CPU \[)")
_TIME = re.compile(rb"\s*(?P<m>\d\d)-(?P<d>\d\d)-(?P<Y>\d{4}) (?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d) ")
_POWER = rb" (?:%s) (\d{1,9})(?:mW)?/"
_GAUGES = {  # what to look for, the best first, and its unit
    "sm_mhz": ([rb"GR3D(?:_FREQ)? (?:\d+%)?@\[?(\d{1,5})[\], ]"], 1),
    "mem_mhz": ([rb"EMC_FREQ (?:\d+%)?@(\d{1,5}) "], 1),
    "temperature_c": ([rb" (?:gpu|GPU)@(\d{1,3}(?:\.\d{1,9})?)C"], 1),
    "power_w": (
        [_POWER % rb"VDD_GPU\w*|VDD_CPU_GPU_CV|POM_5V_GPU|GPU", _POWER % rb"VDD_IN|POM_5V_IN|VIN"],
        1e-3,
    ),
}
_KNOWN_FIELDS = re.compile(
    rb"\b(?:I?RAM|SWAP) \d+/\d+[kM]B|\((?:lfb|cached) [^)]{0,40}\)|\bCPU \[[^\]]{0,2000}\]|\bMTS fg \d+% bg \d+%"
    rb"|\b(?:EMC|GR3D2?|VIC|APE|NV(?:ENC|DEC|JPG|DLA)|OFA|PVA|SE|MSENC)\d?(?:_FREQ)? (?:off|[\d%@\[\],]+)(?!\S)"
    rb"|\b[\w-]{1,40}@-?[\d.]+C\S*|\b\w{1,40} \d+(?:mW)?(?:/\d+(?:mW)?)+"
)
_MOST_LINES_CHECKED = 50


def recognises(file: TraceFile) -> bool:
    return bool(_SIGN.search(file.text_head[:4096]))


def read(file: TraceFile) -> Iterator[Timeline]:
    text = b"".join(file.text_chunks()).replace("\N{NO-BREAK SPACE}".encode(), b" ")
    lines = [line for line in text.splitlines() if line.strip()]
    time_ns = np.array([wall_clock_ns(_TIME.match(line)) for line in lines])
    timed = time_ns != NO_TIME
    if not timed.any():
        raise InputError("this tegrastats log has no times; tegrastats writes them from JetPack 5 on")
    file.skip("missing_field", int((~timed).sum()))
    time_ns, lines = time_ns[timed], [line for line, kept in zip(lines, timed, strict=True) if kept]
    # Times are whole seconds, so a second's lines are spread over it.
    firsts = np.flatnonzero(np.diff(time_ns, prepend=NO_TIME))
    counts = np.diff(firsts, append=len(lines))
    time_ns += (np.arange(len(lines)) - firsts.repeat(counts)) * 10**9 // counts.repeat(counts)
    readings = {
        gauge: np.array([_reading(line, patterns) for line in lines]) * unit
        for gauge, (patterns, unit) in _GAUGES.items()
    }
    _warn_of_gaps(file, lines, readings)
    yield Timeline(names := Names(), gauge_rows(names, time_ns, -1, readings), local_time=True)


def _warn_of_gaps(file: TraceFile, lines: list[bytes], readings: dict[str, Floats]) -> None:
    if lacking := [gauge for gauge, values in readings.items() if np.isnan(values).all()]:
        file.warn(f"it gives no {listed(lacking)}; tegrastats shows some readings only to root")
    whole = lines[:-1] or lines  # the last may be cut off
    sample = whole[:: len(lines) // _MOST_LINES_CHECKED + 1]
    left = b" ".join(_KNOWN_FIELDS.sub(b"", _TIME.sub(b"", line[:4096], count=1)) for line in sample)
    warn_unread(file, [word.decode() for word in re.findall(rb"(?<!\S)[A-Za-z]\w*", left)])


def _reading(line: bytes, patterns: list[bytes]) -> float:
    return next((float(found[1]) for pattern in patterns if (found := re.search(pattern, line))), np.nan)
