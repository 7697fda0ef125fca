"""Runs the core over a recording: where the time goes, and the findings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from jitterscope.analysis.bottlenecks import Bottleneck, bottlenecks
from jitterscope.analysis.communicators import CommunicatorFigures, communicators
from jitterscope.analysis.gaps import GapFigures, LongGap, gap_totals, longest_gaps
from jitterscope.analysis.operators import CopyFigures, OperatorFigures, WorkSums
from jitterscope.analysis.waited_for import WaitedFor, waited_for
from jitterscope.collectors.files import Recording
from jitterscope.collectors.reading.gather import Progress as Progress
from jitterscope.events.capture import LARGE_BATCH_EVENTS, Capture, batches
from jitterscope.events.source import SourceKey
from jitterscope.events.table import Events, Floats
from jitterscope.processors.costs import CellField
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.names import MAX_NAMES
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator
from jitterscope.processors.measure.stats.histograms import Histograms
from jitterscope.processors.measure.totals import PARTS, bottleneck
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1
from jitterscope.processors.stage2 import Stage2
from jitterscope.processors.summary import StepField, Steps, StepsBy, Summary
from jitterscope.processors.views import JobView

SCHEMA = 1


class StepFigures(msgspec.Struct, frozen=True):
    by: StepsBy
    count: int
    p50_ns: int | None


class SourceFigures(msgspec.Struct, frozen=True):
    job: str
    rank: int
    host: str
    gpu: str
    kernels: int
    kernel_ns: int
    span_ns: int
    busy_ns: int
    compute_ns: int
    comm_ns: int
    overlap_ns: int
    breakdown: dict[str, int]
    steps: StepFigures


class KernelFigures(msgspec.Struct, frozen=True):
    name: str
    count: int
    total_ns: int
    min_ns: int
    p50_ns: int
    p99_ns: int
    max_ns: int
    variability: float


class Analysis(msgspec.Struct, frozen=True):
    sources: list[SourceFigures]
    breakdown: dict[str, int]
    bottleneck: str
    kernels: list[KernelFigures]
    findings: list[Finding]
    skipped: dict[str, int]
    view: JobView
    """The job as the daemon would show it, with its history. It is not in the JSON."""
    communicators: list[CommunicatorFigures] = []
    operators: list[OperatorFigures] = []
    copies: list[CopyFigures] = []
    gaps: list[GapFigures] = []
    longest_gaps: list[LongGap] = []
    bottlenecks: list[Bottleneck] = []
    waited_for: WaitedFor | None = None

    def to_json(self) -> bytes:
        fields = msgspec.structs.asdict(self)
        run = fields.pop("view").runs[0]
        replicas = [msgspec.structs.replace(replica, history=[]) for replica in run.replicas]
        fields |= {"kind": run.kind, "unjudged": run.unjudged, "replicas": replicas}
        return msgspec.json.format(msgspec.json.encode({"schema": SCHEMA, **fields}))


def summarize(
    captures: Sequence[Capture],
    stage1: Stage1,
    progress: Progress | None = None,
    also: Callable[[Events], None] | None = None,
) -> Iterator[Summary]:
    """`also` is given each batch's events, to save reading them again."""
    total, done = sum(len(capture.rows) for capture in captures), 0
    for batch in batches(captures, LARGE_BATCH_EVENTS):
        yield from stage1.feed(batch)
        done += len(batch.events)
        if also:
            also(batch.events)
        if progress:
            progress(done, total)


def for_files(settings: Settings, recording: Recording) -> Settings:
    """The limits that protect a daemon do not apply to files that the user chose."""
    sources = max(settings.max_sources, len(recording.captures))
    return msgspec.structs.replace(
        settings, summary_names=MAX_NAMES, max_sources=sources, max_waiting_bytes=2**62
    )


def analyze(
    recording: Recording,
    settings: Settings | None = None,
    backend: Backend = NumpyAccumulator,
    progress: Progress | None = None,
) -> Analysis:
    settings = for_files(settings or Settings(), recording)
    stage1, stage2 = Stage1(settings, backend=backend), Stage2(settings)
    latest: dict[SourceKey, Summary] = {}
    periods: dict[tuple[SourceKey, StepsBy], list[Floats]] = defaultdict(list)
    histograms: list[Histograms] = []
    sums = WorkSums()
    for summary in summarize(recording.captures, stage1, progress, sums.add):
        stage2.feed(summary)
        latest[summary.source.key] = msgspec.structs.replace(summary, steps=[], kernels=None)
        for steps in summary.steps:
            periods[summary.source.key, steps.series.by].append(_lengths(steps))
        if summary.kernels:
            histograms.append(summary.kernels)
            histograms = [Histograms.merge(histograms)] if len(histograms) >= 64 else histograms

    view = stage2.job(recording.job, history=True)
    assert view is not None
    run = view.runs[0]
    paced = run.paced or run.kind == "server"
    sources = [_figures(last, periods[key, last.steps_by], paced) for key, last in sorted(latest.items())]
    breakdown = {part: sum(source.breakdown[part] for source in sources) for part in PARTS}
    skipped = Counter(recording.skipped)
    skipped.update(stage1.skipped)
    skipped.update(stage2.skipped)
    kernels = [KernelFigures(*stats) for stats in Histograms.merge(histograms).stats()]
    analysis = Analysis(
        sources,
        breakdown,
        bottleneck(breakdown),
        kernels,
        stage2.findings(),
        dict(skipped),
        view,
        communicators(recording.captures),
        sums.operators(recording.products),
        sums.copies(),
        gap_totals(recording),
        longest_gaps(recording),
        waited_for=None if run.replicas else waited_for(run.sources, settings.gate),
    )
    return msgspec.structs.replace(analysis, bottlenecks=bottlenecks(analysis))


def _lengths(steps: Steps) -> Floats:
    if costs := steps.costs:
        each_ns: Floats = costs.name_ns.sum(1) + costs.cells[:, CellField.GAPS]
        return each_ns.repeat(costs.cells[:, CellField.COUNT].astype(int))
    return steps.figures[:, StepField.PERIOD].copy()


def _figures(summary: Summary, periods: list[Floats], paced: bool) -> SourceFigures:
    source, totals = summary.source, msgspec.structs.asdict(summary.totals)
    if paced:
        parts = summary.totals.breakdown
        totals["breakdown"] = parts | {"input": 0, "idle": parts["idle"] + parts["input"]}
    lengths = np.sort(np.concatenate([[], *periods]))
    median = round(float(np.median(lengths))) if len(lengths) else None
    steps = StepFigures(summary.steps_by, len(lengths), median)
    return SourceFigures(source.job, source.rank, source.host, source.gpu, **totals, steps=steps)
