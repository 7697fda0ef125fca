"""Values as people type them. A `Value` is the type of an option; one that may be repeated has a callback."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from click import BadParameter, IntRange
from click.types import FuncParamType

from jitterscope.events.kinds import COMM_PATTERNS

_UNITS_NS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9, "": 1e9}
_UNITS_NS |= {"m": 6e10, "min": 6e10, "h": 3.6e12, "d": 8.64e13}
_NUMBER = r"(\d{1,12}(?:\.\d*)?|\.\d+)"
_MOST_LEVELS = 1000


def duration_ns(text: str) -> int:
    """
    >>> duration_ns("1.5s"), duration_ns("250 ms")
    (1500000000, 250000000)
    """
    match = re.fullmatch(_NUMBER + r"\s*(\D*)", text.strip().lower())
    if not match or match[2] not in _UNITS_NS or not 1 <= float(match[1]) * _UNITS_NS[match[2]] < 2**61:
        raise BadParameter(f"{text!r} is no length of time; write it like 500ms, 30s, 5m or 2h")
    return round(float(match[1]) * _UNITS_NS[match[2]])


def deadline_ms(text: str) -> float:
    """Elsewhere a bare number is seconds, but latencies are in milliseconds, so it must have a unit."""
    if re.fullmatch(r"[0-9.\s]+", text):
        raise BadParameter(f"{text!r} needs a unit; write it like {text.strip()}ms")
    return duration_ns(text) / 1e6


def job_deadlines_ns(context: object, option: object, texts: Sequence[str]) -> dict[str, int]:
    """
    >>> job_deadlines_ns(None, None, ["detector=20ms", "lr=3 run=1.5s"])
    {'detector': 20000000, 'lr=3 run': 1500000000}
    """
    found = {}
    for text in texts:
        job, _, time = text.rpartition("=")
        if not job or job in found:
            raise BadParameter(f"{text!r} must name a job, and each only once; write it like detector=20ms")
        found[job] = round(deadline_ms(time) * 1e6)
    return found


def size_bytes(text: str) -> int:
    """
    >>> size_bytes("2GB"), size_bytes("1.5 Ki"), size_bytes("4096")
    (2000000000, 1536, 4096)
    """
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?)\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise BadParameter(f"{text!r} is no size; write it like 500MB or 2GiB")
    return int(round(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "), 0))


def share(text: str) -> float:
    """A bare number of 1 or more is refused: it was probably meant as a percentage.

    >>> share("5%"), share("0.2")
    (0.05, 0.2)
    """
    match = re.fullmatch(_NUMBER + r"\s*(%?)", text.strip())
    if not match or float(match[1]) == 0 or (not match[2] and float(match[1]) >= 1):
        raise BadParameter(f"{text!r} is no share above zero; write it like 10% or 0.1")
    return float(match[1]) / (100 if match[2] else 1)


def levels(text: str) -> list[float]:
    """
    >>> levels("665.6, 306")
    [306.0, 665.6]
    """
    words = re.findall(r"[^,;\s]+", text)
    are_numbers = all(re.fullmatch(r"[1-9][0-9]{0,7}(\.[0-9]+)?", word) for word in words)
    if not 0 < len(words) <= _MOST_LEVELS or not are_numbers:
        raise BadParameter(
            f"{text[:60]!r} is no list of up to {_MOST_LEVELS} positive numbers; write it like 306,612,1020"
        )
    return sorted(set(map(float, words)))


def comm_patterns(context: object, option: object, texts: Sequence[str]) -> tuple[str, ...]:
    """The built-in patterns, followed by the user's."""
    for pattern in texts:
        try:
            re.compile(pattern)
        except re.error as error:
            raise BadParameter(f"{pattern!r} is no regular expression: {error}") from None
    return (*COMM_PATTERNS, *texts)


def path(text: str) -> Path:
    if not text:  # as from an unset variable; a Path would take it for the current folder
        raise BadParameter("the name is empty")
    return Path(text)


class Value(FuncParamType):
    """A parser, with the word for it in the help."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self.func = name, parse

    def within(self, least: str, most: str | None = None) -> "Value":
        """The same, with bounds that are written as a user would."""

        def bounded(text: str) -> Any:
            value = self.func(text)
            if value < self.func(least):
                raise BadParameter(f"{text!r} is too small; the least is {least}")
            if most and value > self.func(most):
                raise BadParameter(f"{text!r} is too large; the most is {most}")
            return value

        return Value(self.name, bounded)


class Count(IntRange):
    name = "integer"  # in click's message for a value that is none

    def get_metavar(self, param: object, ctx: object) -> str:
        return "N"


PATH, FILE, DIR = Value("PATH", path), Value("FILE", path), Value("DIR", path)
NANOSECONDS, SECONDS = Value("TIME", duration_ns), Value("TIME", lambda text: duration_ns(text) / 1e9)
SIZE, SHARE, LEVELS = Value("SIZE", size_bytes), Value("PERCENT", share), Value("A,B,...", levels)
