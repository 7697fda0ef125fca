"""For each large part of the GPUs' time, the figures behind it and what to try."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from jitterscope.analysis.gaps import GapFigures, code_place, doing
from jitterscope.analysis.text import counted, fractions
from jitterscope.collectors.reading.host_activity import HostActivity
from jitterscope.events.kinds import Kind, gpu_kind
from jitterscope.events.text import duration, printable, short_names
from jitterscope.processors.measure.sweep import LAUNCH_GAP_NS

if TYPE_CHECKING:
    from jitterscope.analysis.analyze import Analysis

_LARGE_SHARE = 0.2
_RECORD_THE_HOST = "Record the host too (with_stack=True, or NVTX ranges) to see what it does in the gaps."
_Account = tuple[str, str]
"""The figures, and the advice."""


class Bottleneck(msgspec.Struct, frozen=True):
    part: str
    share: float
    figures: str
    advice: str


def bottlenecks(analysis: "Analysis") -> list[Bottleneck]:
    """The bottleneck, and then each other part that takes a fifth of the time."""
    shares = fractions(analysis.breakdown)
    large = sorted((part for part in shares if shares[part] >= _LARGE_SHARE), key=lambda part: -shares[part])
    parts = dict.fromkeys([analysis.bottleneck, *large])
    return [Bottleneck(part, round(shares[part], 4), *_ACCOUNTS[part](analysis)) for part in parts]


def _compute(analysis: "Analysis") -> _Account:
    kernel_ns = sum(source.compute_ns for source in analysis.sources)
    if (graph_ns := analysis.breakdown["compute"] - kernel_ns) > kernel_ns:
        return (
            f"{_each(analysis, graph_ns)} is in CUDA graphs that were recorded whole.",
            "Record with nsys profile --cuda-graph-trace=node to see the kernels in them.",
        )
    kernels = [kernel for kernel in analysis.kernels if gpu_kind(kernel.name) == Kind.COMPUTE]
    total_ns, whole, figures = sum(kernel.total_ns for kernel in kernels), "compute", ""
    if sum(source.kernel_ns - source.comm_ns for source in analysis.sources) < 0.99 * total_ns:
        # Some communicate, though their names do not say so: a table's `class` or `--comm` did.
        kernels, whole = analysis.kernels, "all kernel time"
        total_ns = sum(kernel.total_ns for kernel in kernels)
    if total_ns:
        heaviest, name = kernels[:3], short_names([kernel.name for kernel in kernels[:3]])[0]
        share = sum(kernel.total_ns for kernel in heaviest) / total_ns
        figures = f"The heaviest kernel, {name}, has {heaviest[0].total_ns / total_ns:.0%} of {whole}"
        figures += f", and the first {len(heaviest)} have {share:.0%}." if len(heaviest) > 1 else "."
    heavy = [operator for operator in analysis.operators if operator.total_ns >= 0.05 * total_ns]
    if product := next((operator for operator in heavy if operator.tflop_per_s), None):
        figures += f" {product.name} reaches {product.tflop_per_s:.4g} TFLOP/s."
    return (
        figures,
        "Profile the heaviest kernels with Nsight Compute or rocprof-compute; try lower precision, or fusing them.",
    )


def _comm(analysis: "Analysis") -> _Account:
    sources = analysis.sources
    comm_ns, hidden_ns = sum(one.comm_ns for one in sources), sum(one.overlap_ns for one in sources)
    hidden = hidden_ns / max(comm_ns, 1)
    figures = f"Communication takes {_each(analysis, comm_ns)}, and compute hides {hidden:.0%} of it."
    least, most = (pick(sources, key=lambda source: source.breakdown["comm"]) for pick in (min, max))
    if 2 * least.breakdown["comm"] < most.breakdown["comm"]:
        return (
            f"{figures} The rest is {duration(least.breakdown['comm'])} on rank {least.rank}, "
            f"and {duration(most.breakdown['comm'])} on rank {most.rank}.",
            f"The others may be waiting: see what rank {least.rank} does meanwhile, and even out the work.",
        )
    advice = "Overlap it with compute, or send less."
    if len(sources) < max(analysis.view.runs[0].world, 2):
        advice += " It may be a wait for a rank that was not recorded: record them all."
    return figures, advice


def _copy(analysis: "Analysis") -> _Account:
    copy, gpus = analysis.copies[0], len(analysis.sources)
    copies = counted(max(round(copy.count / gpus), 1), "call")
    size = f", to move {byte_size(copy.bytes / gpus)} at {copy.gb_per_s:.3g} GB/s" if copy.gb_per_s else ""
    figures = f"{printable(copy.name[:80])} takes {_each(analysis, copy.total_ns)}, in {copies}{size}."
    name = copy.name.lower().replace("_", "").replace("-", "")
    if "unified" in name:
        return figures, "Prefetch managed memory with cudaMemPrefetchAsync, or allocate it on the GPU."
    if not any(way in name for way in ("htod", "dtoh", "hosttodevice", "devicetohost")):
        return figures, "Work in place, and reuse buffers rather than copy or clear them."
    advice = "Keep the data on the GPU, or copy it on a stream of its own while the GPU computes."
    return figures, f"Pin the host's memory. {advice}" if "pageable" in name else advice


def _input(analysis: "Analysis") -> _Account:
    waited = _each(analysis, analysis.breakdown["input"])
    return (
        f"The wait under a loader or between steps is {waited}."
        + _in_words(_largest_gaps(analysis, "input"), analysis),
        "Give the loader more workers and let it prefetch, or move work on the host out from between the steps.",
    )


def _launch(analysis: "Analysis") -> _Account:
    kernels = max(sum(source.kernels for source in analysis.sources), 1)
    kernel_ns = sum(source.kernel_ns for source in analysis.sources)
    return (
        f"The mean kernel runs for {duration(kernel_ns / kernels)}, after a wait of "
        f"{duration(analysis.breakdown['launch'] / kernels)} for its launch."
        + _in_words(_largest_gaps(analysis, "launch"), analysis),
        "Launch fewer, larger kernels: CUDA graphs, torch.compile or a larger batch. A profiler slows launches too.",
    )


def _idle(analysis: "Analysis") -> _Account:
    figures = f"No work runs for {_each(analysis, analysis.breakdown['idle'])}."
    largest = _largest_gaps(analysis, "idle")
    if analysis.view.runs[0].paced:
        advice = "The job is taken to be paced. If it should not idle between steps, set --pacing flat-out."
    elif analysis.view.runs[0].kind == "server":
        advice = (
            "A server idles while it has no requests. If some were waiting, shorten its scheduler's work."
        )
    elif largest is None and any(gaps.host != HostActivity() for gaps in analysis.gaps):
        advice = "No one activity of the host explains it: see the largest gaps."
    elif largest is None or largest.host == HostActivity():
        advice = _RECORD_THE_HOST
    elif largest.host.queued:
        advice = "Look for a wait on another stream or GPU, or for another process on this one."
    elif largest.host.compilation:
        advice = (
            "Warm up before recording, and cache what is compiled; TORCH_LOGS=recompiles says why it recurs."
        )
    else:
        advice = "Shorten that work on the host, or do it while the GPU has work queued."
    return figures + _in_words(largest, analysis), advice


def _largest_gaps(analysis: "Analysis", part: str) -> GapFigures | None:
    """Those of one activity of the host, if they hold a tenth of the time with no work."""
    empty_ns = sum(analysis.breakdown[each] for each in ("input", "launch", "idle"))
    large = (gaps for gaps in analysis.gaps if gaps.total_ns >= 0.1 * empty_ns)
    return next((gaps for gaps in large if _may_be_of(part, gaps, analysis.breakdown)), None)


def _in_words(gaps: GapFigures | None, analysis: "Analysis") -> str:
    if gaps is None:
        return ""
    share = gaps.total_ns / sum(analysis.breakdown.values())
    lead = f" For {share:.0%} of all the time, in {counted(gaps.count, 'gap')},"
    if gaps.host.queued:
        return f"{lead} the next work was already queued."
    where = ", at ".join(filter(None, [doing(gaps.host), code_place(gaps.host)]))
    return f"{lead} the host was in {where}." if where else ""


def _may_be_of(part: str, gaps: GapFigures, breakdown: dict[str, int]) -> bool:
    """Gaps are summed by the host's activity and not by part, so only their lengths tell."""
    if gaps.host.queued:
        return part == "idle"
    holds = {each for each, ns in breakdown.items() if 2 * ns >= gaps.total_ns}
    late_launches = "launch" in holds and gaps.total_ns < gaps.count * LAUNCH_GAP_NS
    return part in holds & {"input", "launch" if late_launches else "idle"}


def _each(analysis: "Analysis", total_ns: int) -> str:
    return duration(total_ns / len(analysis.sources)) + " on the mean GPU" * (len(analysis.sources) > 1)


def byte_size(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size:,.1f} B"


_ACCOUNTS: dict[str, Callable[["Analysis"], _Account]] = {
    "compute": _compute,
    "comm": _comm,
    "copy": _copy,
    "input": _input,
    "launch": _launch,
    "idle": _idle,
}
