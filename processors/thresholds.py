"""Every number that decides a finding, with its unit and its origin. Limits on memory are not among them.

`python -m benchmarks.thresholds` moves each by a third either way, and counts the results that change.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple


class About(NamedTuple):
    unit: str
    origin: str


_BUDGET = "derived from the budget of one false finding in a million steps"
_SIMULATED = "measured on the simulated jobs"
_LOGS = "measured on the real step times"
_TRACES = "measured on the real traces"


@dataclass(frozen=True)
class Thresholds:
    # Alignment
    pairing_error: Annotated[float, About("of the typical mismatch", _TRACES)] = 0.2
    """Two ranks' found steps are paired at a shift under which their lengths differ by so little."""

    # Baselines
    block_rounds: Annotated[int, About("rounds", _SIMULATED)] = 12
    """A baseline begins with so many rounds, and learns so many at a time."""
    full_rounds: Annotated[int, About("rounds", _LOGS)] = 256
    """It then stops learning, so that a slow drift stands out against it."""
    faster_blocks: Annotated[int, About("blocks", _LOGS)] = 3
    """A job that has been faster for so long gets a new baseline."""
    outlier_sigmas: Annotated[float, About("standard deviations", _BUDGET)] = 3.5
    varying_work: Annotated[float, About("of a step", _SIMULATED)] = 0.03
    """Work that changes by so much from step to step is regressed on."""
    other_work: Annotated[float, About("of a step's kernels or its time", _SIMULATED)] = 0.25
    """Steps that differ by so much in their count of kernels, or in their pace, are not of one kind."""
    least_matched: Annotated[float, About("of the kernel time", _SIMULATED)] = 0.25
    """A window is judged if the baseline knows the cost of so much of its work."""
    peer_likeness: Annotated[float, About("of launches", _TRACES)] = 0.92
    stage_likeness: Annotated[float, About("of a step's kernels", _TRACES)] = 0.01
    """Ranks of a pipeline whose counts of kernels differ by more are at other stages."""
    least_idle: Annotated[float, About("of a step", _TRACES)] = 0.1
    """A smaller gap is neither a paced job's wait nor a wait for peers that went unrecorded."""

    # Servers
    cell_windows: Annotated[int, About("windows", _SIMULATED)] = 32
    """The cost of a size is learned from so many windows, and then stays."""
    data_deviation: Annotated[float, About("of a kernel's time", _SIMULATED)] = 0.04
    """A kernel whose time at one size varies by more follows its data, and its growth alone is no evidence."""
    replacement_factor: Annotated[float, About("times", _SIMULATED)] = 8.0
    """A new kernel that takes longer than this, against the time that others have shed, is new work."""

    # Stragglers
    fastest_ranks: Annotated[float, About("of the ranks", _SIMULATED)] = 0.25
    """What these have lost too is the whole job's loss."""
    straggler_share: Annotated[float, About("of the loss", _SIMULATED)] = 0.6
    """A rank whose excess explains so much of a loss is to blame for it."""
    shared_loss_spread: Annotated[float, About("of the loss that all ranks share", _SIMULATED)] = 0.3
    """Ranks differ by so much by chance."""

    # Detection
    slow_share: Annotated[float, About("of the gate", _LOGS)] = 0.75
    """A round that has lost more is slow. An incident lasts while its rounds are."""
    least_rounds: Annotated[int, About("rounds", _BUDGET)] = 4
    least_slow_ns: Annotated[int, About("ns", _TRACES)] = 50_000_000
    """Short steps are slow in bursts, so a slowdown must also last for so much compute."""
    other_work_rounds: Annotated[int, About("rounds", _SIMULATED)] = 16
    """New or many more kernels may be an evaluation, until they have lasted this long."""
    most: Annotated[float, About("of the rounds or kernels", _SIMULATED)] = 0.7
    """What holds for so many holds for most. A slowdown in fewer of its rounds is intermittent."""
    sure_errors: Annotated[float, About("standard errors above no loss", _BUDGET)] = 5.0
    gate_errors: Annotated[float, About("standard errors above the gate", _LOGS)] = 1.5
    chance: Annotated[float, About("probability in a round", _BUDGET)] = 2e-6
    least_rate: Annotated[float, About("of the rounds", _LOGS)] = 0.01
    """Stalls come in bursts, so they are never taken to be rarer than this."""
    least_stall_period: Annotated[int, About("rounds", _SIMULATED)] = 8
    """Stalls at a fixed period of so many rounds or more are checkpoints."""
    period_tolerance: Annotated[float, About("of the period", _LOGS)] = 1 / 16
    blame_chance: Annotated[float, About("probability", _SIMULATED)] = 0.01
    """Stalls are blamed on a rank once it is this unlikely that they only chanced to fall on it."""

    # Incidents
    stall_factor: Annotated[float, About("times an incident's usual loss", _SIMULATED)] = 4.0
    """A round that lost more had a stall of its own, which is not booked to the incident."""
    settling_ns: Annotated[int, About("ns", _SIMULATED)] = 3_000_000_000
    """Telemetry lags the first slow steps, so what was booked in this time is booked anew."""
    hang_ns: Annotated[int, About("ns", "a tenth of PyTorch's time-out for NCCL")] = 60_000_000_000
    hang_steps: Annotated[int, About("steps", _LOGS)] = 10

    # Causes
    least_change: Annotated[float, About("of the figure", _TRACES)] = 0.03
    """A smaller claim, or change in a clock, a count or a load, is within the noise of its measurement."""
    clock_allowance: Annotated[float, About("times what the clock explains", _SIMULATED)] = 1.2
    """Telemetry is sampled less often than steps come, so it lags them."""
    hot_gpu_c: Annotated[float, About("degrees Celsius", "the slowdown temperature of data-centre GPUs")] = 85
    unaffected_kernels: Annotated[float, About("of the kernels", _SIMULATED)] = 0.3
    """What these, the least slowed, have lost is what all kernels have lost."""
    kernel_contrast: Annotated[float, About("times that", _SIMULATED)] = 3.5
    """A kernel must have lost more to stand out. A falling clock slows some kernels thrice as much as others."""
    slow_link: Annotated[float, About("times its usual time", _SIMULATED)] = 1.3
    """The quickest of a few transfers varies by less."""
    few_names: Annotated[int, About("kernel names", _SIMULATED)] = 5
    steady_place: Annotated[float, About("mean resultant length", _SIMULATED)] = 0.95
    """The longest gaps are at one place in the step if their places agree so well."""


THRESHOLDS = Thresholds()
