"""What the usual column names mean, and how a GPU's quantities act on each other."""

import re
from collections.abc import Iterable

from jitterscope.collectors.reading.delimited import column_key

_UNIT = r"(_(ns|us|ms|s|sec|secs|seconds))?"
_NODES = {
    "temperature": r"(gpu_)?temp(erature)?(_gpu)?(_c|_celsius)?",
    "power": r"(gpu_)?(pwr|power)(_(draw|usage|cap|limit))?(_m?w|_watts)?",
    "throttle": r"throttled?|(clock|throttle)_reasons",
    "clock": r"((gpu|sm|core)_?)?(freq|frequency|clock|clk|mhz)(_[mg]hz)?|clocks_(current_)?sm(_mhz)?",
    "memory clock": r"mem(ory)?_?(freq|frequency|clock|clk|mhz)(_[mg]hz)?",
    "processes": r"processes",
    "device": r"device",
    "copied": r"copied_bytes",
    "stall": r"stall_ns",
    "gap": r"gap_ns",
    "duration": rf"(perf|duration|latency|elapsed|(run|step|wall|exec|kernel)_?time){_UNIT}|time_[mu]s",
    "rate": r"throughput\w*|[tg]flops|fps|\w+_per_(s|sec|second)",
    "outcome": rf"energy(_m?j)?|(end|finish|stop)(_time)?{_UNIT}",
}
CHILD = {
    "temperature": "clock",
    "power": "clock",
    "throttle": "clock",
    "clock": "duration",
    "memory clock": "duration",
    "processes": "duration",
    "device": "duration",
    "copied": "stall",
    "stall": "gap",
    "gap": "duration",
    "duration": "rate",
}
_IDS = ("uuid", "gpu_uuid", "gpu", "gpu_id", "device", "device_id", "rank", "host", "hostname", "node")
_TIME = re.compile(r"ts|timestamp\w*|date(time)?|time|time_ns|start(_time)?" + _UNIT)
_LABEL = re.compile(r"|(\w+_)?(id|index|idx)|unnamed_\d+|_*index_level_\d+|run|row|seed|cabinet|rack")


def node(column: str) -> str | None:
    """
    >>> node("temp"), node("SM Clock (MHz)"), node("latency_ms"), node("batch")
    ('temperature', 'clock', 'duration', None)
    """
    key = column_key(column)
    return next((name for name, pattern in _NODES.items() if re.fullmatch(pattern, key)), None)


def usual_id(columns: Iterable[str]) -> str | None:
    by_key = {column_key(column): column for column in columns}
    return next((by_key[key] for key in _IDS if key in by_key), None)


def is_time(column: str) -> bool:
    return bool(_TIME.fullmatch(column_key(column)))


def is_label(column: str) -> bool:
    """Whether it only identifies or dates a row. Such a column is a driver only if the user names it."""
    key = column_key(column)
    return key in _IDS or is_time(column) or bool(_LABEL.fullmatch(key))


def worse(target: str) -> int:
    """1 if more of it is worse, and -1 for a rate."""
    return -1 if node(target) == "rate" else 1
