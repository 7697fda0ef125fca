"""A recording's large gaps, with what the host was doing in them."""

from collections.abc import Sequence

import msgspec

from jitterscope.analysis.text import Table
from jitterscope.collectors.files import Recording
from jitterscope.collectors.reading.host_activity import LARGE_GAP_NS, MOST_GAPS, HostActivity
from jitterscope.events.text import duration, printable

_MOST_SHOWN = 6


class GapFigures(msgspec.Struct, frozen=True):
    """All the large gaps with the same activity of the host, over all GPUs."""

    host: HostActivity
    count: int
    total_ns: int
    longest_ns: int


class LongGap(msgspec.Struct, frozen=True):
    rank: int
    gpu: str
    start_ns: int
    duration_ns: int
    host: HostActivity


def gap_totals(recording: Recording) -> list[GapFigures]:
    """The MOST_GAPS that took the most time, the longest first."""
    sums: dict[HostActivity, GapFigures] = {}
    for gaps in recording.gaps.values():
        for host, (count, total_ns, longest_ns) in gaps.totals.items():
            known = sums.get(host) or GapFigures(host, 0, 0, 0)
            sums[host] = GapFigures(
                host, known.count + count, known.total_ns + total_ns, max(known.longest_ns, longest_ns)
            )
    return sorted(sums.values(), key=lambda figures: -figures.total_ns)[:MOST_GAPS]


def longest_gaps(recording: Recording) -> list[LongGap]:
    gaps = [
        LongGap(capture.source.rank, capture.source.gpu, gap.start_ns, gap.duration_ns, gap.host)
        for capture in recording.captures
        if capture.id in recording.gaps
        for gap in recording.gaps[capture.id].longest
    ]
    return sorted(gaps, key=lambda gap: -gap.duration_ns)[:MOST_GAPS]


def doing(host: HostActivity) -> str:
    """Empty if nothing was recorded.

    >>> doing(HostActivity("log", "aten::item")), doing(HostActivity(compilation="cuModuleLoad"))
    ('log > aten::item', 'compiling (cuModuleLoad)')
    """
    compiling = host.compilation and f"compiling ({clipped(host.compilation)})"
    nested = (clipped(name) for name in (host.range, host.operator, host.call) if name)
    return " > ".join(filter(None, [*nested, compiling]))


def code_place(host: HostActivity) -> str:
    if not (frame := host.frame):
        return ""
    file = frame.file.rpartition("-packages/")[2]
    return printable(("…" if len(file) > 80 else "") + f"{file[-80:]}:{frame.line} {frame.function}")


def table(gaps: Sequence[GapFigures], total_ns: int) -> Table | None:
    """None if no activity of the host holds 1% of `total_ns`, the time of all GPUs."""
    shown = [gap for gap in gaps[:_MOST_SHOWN] if gap.total_ns >= 0.01 * total_ns]
    if all(gap.host == HostActivity() for gap in shown):
        return None
    rows = [
        [
            "(the work was already queued)" if gap.host.queued else doing(gap.host) or "-",
            code_place(gap.host) or "-",
            f"{gap.total_ns / max(total_ns, 1):.1%}",
            duration(gap.total_ns),
            f"{gap.count:,}",
            duration(gap.longest_ns),
        ]
        for gap in shown
    ]
    columns = ["the host was in", "Python", "share", "total", "gaps", "longest"]
    return Table(f"Gaps of {duration(LARGE_GAP_NS)} or more", columns, rows)


def clipped(name: str, width: int = 60) -> str:
    return printable(name[:width]) + ("…" if len(name) > width else "")
