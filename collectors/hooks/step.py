"""Marks a program's steps for the collector."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int64
from operator import index

from jitterscope.collectors.hooks.collector import exported

_mark: Callable[[int, int, int], None] | None = None
_next = 0
_inside = False


@contextmanager
def step(
    number: int | None = None, *, tokens: int | None = None, context: int | None = None
) -> Iterator[None]:
    """Marks one iteration: the GPU work that any thread launches from here until the next step.

    Steps count from 0 unless given a `number`, which must be the same on every rank. A step within a step
    is ignored. With no collector in the process this does nothing.

    Where steps differ in size, give their work: `tokens` is how many this rank computes in the step, and
    `context` how many it attends to. Steps are then compared at equal work.

    >>> for batch in range(3):
    ...     with step(tokens=4096):
    ...         pass
    """
    global _mark, _next, _inside
    if _inside:
        yield
        return
    _next = (_next if number is None else min(max(index(number), _next), 2**62)) + 1
    # Asked at every step until it is there: the driver loads the collector only when CUDA starts.
    if _mark := _mark or _find_mark():
        _mark(_next - 1, _count(tokens), _count(context))
    _inside = True
    try:
        yield
    finally:
        _inside = False


def _find_mark() -> Callable[[int, int, int], None] | None:
    if mark := exported("jitterscope_step_with_work", c_int64, c_int64, c_int64):
        return mark
    # The node's collector may be that of release 0.1.0, which takes no work.
    plain = exported("jitterscope_step", c_int64)
    return (lambda number, _tokens, _context: plain(number)) if plain else None


def _count(value: int | None) -> int:
    """-1 for what is no count: a job must not fail only when it is watched."""
    try:
        count = -1 if value is None else int(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return -1
    return count if 0 <= count < 2**62 else -1
