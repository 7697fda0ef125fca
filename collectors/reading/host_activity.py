"""What the host was doing while a GPU stood idle."""

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from jitterscope.collectors.reading.gaps import GapFinder
from jitterscope.collectors.reading.nesting import innermost_over
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Category, Rows, distinct
from jitterscope.events.table import NO_TIME, Ints, Mask

LARGE_GAP_NS = 100_000
MOST_GAPS = 100
_FRAME = re.compile(r"(.{1,1000})\(([0-9]{1,9})\): (.{1,200})")
_IN_PYTORCH = re.compile(r"(^|[/\\])torch[/\\]|^<frozen|/lib/python[0-9.]+t?/(?!(site|dist)-packages)")
_COMPILATION = re.compile(
    r"\(dynamo_timed\)|^(cu|cuda|hip)(ModuleLoad|LibraryLoad|LinkComplete)|^(nvrtc|hiprtc)Compile"
    r"|torch/_dynamo/convert_frame\.py.*: _compile$|triton/compiler/compiler\.py.*: compile$"
    r"|triton/runtime/autotuner\.py.*: _bench$"
)


class Frame(msgspec.Struct, frozen=True):
    file: str
    line: int
    function: str


class HostActivity(msgspec.Struct, frozen=True):
    """Each is the innermost of its kind that was open for half of a gap or more."""

    range: str | None = None
    operator: str | None = None
    call: str | None = None
    """To CUDA or HIP."""
    compilation: str | None = None
    frame: Frame | None = None
    """Outside PyTorch and Python's own library."""
    queued: bool = False
    """The work that ended the gap was launched before it began, so the host is not the cause."""


class Gap(msgspec.Struct, frozen=True):
    start_ns: int
    duration_ns: int
    host: HostActivity


class Gaps(NamedTuple):
    """The large gaps of one GPU in one capture."""

    longest: list[Gap]
    totals: dict[HostActivity, tuple[int, int, int]]
    """Their count, their time, and the time of the longest."""


def own_frame(name: str) -> Frame | None:
    """
    >>> own_frame("train.py(12): log"), own_frame("torch/nn/linear.py(9): forward"), own_frame("queue.py(1): get")
    (Frame(file='train.py', line=12, function='log'), None, None)
    """
    found = _FRAME.fullmatch(name)
    if not found or _IN_PYTORCH.search(found[1]) or re.split(r"[/.]", found[1])[0] in sys.stdlib_module_names:
        return None
    return Frame(found[1], int(found[2]), found[3])


def long_enough(host: Rows) -> Mask:
    """Those that could hold half of a large gap."""
    return host.duration_ns >= LARGE_GAP_NS // 2


def gaps_of(work: Table, host: Table, names: Sequence[str]) -> Gaps:
    """`work` is one GPU's, with the `thread` that launched each row."""
    found = Gaps([], {})
    finder, threads = GapFinder(LARGE_GAP_NS), np.array([-1])
    for rows in work:
        at, start_ns = finder.before(rows)
        threads = np.append(threads[-1], rows.thread)
        if len(at):
            end_ns, launch_ns = rows.start_ns[at], rows.launch_ns[at]
            queued = (launch_ns != NO_TIME) & (launch_ns < start_ns - LARGE_GAP_NS)
            kinds = _by_kind(host.open_at(start_ns + (end_ns - start_ns) // 2), names)
            codes = [_open(kind, threads[at + 1], threads[at], start_ns, end_ns) for kind in kinds]
            _add(found, np.array([*np.where(queued, -1, codes), queued]), start_ns, end_ns - start_ns, names)
    return found


def _by_kind(host: Rows, names: Sequence[str]) -> list[Rows]:
    """In the order of HostActivity's fields."""
    used = distinct(host.name, len(names))
    compiles = np.isin(host.name, [code for code in used if _COMPILATION.search(names[code][:1000])])
    frames = np.isin(host.name, [code for code in used if own_frame(names[code])])
    return [
        host[np.isin(host.category, (Category.RANGE, Category.HOST)) & ~compiles],
        host[(host.category == Category.OPERATOR) & ~compiles],
        host[(host.category == Category.RUNTIME) & ~compiles],
        host[compiles],
        host[(host.category == Category.FUNCTION) & frames],
    ]


def _open(host: Rows, next_thread: Ints, last_thread: Ints, start_ns: Ints, end_ns: Ints) -> Ints:
    """Names, on the thread that ended each gap, or else on the one that launched the work before it."""
    rows = innermost_over(host, next_thread, start_ns, end_ns)
    other = np.flatnonzero((rows < 0) & (last_thread != next_thread))
    rows[other] = innermost_over(host, last_thread[other], start_ns[other], end_ns[other])
    return np.append(host.name, -1)[rows]


def _add(found: Gaps, codes: Ints, start_ns: Ints, duration_ns: Ints, names: Sequence[str]) -> None:
    order = np.lexsort(codes)
    firsts = np.flatnonzero(np.append(True, np.diff(codes[:, order]).any(axis=0)))
    for rows in np.split(order, firsts[1:]):
        activity, own_ns = _activity(codes[:, rows[0]], names), duration_ns[rows]
        count, total_ns, longest_ns = found.totals.get(activity, (0, 0, 0))
        found.totals[activity] = (
            count + len(rows),
            total_ns + int(own_ns.sum()),
            max(longest_ns, int(own_ns.max())),
        )
    for row in np.argsort(-duration_ns, kind="stable")[:MOST_GAPS]:
        found.longest.append(Gap(int(start_ns[row]), int(duration_ns[row]), _activity(codes[:, row], names)))
    found.longest.sort(key=lambda gap: (-gap.duration_ns, gap.start_ns))
    del found.longest[MOST_GAPS:]


def _activity(codes: Ints, names: Sequence[str]) -> HostActivity:
    marked, operator, call, compilation, frame = (names[code] if code >= 0 else None for code in codes[:-1])
    return HostActivity(marked, operator, call, compilation, own_frame(frame or ""), bool(codes[-1]))
