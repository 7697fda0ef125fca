"""What stage 2 shows of its jobs, for the API, the page and the metrics."""

from enum import StrEnum
from typing import Literal

from jitterscope.processors.stored import StoredValue

Liveness = Literal["live", "silent", "ended"]


class Unjudged(StrEnum):
    """Why a run or a replica is not being judged."""

    STOPPED = "its collectors have stopped tracing"
    SILENT = "its sources are silent"
    WAITING = "it is waiting for all its sources to report"
    FEW_STEPS = "it has had too few steps to learn a baseline from"
    FEW_WINDOWS = "it is still learning what its iterations cost"
    NO_ITERATIONS = "its iterations have not been found yet"
    OTHER_KERNELS = "its kernels are not those of its baseline"
    OTHER_SIZES = "its iterations cannot be matched with any that it has run before"


class SourceView(StoredValue, frozen=True):
    rank: int
    host: str
    gpu: str
    group: str
    state: Liveness
    kernels: int
    breakdown: dict[str, int]
    """Nanoseconds so far in compute, comm, copy, input, launch and idle."""
    step_ns: int | None
    """The median of its recent steps."""
    own_ns: int | None
    """The same without its waits for the others, or in a paced job for the next step. The slow rank has the most."""
    clock_ahead_ns: int = 0
    """Roughly how far its clock is ahead of the lowest rank's, by when they last began a step."""
    model: str = ""
    expert_load: float | None = None
    """The tokens that its experts got in recent steps, over the mean rank's."""
    usual_own_ns: int | None = None
    """What `own_ns` is when it is healthy."""
    reason: str = ""
    """Why it is silent, if its collector said so."""
    peers: int = 0
    """A number that the sources of a replica share if they do the same work, as in one stage of a pipeline."""
    replica: str = ""
    busy: float | None = None
    """In a server, the share of recent time that it spent in iterations."""


class KernelView(StoredValue, frozen=True, gc=False):
    """One kernel name over a job's ranks. Counts and totals only ever grow."""

    name: str
    count: int
    total_ns: int
    p50_ns: int
    """Of the most recent windows, as are `p99_ns` and `variability`."""
    p99_ns: int
    variability: float
    """Standard deviation within a shape, over the mean."""


class Point(StoredValue, frozen=True):
    """Some consecutive steps of a run."""

    time_ns: int
    """The end of the last one, on the lowest rank's clock."""
    step_ns: int
    own_ns: list[int]
    """By source, in the order of `RunView.sources`; 0 where it had no step."""
    step: int = 0
    """The last one's mark, or else its place in the run."""


class SizeView(StoredValue, frozen=True):
    """A replica's iterations so far of one phase, with up to `tokens` and over half as many."""

    phase: Literal["prefill", "decode"]
    tokens: int
    """0 if the records show no sizes."""
    iterations: int
    total_ns: int
    cost_ratio: float | None


class CostPoint(StoredValue, frozen=True):
    time_ns: int
    cost_ratio: float | None
    tokens_per_s: float


class ReplicaView(StoredValue, frozen=True):
    """One of a server's replicas. A cost ratio is the time of its recent work over the usual time of that work."""

    name: str
    ranks: list[int]
    hosts: list[str]
    state: Liveness
    unjudged: str
    iterations: int
    cost_ratio: float | None
    prefill_ratio: float | None
    decode_ratio: float | None
    tokens_per_s: float | None
    """Unless they were declared, tokens are read off the kernels' grids, and include a CUDA graph's padding."""
    sizes: list[SizeView]
    history: list[CostPoint]
    """Empty unless asked for."""


class RunView(StoredValue, frozen=True):
    run: str
    state: Liveness
    world: int
    """Ranks that the run has, if known. More than are in `sources` means that only some were seen."""
    steps_by: str
    paced: bool
    steps: int
    step_ns: int | None
    baseline_ns: int | None
    sources: list[SourceView]
    history: list[Point]
    """The whole run in at most 240 points, the newest of them single steps; empty unless asked for."""
    expert_rank_max_mean: float | None = None
    """Of recent steps, as a mean over layers. Likewise `expert_gini`."""
    expert_gini: float | None = None
    skew: float | None = None
    """The largest excess of a rank's own time over its peers', as a share of theirs."""
    unjudged: str = ""
    """Why the run is not being judged; empty while it is."""
    kind: Literal["training", "server"] = "training"
    """A server has no step, baseline or history here, as its iterations follow its traffic."""
    replicas: list[ReplicaView] = []
    label: str = ""


class JobView(StoredValue, frozen=True):
    job: str
    runs: list[RunView]
    """Oldest first."""
    kernels: list[KernelView]
    """A bounded set of its heaviest names; the rest are summed under the name "other"."""
    lost_gpu_ns: dict[str, int]
    """By cause, over all its findings. It only ever grows, as does `blamed_gpu_ns`."""
    blamed_gpu_ns: dict[str, int]
    """The same time by the GPU to blame, where there is one."""
    open_findings: int
