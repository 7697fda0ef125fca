"""The kernels whose time in a step differs between two recordings."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec
import numpy as np

from jitterscope.processors.baseline.profile import Typical
from jitterscope.processors.measure.shapes import NAME_SHIFT

_MOST_KERNELS = 20
Name = TypeVar("Name")


class KernelChange(msgspec.Struct, frozen=True):
    """Time and calls in a step, on the mean rank."""

    name: str
    base_ns: int
    new_ns: int
    change_ns: int
    base_count: float
    new_count: float


def kernel_changes(base: Typical, new: Typical, texts: dict[int, str]) -> list[KernelChange]:
    """Those whose time in a step changed most. Communication is listed too, though it is mostly waiting."""
    return changes_by_name(_by_name(base), _by_name(new), lambda name: texts.get(name, "unknown"))


def changes_by_name(
    old: Mapping[Name, tuple[float, float]],
    now: Mapping[Name, tuple[float, float]],
    text: Callable[[Name], str] = str,
) -> list[KernelChange]:
    """From each kernel's time and calls."""
    least_ns = 0.001 * sum(ns for ns, _ in old.values())
    changes = []
    for name in old.keys() | now.keys():
        (base_ns, base_count), (new_ns, new_count) = old.get(name, (0, 0)), now.get(name, (0, 0))
        if abs(new_ns - base_ns) >= max(least_ns, 0.02 * base_ns):
            times = (round(base_ns), round(new_ns), round(new_ns) - round(base_ns))
            changes.append(KernelChange(text(name), *times, round(base_count, 2), round(new_count, 2)))
    return sorted(changes, key=lambda change: (-abs(change.change_ns), change.name))[:_MOST_KERNELS]


def _by_name(step: Typical) -> dict[int, tuple[float, float]]:
    names, place = np.unique(step.shape >> NAME_SHIFT, return_inverse=True)
    sums = (np.bincount(place, values).tolist() for values in (step.shape_ns, step.shape_count))
    return dict(zip(names.tolist(), zip(*sums, strict=True), strict=True))
