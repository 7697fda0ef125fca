"""What the later stages ask of a model of normal cost, and what it answers."""

from typing import NamedTuple, Protocol

import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.align.roster import Roster
from jitterscope.processors.align.round import Round
from jitterscope.processors.baseline.metrics import Terms
from jitterscope.processors.baseline.noise import Noise, slow_bar
from jitterscope.processors.baseline.profile import Profile, Typical
from jitterscope.processors.baseline.transfers import Transfers
from jitterscope.processors.drops import Drops
from jitterscope.processors.settings import Settings
from jitterscope.processors.summary import StepsBy


class JobLosses(NamedTuple):
    """A round's losses that are no one rank's, as shares of the normal step. The order is stored."""

    job: float
    work: float
    """The part that comes of more work, where the work varies. `job` is then without it."""
    previous_run: float
    """What this run has lost from its start, against the job's last healthy one."""
    shared: float
    """What even the fastest ranks have lost in their own time."""
    loader: float
    """The most that a rank waited under a data-loader range."""
    step_ns: float
    """What a share of 1 stands for."""
    steps: float = 1
    """How many steps or iterations the round holds."""


class Scored(NamedTuple):
    round: Round
    ranks: Floats
    """What each rank cost the job by being slower than the rest; NaN if it is not known."""
    losses: JobLosses
    absorbed: Floats | None = None
    """What the baseline's `absorbed` becomes if it learns from this round."""


class Scores(NamedTuple):
    """The same for several rounds, with a row for each."""

    ranks: Floats
    losses: Floats
    """With a column for each field of JobLosses."""
    absorbed: Floats | None
    measured: Mask
    """The rounds that can be judged. The rows of the rest mean nothing."""

    def first(self, count: int) -> "Scores":
        absorbed = None if self.absorbed is None else self.absorbed[:count]
        return Scores(self.ranks[:count], self.losses[:count], absorbed, self.measured[:count])

    def slow(self, gate: float) -> Mask:
        """As `is_slow` of each."""
        worst: Floats = np.fmax.reduce(np.concatenate((self.losses[:, :3], self.ranks), 1), 1)
        return worst > slow_bar(gate)


class Normal(NamedTuple):
    """What is known of the healthy state, beside its costs."""

    terms: Terms
    steps_by: StepsBy
    job_noise: Noise
    work_noise: Noise
    rank_noise: Noise
    coupled: bool
    """Whether the ranks wait for each other."""
    slow_from_start: Mask
    least_rounds: int
    """How long a slowdown must last."""
    sized: bool = True
    """Whether grids tell larger work from slower work."""
    follows_work: bool = False
    clock_share: float = 1.0
    previous_noise: Noise | None = None
    previous_ns: float = 0.0


class StepPair(NamedTuple):
    before: Typical
    after: Typical


class Model(Protocol):
    """`score` takes each round once and in order."""

    @property
    def normal(self) -> Normal | None:
        """None until there is a baseline."""

    @property
    def obsolete(self) -> bool:
        """Whether the replica has gone over to work that the baseline cannot measure."""

    @property
    def unjudged(self) -> str:
        """Why it cannot judge the latest rounds; empty if it can."""

    def score(self, round: Round | None, roster: Roster, settings: Settings, drops: Drops) -> list[Scored]:
        """The rounds that can now be judged. None says that no more will come."""

    def learn(self, scored: Scored | None, roster: Roster, settings: Settings) -> None:
        """Takes the round that was last scored, or None if an incident is open."""

    def restart(self, accepted: tuple[int, ...] | None = None) -> None:
        """Forgets the baseline. `accepted` says that a slowdown is the new normal, and on which sources."""

    def steps(
        self, rounds: list[Round], profile: Profile, rows: list[int], peers: list[int]
    ) -> StepPair | None:
        """The usual step of these sources, and their mean step in the rounds. `peers` are the healthy ones."""

    def peers_of(self, rows: list[int], among: list[int]) -> list[int]: ...

    def previous_step(self) -> Typical | None:
        """The step of the job's last healthy run, if this one is compared with it."""

    def transfers(self) -> Transfers | None: ...

    def arrange(self, order: Ints) -> None: ...
