"""The model of a server's replica. Its iterations never repeat, so it is judged by the cost of the same work."""

import copy
from typing import NamedTuple

import numpy as np

from jitterscope.events.table import Floats, Ints
from jitterscope.processors.align.roster import Roster
from jitterscope.processors.align.round import Round
from jitterscope.processors.align.rows import NEW
from jitterscope.processors.baseline.cost_table import CostTable
from jitterscope.processors.baseline.metrics import Terms
from jitterscope.processors.baseline.model import JobLosses, Normal, Scored, StepPair
from jitterscope.processors.baseline.noise import Noise, slow_bar
from jitterscope.processors.baseline.price_index import Priced, price
from jitterscope.processors.baseline.profile import Profile, Typical
from jitterscope.processors.baseline.server_steps import mean_iterations
from jitterscope.processors.baseline.stragglers import excess
from jitterscope.processors.costs import CellField, Costs
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.robust import quantile
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.thresholds import THRESHOLDS
from jitterscope.processors.views import Unjudged

TERMS = Terms(
    "the same work", "the same work in", "slower", "The same work takes", "iteration_ns", serves=True
)
_MOST_SUSPECT = 3
_LEARNED_ONE_IN = 4


class Pricing(NamedTuple):
    """Of one round, by source."""

    priced: list[Priced | None]
    scored: Scored | None


class ServerModel(Stored, tag=True, dict=True):
    tables: list[CostTable]
    gate: float
    losses: list[float] = []
    """Of the first healthy windows, each against the table as it was before it."""
    noise: Noise | None = None
    suspect_for: int = 0
    """Windows. Each slow one adds one, so that a window of prompts alone does not end a slowdown of decodes."""
    last_loss: float = 0.0
    unlearned: Round | None = None
    """A window is learned once the next is healthy too, as a fault may have begun at its end."""
    windows: int = 0
    faster: int = 0
    """Windows in a row, as is `unmatched`."""
    unmatched: int = 0
    borrowed: int = 0
    """Counts down over healthy windows from when the tables were taken from a faster peer."""
    accepted: bool = False

    def __post_init__(self) -> None:
        self.latest = Pricing([], None)
        self._round: Round | None = None

    @property
    def normal(self) -> Normal | None:
        if (noise := self.noise) is None:
            return None
        from_start = np.full(len(self.tables), self.borrowed > 0)
        return Normal(TERMS, "iterations", noise, Noise(), noise, True, from_start, THRESHOLDS.least_rounds)

    @property
    def obsolete(self) -> bool:
        return self.unmatched > THRESHOLDS.full_rounds

    @property
    def unjudged(self) -> str:
        if self.unmatched > THRESHOLDS.block_rounds:
            return Unjudged.OTHER_SIZES
        return "" if self.noise else Unjudged.FEW_WINDOWS

    @property
    def wants_peers(self) -> bool:
        """After its first block of windows, and then ever more rarely."""
        blocks, rest = divmod(self.windows, THRESHOLDS.block_rounds)
        return not (rest or self.accepted or self.borrowed) and (blocks.bit_count() == 1 or blocks % 8 == 0)

    def score(self, round: Round | None, roster: Roster, settings: Settings, drops: Drops) -> list[Scored]:
        if round is None:
            return []
        self.gate, self._round = settings.gate, round
        self.latest = pricing = self._price(round)
        self.unmatched = 0 if pricing.scored else self.unmatched + 1
        self.last_loss = pricing.scored.losses.job if pricing.scored else self.last_loss
        change = 1 if self.last_loss > slow_bar(self.gate) else -1
        self.suspect_for = min(max(self.suspect_for + change, 0), _MOST_SUSPECT)
        if self.noise and pricing.scored:
            return [pricing.scored]
        count(drops, DropReason.OTHER_WORK, bool(self.noise))
        if self.noise is None and pricing.scored and self.last_loss < -self.gate:
            self.tables = [CostTable() for _ in self.tables]  # what came before was warm-up
        elif pricing.scored:
            self.losses.append(self.last_loss)
        if self.noise and self.last_loss > self._margin:
            self._learn_unmatched(round)
        else:
            self._learn(round)
        return []

    def learn(self, scored: Scored | None, roster: Roster, settings: Settings) -> None:
        self.faster = self.faster + 1 if scored and self.last_loss < -self._margin else 0
        if self.faster >= THRESHOLDS.faster_blocks * THRESHOLDS.block_rounds:
            self.tables, self.faster = [CostTable() for _ in self.tables], 0
        earlier, self.unlearned = self.unlearned, None
        if scored and self.last_loss < self._margin:
            self.losses += [self.last_loss] * (len(self.losses) < THRESHOLDS.full_rounds and not self.faster)
            self.borrowed, self.unlearned = max(self.borrowed - 1, 0), scored.round
            # Learning costs as much as pricing, so once most work is known a sample of the windows will do.
            known = (
                min(priced.matched_share if priced else 0 for priced in self.latest.priced) >= THRESHOLDS.most
            )
            if (
                earlier
                and known
                and self.windows >= 2 * THRESHOLDS.block_rounds
                and self.windows % _LEARNED_ONE_IN
                and not any(map(CostTable.is_outgrown_by, self.tables, earlier.costs))
            ):
                self._count_window()
            elif earlier:
                self._learn(earlier)
        elif self._round:
            self._learn_unmatched(self._round)

    def restart(self, accepted: tuple[int, ...] | None = None) -> None:
        self.tables, self.losses, self.noise = [CostTable() for _ in self.tables], [], None
        self.windows = self.faster = self.unmatched = self.borrowed = self.suspect_for = 0
        self.unlearned, self.last_loss = None, 0
        self.accepted |= accepted is not None

    def steps(
        self, rounds: list[Round], profile: Profile, rows: list[int], peers: list[int]
    ) -> StepPair | None:
        windows = [
            (costs, priced, round.figures[row], self.tables[row].gauges)
            for round in rounds
            for row in rows
            if (costs := round.costs[row]) and (priced := price(costs, self.tables[row], self.gate))
        ]
        return mean_iterations(windows) if windows else None

    def peers_of(self, rows: list[int], among: list[int]) -> list[int]:
        return among

    def previous_step(self) -> Typical | None:
        return None

    def transfers(self) -> None:
        return None

    def arrange(self, order: Ints) -> None:
        self.tables = [CostTable() if row == NEW else self.tables[row] for row in order.tolist()]
        self.unlearned = None

    def compare_with(self, older: list[list[CostTable]], younger: list[list[CostTable]]) -> None:
        """Takes a peer's tables for its own if it has been slower than most of its peers from the start.

        A younger peer with other kernels may be a faster version, beside which this one has no fault.
        """
        ranked = []
        for place, tables in enumerate(older + younger):
            if (loss := self._loss_against(tables, same_kernels=place >= len(older))) is not None:
                ranked.append((loss, tables))
            if 2 * sum(loss <= slow_bar(self.gate) for loss, _ in ranked) >= len(older + younger):
                return
        ranked.sort(key=lambda each: each[0])
        if ranked and (middle := ranked[(len(ranked) - 1) // 2])[0] > slow_bar(self.gate):
            self.unlearned, self.last_loss = None, middle[0]
            self.tables, self.borrowed = copy.deepcopy(middle[1]), THRESHOLDS.block_rounds

    def _loss_against(self, tables: list[CostTable], same_kernels: bool) -> float | None:
        priced = []
        for ours, theirs in zip(self.tables, tables, strict=True):
            young = 2 * theirs.windows < THRESHOLDS.block_rounds
            if young or not (
                ours.costs and theirs.costs and _same_program(ours.costs, theirs.costs, same_kernels)
            ):
                return None
            priced.append(price(ours.costs, theirs, self.gate))
        own, transfer, _ = _losses(priced)
        return None if np.isnan(own).any() else float(own.max() + transfer)

    @property
    def _margin(self) -> float:
        """A window that has lost more is not learned."""
        return self.gate / 2 + 2 * (self.noise.sigma if self.noise else 0)

    def _price(self, round: Round) -> Pricing:
        suspect = self.suspect_for > 0
        pairs = list(zip(round.costs, self.tables, strict=True))
        priced = [price(costs, table, self.gate, suspect) if costs else None for costs, table in pairs]
        own, transfer, iteration_ns = _losses(priced)
        if not iteration_ns > 0:
            return Pricing(priced, None)
        for row, (table, each) in enumerate(zip(self.tables, priced, strict=True)):
            if each and own[row] == own[row] and self.noise:
                table.index, table.own_loss = each.index, float(own[row])
            own[row] = table.own_loss if own[row] != own[row] else own[row]
        lag, shared = excess(1 + own, np.ones(len(own)))
        iterations = max(costs.iterations for costs in round.costs if costs)
        losses = JobLosses(
            float(own.max()) + transfer, 0, 0, float(shared), 0, iteration_ns * iterations, iterations
        )
        return Pricing(priced, Scored(round, lag, losses))

    def _learn_unmatched(self, round: Round) -> None:
        """During a slowdown only new sizes are learned, at the table's own prices, so that it can still be sized."""
        for table, costs, priced in zip(self.tables, round.costs, self.latest.priced, strict=True):
            if costs:
                table.add_unmatched(costs, ~priced.matched if priced else costs.keys >= 0)

    def _learn(self, round: Round) -> None:
        for table, costs, figures in zip(self.tables, round.costs, round.figures, strict=True):
            if costs:
                table.learn(costs, figures)
        self._count_window()

    def _count_window(self) -> None:
        self.windows += 1
        due = self.windows % THRESHOLDS.block_rounds == 0 and self.windows <= 2 * THRESHOLDS.full_rounds
        if (due or not self.noise) and self.windows >= THRESHOLDS.block_rounds <= 2 * len(self.losses):
            self.noise = Noise.of(np.array(self.losses), self.gate, least_sigma=THRESHOLDS.least_change / 3)


def _same_program(ours: Costs, theirs: Costs, same_kernels: bool) -> bool:
    own, other = (quantile(costs.cells[:, CellField.KERNELS]) for costs in (ours, theirs))
    kernels = own / max(other, 1)
    decodes = ours.name_ns[ours.keys & 1 == 1].any(0), theirs.names
    known = np.isin(ours.names[decodes[0]], decodes[1])
    alike = ours.sizer == theirs.sizer and abs(kernels - 1) < THRESHOLDS.other_work
    return alike and len(known) > 0 and known.mean() >= (1 if same_kernels else 0.5)


def _losses(priced: list[Priced | None]) -> tuple[Floats, float, float]:
    """Each source's own loss, the loss in transfers, and the usual time of an iteration."""
    sums = np.full((4, len(priced)), np.nan)
    for row, each in enumerate(priced):
        if each and each.matched_share >= THRESHOLDS.least_matched:
            sums[:, row] = *(part.sum() for part in each.by_cell), each.count.sum()
    usual_ns, own_ns, transfer_ns, iterations = sums
    # A rank that is always early finds even its shortest transfers long, so only the last to arrive shows a link.
    transfer = (transfer_ns / np.maximum(usual_ns, 1)).min()
    return (
        own_ns / np.maximum(usual_ns, 1),
        float(transfer) if transfer == transfer else 0.0,
        quantile(usual_ns / iterations, 0),
    )
