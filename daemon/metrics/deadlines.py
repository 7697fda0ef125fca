"""The margin of each job that was given a deadline, as Prometheus metrics."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from jitterscope.daemon.metrics.families import Family, family
from jitterscope.daemon.metrics.jobs import current_runs
from jitterscope.processors.views import JobView, RunView

_LEAST_STEPS = 100
"""Counts of steps and of time may be a step apart, which is then 1%."""
_GPU_PARTS = ("compute", "comm", "copy")


class _Count(NamedTuple):
    steps: int
    gpu_ns: dict[tuple[int, str, str], int]
    """By source, so far."""


class Deadlines:
    """A job that runs flat out is held to its median step. A paced one idles by design, so it is held to
    the mean GPU time of its last hundred steps or more, on its busiest source."""

    def __init__(self, deadlines_ns: Mapping[str, int]) -> None:
        self._deadlines_ns = deadlines_ns
        self._counts: dict[tuple[str, str], deque[_Count]] = {}

    def families(self, jobs: Iterable[JobView]) -> Iterator[Family]:
        if not self._deadlines_ns:
            return
        runs = {
            (job.job, run.run): run
            for job in jobs
            if job.job in self._deadlines_ns
            for run in current_runs(job)
        }
        self._counts = {key: self._counts.get(key) or deque([_Count(0, {})]) for key in runs}
        taken_ns = {
            key: _gpu_ns(run, self._counts[key]) if run.paced else run.step_ns for key, run in runs.items()
        }
        yield family(
            "deadline_seconds",
            "The longest that a job's step may take.",
            "job_name",
            {job: ns / 1e9 for job, ns in self._deadlines_ns.items()},
        )
        yield family(
            "deadline_margin_seconds",
            "The deadline less a run's recent step time, or its GPU time if it is paced. Negative is late.",
            "job_name run",
            {key: (self._deadlines_ns[key[0]] - ns) / 1e9 for key, ns in taken_ns.items() if ns is not None},
        )


def _gpu_ns(run: RunView, counts: deque[_Count]) -> float | None:
    """`counts` holds what earlier scrapes saw, back to the one that is compared with."""
    now = _Count(
        run.steps,
        {
            (one.rank, one.host, one.gpu): sum(one.breakdown[part] for part in _GPU_PARTS)
            for one in run.sources
        },
    )
    if now.steps < counts[-1].steps:  # the run was forgotten, and is counted anew
        counts.clear()
        counts.append(_Count(0, {}))
    if now.steps > counts[-1].steps:
        counts.append(now)
    while len(counts) > 1 and now.steps - counts[1].steps >= _LEAST_STEPS:
        counts.popleft()
    then, now = counts[0], counts[-1]
    if now.steps == then.steps:
        return None
    most_ns = max((ns - then.gpu_ns.get(source, 0) for source, ns in now.gpu_ns.items()), default=0)
    return most_ns / (now.steps - then.steps)
