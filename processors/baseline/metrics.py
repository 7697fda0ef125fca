"""What counts as the time of a step. There is a class for each kind of job, and `choose` picks it."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

import msgspec
import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import arranged
from jitterscope.processors.baseline.pacing import is_paced
from jitterscope.processors.baseline.profile import Typical
from jitterscope.processors.robust import medians, over_sources, quantile
from jitterscope.processors.settings import Pacing
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS


class Terms(NamedTuple):
    """How findings speak of a metric."""

    of_ranks: str
    """As in "rank 3 made each step 20% slower"."""
    of_job: str
    """As in "each step of JOB has been 20% slower"."""
    worse: str
    in_comparison: str
    evidence_key: str = ""
    """Empty if there are no steps. Then only the causes that kernels' durations show can be named."""
    paced: bool = False
    serves: bool = False


class Reading(NamedTuple):
    """Arrays are by source, or by round and source, with NaN where it cannot be measured."""

    time: Floats
    own: Floats
    """The part of the time that was no wait for others."""
    unit_ns: Floats | float = 1.0
    """What a time of 1 stands for."""


class StepMetric(Protocol):
    terms: ClassVar[Terms]

    @property
    def leaves_out_gaps(self) -> bool:
        """Whether a source's own time is less than its step without the waits for communication."""

    def read(self, rounds: Round | Rounds, usual: Typical) -> Reading:
        """Slower kernels must make the time longer, and no part of it may exceed the whole."""

    def counted(self, step: Typical) -> Typical:
        """The step without what this metric leaves out."""

    def arranged(self, order: Ints) -> Self: ...


class WholeStep(StoredValue, frozen=True, tag=True):
    """For a job that runs flat out."""

    terms: ClassVar[Terms] = Terms("each step", "each step of", "slower", "A step takes", "step_ns")
    hidden_waits: Mask
    """The sources whose waits for their peers seem to go unrecorded, as with a barrier on the host."""

    @classmethod
    def of(cls, rounds: Sequence[Round]) -> Self:
        gaps_ns, comm_ns, time_ns = (
            medians(np.array([round.figures[:, field] for round in rounds]))
            for field in (StepField.LONG_GAPS, StepField.COMM, StepField.TIME)
        )
        idle = gaps_ns - quantile(gaps_ns, 0) > THRESHOLDS.least_idle * time_ns
        return cls(((comm_ns == 0) | idle) & (len(idle) > 1))

    @property
    def leaves_out_gaps(self) -> bool:
        return bool(np.count_nonzero(self.hidden_waits))

    def read(self, rounds: Round | Rounds, usual: Typical) -> Reading:
        time_ns = rounds.figures[..., StepField.TIME]
        own_ns = time_ns - rounds.figures[..., StepField.WAIT]
        if self.leaves_out_gaps:
            # A long gap is taken for a wait as far as another source was busy for longer.
            gaps_ns = rounds.figures[..., StepField.LONG_GAPS]
            busy_ns = own_ns - gaps_ns
            least_ns, most_ns = over_sources(gaps_ns, 0)[..., None], over_sources(busy_ns, 1)[..., None]
            own_ns -= np.minimum(gaps_ns - least_ns, most_ns - busy_ns) * self.hidden_waits
        return Reading(time_ns, own_ns)

    def counted(self, step: Typical) -> Typical:
        return step

    def arranged(self, order: Ints) -> Self:
        return type(self)(arranged(self.hidden_waits, order, False))


class BusyTime(StoredValue, frozen=True, tag=True):
    """For a paced job: the step without its longest gap, which is the wait for the next request."""

    terms: ClassVar[Terms] = Terms(
        "the GPU time of each step",
        "the GPU time of each step in",
        "longer",
        "A step's GPU time is",
        "gpu_time_ns",
        True,
    )
    leaves_out_gaps: ClassVar[bool] = True

    def read(self, rounds: Round | Rounds, usual: Typical) -> Reading:
        time_ns = rounds.figures[..., StepField.TIME] - rounds.figures[..., StepField.TOP_GAP]
        return Reading(time_ns, time_ns - rounds.figures[..., StepField.WAIT])

    def counted(self, step: Typical) -> Typical:
        figures = step.figures.copy()
        figures[StepField.LONG_GAPS] = max(figures[StepField.LONG_GAPS] - figures[StepField.TOP_GAP], 0)
        return msgspec.structs.replace(step, figures=figures)

    def arranged(self, order: Ints) -> Self:
        return self


class KernelSpeed(StoredValue, frozen=True, tag=True):
    """For a job with no steps: the time of kernels at known shapes, over their usual time."""

    terms: ClassVar[Terms] = Terms(
        "its kernel time", "kernel time of", "longer", "Kernels at the same shapes take"
    )
    leaves_out_gaps: ClassVar[bool] = False

    def read(self, rounds: Round | Rounds, usual: Typical) -> Reading:
        actual_ns, expected_ns = usual.speeds(rounds)
        enough = (actual_ns > THRESHOLDS.least_matched * rounds.figures[..., StepField.COMPUTE]) & (
            expected_ns > 0
        )
        slowness = np.where(enough, actual_ns / np.maximum(expected_ns, 1), np.nan)
        return Reading(slowness, slowness, over_sources(expected_ns))

    def counted(self, step: Typical) -> Typical:
        return step

    def arranged(self, order: Ints) -> Self:
        return self


AnyMetric = WholeStep | BusyTime | KernelSpeed


def choose(rounds: Sequence[Round], pacing: Pacing) -> AnyMetric:
    if rounds[0].series.by == "windows":
        return KernelSpeed()
    paced = is_paced(rounds) if pacing == "auto" else pacing == "paced"
    return BusyTime() if paced else WholeStep.of(rounds)
