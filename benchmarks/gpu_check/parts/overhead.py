"""What tracing adds to a step.

A GPU's clock drifts as it warms, and two processes differ by where their memory and threads lie. So each
way of tracing has two processes, all take short turns, and each turn is set against the untraced ones
of its round.
"""

import math
import statistics
from collections.abc import Iterator

from benchmarks.gpu_check.job import Job, WorkloadError
from benchmarks.gpu_check.part import Part, Verdict, expect, note
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.session import Session

AIMS = {"compute-bound": 0.01, "launch-bound": 0.03, "graph": 0.03}
WAYS = {
    "alone": {"traced": False, "profiled": False},
    "collector": {"profiled": False},
    "--launches": {"profiled": False, "variables": {"JITTERSCOPE_LAUNCHES": "1"}},
    "torch.profiler": {"traced": False, "profiled": True},
}
Round = dict[str, list[float]]
"""By way of tracing, the seconds of a step in each of its processes."""


def run(session: Session, rounds: int = 4, turn_s: float = 0.3) -> Iterator[Verdict]:
    processes = [
        (way, session.start("timing.take_turns", kept_bytes=0, **options))
        for way, options in [*WAYS.items(), *reversed(WAYS.items())]
    ]
    for way, process in processes:
        _step_s(way, process, "launch-bound", 0)  # waits until it has started
    for job in AIMS:
        times: list[Round] = [{way: [] for way in WAYS} for _ in range(rounds)]
        # Unmeasured: the GPU's power limit takes hold after about a second of load.
        _step_s(*processes[0], job, 3 * turn_s)
        for one in times:
            for way, process in processes:
                one[way].append(_step_s(way, process, job, turn_s))
        session.keep(job, times)
        yield from judge(job, times)
    for way, process in processes:
        if way in ("collector", "--launches"):
            yield nothing_lost(process.finish())


def _step_s(way: str, process: Job, job: str, seconds: float) -> float:
    try:
        return process.ask({"job": job, "seconds": seconds})
    except WorkloadError:
        if way != "torch.profiler" or process.running:
            raise
        return math.nan  # its crash must not cost the collector's figures


def judge(job: str, times: list[Round]) -> Iterator[Verdict]:
    cost = {
        way: statistics.median(statistics.mean(one[way]) / statistics.mean(one["alone"]) - 1 for one in times)
        for way in WAYS
    }
    step_s = statistics.median(statistics.mean(one["alone"]) for one in times)
    noise = statistics.median(max(one["alone"]) / min(one["alone"]) - 1 for one in times)
    text = (
        f"a {job} step of {step_s * 1000:.2f} ms: {cost['collector']:+.1%}; the aim is under {AIMS[job]:.0%}"
    )
    if noise > max(AIMS[job], cost["collector"] - AIMS[job]):
        yield Verdict("skipped", f"{text}, and the noise is too large to tell")
    else:
        yield expect(cost["collector"] < AIMS[job], text)
    yield note(
        f"{cost['--launches']:+.1%} with --launches, {cost['torch.profiler']:+.1%} under torch.profiler; "
        f"two untraced processes differ by {noise:.1%}"
    )


PART = Part("overhead", "Overhead", run, 90, needs=("torch",))
