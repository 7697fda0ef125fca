"""The model of a job that repeats its step. It decides which rounds the baseline learns from."""

import math

import msgspec
import numpy as np

from jitterscope.events.table import Ints, Mask
from jitterscope.processors.align.roster import Roster
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rounds import Rounds
from jitterscope.processors.align.rows import moved_rows
from jitterscope.processors.baseline import metrics
from jitterscope.processors.baseline.baseline import Baseline
from jitterscope.processors.baseline.model import JobLosses, Normal, Scored, Scores, StepPair
from jitterscope.processors.baseline.other_work import WORK_FIELDS, differences, is_other_work, usual_work
from jitterscope.processors.baseline.previous_run import PreviousRun
from jitterscope.processors.baseline.profile import Profile, Typical
from jitterscope.processors.baseline.transfers import Transfers
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.robust import median_error, over_sources, quantile, spread
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS
from jitterscope.processors.views import Unjudged

_MOST_LEAST_ROUNDS = _MOST_WARM_UP_ROUNDS = 64


class StepModel(Stored, tag=True):
    previous: PreviousRun | None = None
    baseline: Baseline | None = None
    block: list[Round] = []
    block_losses: list[float] = []
    faster_blocks: int = 0
    accepted: tuple[int, ...] = ()
    warm_up: int = 0
    judged: int = 0
    other_work: int = 0
    """Rounds in a row."""

    @property
    def normal(self) -> Normal | None:
        if (baseline := self.baseline) is None:
            return None
        fit, previous = baseline.fit, self.previous
        in_time = math.ceil(THRESHOLDS.least_slow_ns / max(baseline.usual[StepField.COMPUTE], 1))
        least = max(THRESHOLDS.least_rounds, min(in_time, _MOST_LEAST_ROUNDS))
        sigma = max(fit.job_noise.sigma, fit.work_noise.sigma, previous.noise.sigma if previous else 0)
        return Normal(
            baseline.metric.terms,
            baseline.series.by,
            *(fit.job_noise, fit.work_noise, fit.rank_noise, fit.coupled, fit.slow_from_start, least),
            *(baseline.usual.sized, bool(fit.by_work.slope or fit.by_declared), fit.clock_share),
            msgspec.structs.replace(previous.noise, sigma=sigma) if previous else None,
            previous.level if previous else 0,
        )

    @property
    def obsolete(self) -> bool:
        return self.other_work > min(self.judged, 4 * THRESHOLDS.full_rounds)

    @property
    def unjudged(self) -> str:
        if self.baseline is None:
            return Unjudged.FEW_STEPS
        return Unjudged.OTHER_KERNELS if self.other_work > THRESHOLDS.block_rounds else ""

    def score(self, round: Round | None, roster: Roster, settings: Settings, drops: Drops) -> list[Scored]:
        rounds = [round] if round else []
        if self.baseline is None:
            rounds = self._gather(round, roster, settings, drops)
        elif round and is_other_work(round, self.baseline):
            self.other_work += 1
            count(drops, DropReason.OTHER_WORK)
            return []
        elif round and self.baseline.groups.min() < 0:
            self.baseline.adopt(rounds, [source.group for source in roster.sources], settings.gate)
        if self.baseline is None:
            return []
        scored = [self._score_one(each, settings.gate) for each in rounds]
        count(drops, DropReason.OTHER_WORK, sum(each is None for each in scored))
        self.other_work = self.other_work + 1 if scored and scored[-1] is None else 0
        self.judged += bool(scored) and not self.other_work and len(scored)
        return [each for each in scored if each]

    @property
    def is_steady(self) -> bool:
        """Whether it can be given to `pass_healthy`: its baseline has every source, and fitted the last round."""
        return self.baseline is not None and not self.other_work and -1 not in self.baseline.groups.tolist()

    def pass_healthy(self, rounds: Rounds, roster: Roster, settings: Settings) -> list[Scores]:
        """Does as `score` and `learn` would with the first rounds, up to one that is not plainly healthy.

        Returns their scores in parts, as each block that is learned changes the baseline for the rest.
        """
        parts: list[Scores] = []
        while self.baseline and rounds.series.by == self.baseline.series.by:
            scores = self.baseline.score(rounds, self.previous.level if self.previous else 0, settings.gate)
            losses = scores.losses[:, 0].tolist()
            passed, in_block = self._count_healthy(
                rounds, losses, scores.measured & ~scores.slow(settings.gate)
            )
            if not passed:
                break
            parts.append(scores.first(passed))
            self.judged += passed
            if scores.absorbed is not None:
                self.baseline.absorbed = scores.absorbed[passed - 1].copy()
            if in_block < len(self.block) + passed:
                self.block, self.block_losses = [], []
            first = max(passed - in_block, 0)
            self._add_to_block(rounds.split(first, passed), losses[first:passed], roster, settings)
            if in_block < THRESHOLDS.block_rounds or passed == len(rounds):
                break
            rounds = rounds.after(passed)
        return parts

    def learn(self, scored: Scored | None, roster: Roster, settings: Settings) -> None:
        if self.baseline and scored and scored.absorbed is not None:
            self.baseline.absorbed = scored.absorbed
        if scored is None or (self._is_settled and scored.losses.job > 0):
            self.block, self.block_losses = [], []
        else:
            self._add_to_block([scored.round], [scored.losses.job], roster, settings)

    @property
    def _is_settled(self) -> bool:
        """Whether only a block of rounds that are all faster than usual can change the baseline."""
        return self._is_full and not self.faster_blocks

    @property
    def _is_full(self) -> bool:
        return self.baseline is not None and len(self.baseline.seen) >= THRESHOLDS.full_rounds

    def _count_healthy(self, rounds: Rounds, losses: list[float], healthy: Mask) -> tuple[int, int]:
        """How many of the first rounds are, up to one that completes the block, and the block's size by then."""
        baseline, is_settled, passed, in_block = self.baseline, self._is_settled, 0, len(self.block)
        assert baseline is not None
        usual = usual_work(baseline)
        work = (over_sources(rounds.figures[..., field]).tolist() for field in WORK_FIELDS)
        for is_healthy, loss, kernels, compute_ns in zip(healthy.tolist(), losses, *work, strict=True):
            if not is_healthy or in_block == THRESHOLDS.block_rounds:
                break
            differs = any(differences(kernels, compute_ns, *usual))
            if differs and is_other_work(rounds.split(passed, passed + 1)[0], baseline):
                break
            passed, in_block = passed + 1, 0 if is_settled and loss > 0 else in_block + 1
        return passed, in_block

    def _score_one(self, round: Round, gate: float) -> Scored | None:
        assert self.baseline is not None
        previous_ns = self.previous.level if self.previous else 0
        ranks, losses, absorbed, measured = self.baseline.score(Rounds.of([round]), previous_ns, gate)
        if not measured[0]:
            return None
        return Scored(
            round, ranks[0], JobLosses(*losses[0].tolist()), None if absorbed is None else absorbed[0]
        )

    def _add_to_block(
        self, rounds: list[Round], new_losses: list[float], roster: Roster, settings: Settings
    ) -> None:
        self.block += rounds
        self.block_losses += new_losses
        if len(self.block) < THRESHOLDS.block_rounds:
            return
        baseline, gate = self.baseline, settings.gate
        assert baseline is not None
        block, losses, self.block, self.block_losses = self.block, np.array(self.block_losses), [], []
        error = 2 * median_error(baseline.fit.job_noise.sigma, len(block), len(baseline.seen))
        self.faster_blocks = (self.faster_blocks + 1) * (
            quantile(losses, THRESHOLDS.most) < -gate / 2 - error
        )
        if self.faster_blocks >= min(THRESHOLDS.faster_blocks, len(baseline.seen) // len(block)) > 0:
            self.baseline = self._new(block, baseline.metric, roster, settings) or baseline
            self.faster_blocks = 0
        elif not self._is_full and not self.faster_blocks and quantile(losses) < gate / 2 + error:
            # Slow rounds at the end may be the start of a fault.
            healthy = np.flatnonzero(losses < gate / 2 + error)[-1] + 1
            baseline.learn(block[:healthy], gate)

    def restart(self, accepted: tuple[int, ...] | None = None) -> None:
        if accepted is not None:
            self.accepted, self.previous = tuple(sorted({*self.accepted, *accepted})), None
        self.baseline, self.block, self.block_losses = None, [], []
        self.faster_blocks = self.warm_up = self.judged = self.other_work = 0

    def steps(
        self, rounds: list[Round], profile: Profile, rows: list[int], peers: list[int]
    ) -> StepPair | None:
        baseline = self.baseline
        assert baseline is not None
        before, after = baseline.profile.typical(rows), profile.typical(rows)
        if peers and (baseline.fit.slow_from_start[rows].any() or np.isnan(before[StepField.TIME])):
            before = profile.typical(peers)
        if np.isnan(before[StepField.TIME] + after[StepField.TIME]):
            return None
        return StepPair(baseline.metric.counted(before), baseline.metric.counted(after))

    def peers_of(self, rows: list[int], among: list[int]) -> list[int]:
        assert self.baseline is not None
        groups = self.baseline.groups
        return [row for row, alike in zip(among, np.isin(groups[among], groups[rows]), strict=True) if alike]

    def previous_step(self) -> Typical | None:
        return self.baseline.metric.counted(self.previous.usual) if self.baseline and self.previous else None

    def transfers(self) -> Transfers | None:
        return self.baseline.profile.transfers if self.baseline else None

    def arrange(self, order: Ints) -> None:
        self.block, self.accepted = (
            [round.arranged(order) for round in self.block],
            moved_rows(self.accepted, order),
        )
        if self.baseline:
            self.baseline.arrange(order)

    def as_previous(self, gate: float) -> PreviousRun | None:
        """This run, unless it began slower than the last healthy one or with a straggler."""
        baseline = self.baseline
        if baseline is None or baseline.fit.slow_from_start.any():
            return None
        # Nor may each run be a little slower than the last without ever being measured against the first.
        if self.previous and baseline.fit.level > self.previous.level * (1 + gate / 2):
            return None
        return PreviousRun.of(baseline)

    def _gather(self, round: Round | None, roster: Roster, settings: Settings, drops: Drops) -> list[Round]:
        """Takes rounds until there is a baseline, and then returns those that it was made of."""
        if round:
            if self.block and not round.series.is_like(self.block[0].series):
                count(drops, DropReason.OTHER_WORK, len(self.block))
                self.block = []
            self.block.append(round)
        least = THRESHOLDS.block_rounds if round else THRESHOLDS.least_rounds - 1
        if len(self.block) < least:
            return []
        times = np.array([quantile(each.figures[:, StepField.TIME]) for each in self.block])
        late = times[len(times) // 2 :]
        settled = quantile(late) * (1 + settings.gate / 2) + THRESHOLDS.outlier_sigmas * spread(late)
        warm = int(np.argmax(times <= settled))
        if warm and self.warm_up < _MOST_WARM_UP_ROUNDS and (round or len(times) - warm >= least):
            self.block, self.warm_up = self.block[warm:], self.warm_up + warm
            if round:
                return []
        rounds, self.block = self.block, []
        self.baseline = self._new(rounds, metrics.choose(rounds, settings.pacing), roster, settings)
        if self.baseline is None:
            count(drops, DropReason.OTHER_WORK, len(rounds))
        elif self.previous and not self.previous.applies_to(self.baseline):
            self.previous = None
        return rounds

    def _new(
        self, rounds: list[Round], metric: metrics.AnyMetric, roster: Roster, settings: Settings
    ) -> Baseline | None:
        accepted = np.isin(np.arange(len(roster.sources)), self.accepted)
        return Baseline.of(
            rounds, metric, [source.group for source in roster.sources], accepted, settings.gate
        )
