"""What a part of the check is, and what it reports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from benchmarks.gpu_check.session import Session


class Verdict(NamedTuple):
    status: Literal["ok", "FAILED", "skipped", ""]
    """Empty for a figure that has no right value."""
    text: str


def expect(holds: object, text: str) -> Verdict:
    return Verdict("ok" if holds else "FAILED", text)


def note(text: str) -> Verdict:
    return Verdict("", text)


@dataclass(frozen=True)
class Part:
    name: str
    title: str
    run: Callable[[Session], Iterator[Verdict]]
    limit_s: float = 45
    """Its workloads are killed after this long."""
    needs: tuple[str, ...] = ()
    """It is skipped unless these modules are installed."""
