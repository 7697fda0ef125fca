"""A recording taken as a whole, with no regard to its steps."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jitterscope.analysis.gaps import GapFigures, gap_totals
from jitterscope.collectors.files import Recording
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.processors.measure.steps.cutter import MOST_STEP_ROWS
from jitterscope.processors.measure.totals import Totals


@dataclass(frozen=True)
class Work:
    """What ran on the mean GPU."""

    times_ns: dict[str, float]
    counts: dict[str, float]
    """Both by name, of all but copies."""
    marks: list[tuple[int, int]]
    """The declared tokens and context of each marked step of one source, or -1."""

    @classmethod
    def of(cls, captures: Sequence[Capture], sources: int) -> Self:
        times_ns, counts = defaultdict[str, float](float), defaultdict[str, float](float)
        marks: dict[tuple[str, int], tuple[int, int]] = {}
        for capture in captures:
            for events in capture.pieces():
                events = events[events.are_work & ~events.are(Kind.COPY)]
                calls, total_ns = np.bincount(events.name), np.bincount(events.name, events.duration_ns)
                for code in np.flatnonzero(calls).tolist():
                    times_ns[events.names[code]] += total_ns.item(code) / sources
                    counts[events.names[code]] += calls.item(code) / sources
                if capture.source.key == captures[0].source.key:
                    steps, rows = np.unique(events.step, return_index=True)
                    declared = (events.optional(column)[rows].tolist() for column in ("tokens", "context"))
                    for step, tokens, context in zip(steps.tolist(), *declared, strict=True):
                        if step >= 0:
                            marks[capture.id, step] = tokens, context
        return cls(dict(times_ns), dict(counts), list(marks.values()))


@dataclass(frozen=True)
class Whole:
    """Times are from the first work of each capture to the end of its last."""

    paths: list[str]
    skipped: dict[str, int]
    captures: float
    kernels: float
    time_ns: float
    outside_ns: float
    """The part of the time that lies in no whole step. All four are of the mean GPU."""
    longest: dict[str, int]
    """The breakdown of the GPU with the most time."""
    gaps: list[GapFigures]
    work: Work | None
    """None if there is too much of it for one pass."""

    @classmethod
    def of(
        cls, recording: Recording, totals: Collection[Totals], in_steps_ns: float, marked_steps: int
    ) -> Self:
        """`totals` has each source's, and `in_steps_ns` is a sum over them."""
        sources, captures = len(totals), recording.captures
        breakdowns = [own.breakdown for own in totals]
        time_ns = sum(sum(breakdown.values()) for breakdown in breakdowns) / sources
        small = marked_steps < 2 and max(len(capture.rows) for capture in captures) <= MOST_STEP_ROWS
        return cls(
            recording.paths,
            recording.skipped,
            len(captures) / sources,
            sum(own.kernels for own in totals) / sources,
            time_ns,
            time_ns - in_steps_ns / sources,
            max(breakdowns, key=lambda breakdown: sum(breakdown.values())),
            gap_totals(recording),
            Work.of(captures, sources) if small else None,
        )

    @property
    def incomplete(self) -> bool:
        """Whether a file was cut off, or could not be read."""
        return bool(self.skipped.keys() & {"cut_off", "unreadable_file"})
