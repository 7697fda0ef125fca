"""The figures of `experts`. Loads are summed over steps, and each figure is a mean over layers."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from jitterscope.analysis.experts import placement
from jitterscope.analysis.experts.placement import Size
from jitterscope.analysis.text import counted
from jitterscope.collectors.reading.skips import Losses
from jitterscope.collectors.routing.loads import by_rank, gini, max_mean, over_layers
from jitterscope.collectors.routing.runs import Routing
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats, Ints
from jitterscope.events.text import listed

ENOUGH_TOKENS = 100
"""With fewer tokens per expert, chance alone gives a noticeable Gini, so a warning is shown."""
RESILIENT, CONCENTRATED = 0.15, 0.24
_MOCK = re.compile(r"(?<![a-z])(mock|uniform|zipf|random|synthetic|fake|dummy)", re.IGNORECASE)
_USUAL_EP, _HOTTEST, _FEWEST_SPANS, _MOST_SPANS, _MOST_SCANNED = 8, 10, 8, 120, 1024


class Figures(msgspec.Struct, frozen=True):
    expert_gini: float
    expert_max_mean: float
    rank_gini: float
    rank_max_mean: float


class Layer(Figures, frozen=True):
    layer: int | str
    tokens: int
    hottest_expert: int
    busiest_rank: int
    unused_experts: int


class Span(Figures, frozen=True):
    first_step: int
    last_step: int
    chance_gini: float


class Hot(msgspec.Struct, frozen=True):
    layer: int | str
    expert: int
    rank: int
    tokens: int
    over_mean: float


class Dispatch(msgspec.Struct, frozen=True):
    senders: list[int]
    tokens: list[list[int]]
    """A row for each sender, and a column for each rank that holds experts."""


class Run(Figures, frozen=True):
    band: str
    model: str
    data: str
    mock: bool
    experts: int
    ep: int
    steps: int
    tokens: int
    tokens_per_expert: float
    chance_gini: float
    """What even routing of so few tokens would give."""
    layers: list[Layer]
    over_time: list[Span]
    hottest: list[Hot]
    scan: list[Size]
    placement: Size
    dispatch: Dispatch | None


class MockOverReal(msgspec.Struct, frozen=True):
    model: str
    mock: str
    real: list[str]
    mock_gini: float
    real_gini: float
    """The mean of the model's real runs."""
    ratio: float | None


@dataclass(frozen=True)
class Study:
    runs: list[Run]
    """Those on real data first."""
    loads: list[Ints]
    """Of each run, by layer and expert."""
    mock_over_real: list[MockOverReal]
    losses: Losses

    def to_json(self) -> bytes:
        """The first run's fields are repeated at the top level."""
        more: dict[str, object] = {"runs": self.runs, "mock_over_real": self.mock_over_real}
        more |= {"warnings": self.losses.warnings, "skipped": dict(self.losses.skipped)}
        return msgspec.json.encode({"schema": 1} | msgspec.structs.asdict(self.runs[0]) | more)


def study(routings: Sequence[Routing], losses: Losses, ep: int | None, mocks: Collection[str] = ()) -> Study:
    """`mocks` lists the mock data whose names do not show that they are mock."""

    def is_mock(routing: Routing) -> bool:
        return routing.data in mocks or bool(_MOCK.search(routing.data))

    names = sorted({routing.data for routing in routings})
    if unknown := sorted(set(mocks) - set(names)):
        raise InputError(f"--mock {unknown[0]!r} names none of the data, which is {listed(names)}")
    routings = sorted(routings, key=is_mock)
    runs = [_run(routing, _ep(routing, ep), is_mock(routing)) for routing in routings]
    for routing, run in zip(routings, runs, strict=True):
        if run.tokens_per_expert < ENOUGH_TOKENS:
            losses.warn(
                routing.path,
                f"too few tokens for a meaningful Gini in {run.data}: with {run.tokens_per_expert:.3g} for each "
                f"expert, even routing would give about {run.chance_gini:.2f} by chance; record at least "
                f"{ENOUGH_TOKENS} for each",
            )
    return Study(runs, [routing.tokens.sum(0) for routing in routings], _mock_over_real(runs), losses)


def band(expert_gini: float) -> str:
    """
    >>> band(0.15), band(0.2), band(0.24)
    ('resilient', 'intermediate', 'concentrated')
    """
    expert_gini = round(expert_gini, 9)
    if expert_gini <= RESILIENT:
        return "resilient"
    return "concentrated" if expert_gini >= CONCENTRATED else "intermediate"


def _ep(routing: Routing, asked: int | None) -> int:
    experts = routing.tokens.shape[-1]
    possible = placement.divisors(experts)
    if asked is None:
        senders = len(routing.senders)
        usual = max(ep for ep in possible if ep <= _USUAL_EP)
        return routing.ep or (senders if senders in possible[1:] else usual)
    if asked not in possible:
        raise InputError(
            f"{routing.path}: its {counted(experts, 'expert')} cannot be divided by --ep {asked}; use one of "
            f"{', '.join(map(str, possible))}, or give --experts if the model has more than were used"
        )
    return asked


def _figures(tokens: Ints, ep: int) -> Floats:
    """A row for each field of `Figures`, and a column for each layer."""
    ranks = by_rank(tokens, ep)
    return np.array([gini(tokens), max_mean(tokens), gini(ranks), max_mean(ranks)])


def _named(figures: Floats) -> dict[str, float]:
    return dict(zip(Figures.__struct_fields__, figures.tolist(), strict=True))


def _chance_gini(tokens: Ints) -> float:
    means = tokens.mean(1)
    return float(np.minimum(1 / np.sqrt(math.pi * means[means > 0]), 1).mean())


def _run(routing: Routing, ep: int, mock: bool) -> Run:
    earlier, later = placement.halves(routing.tokens)
    tokens = earlier + later
    experts, figures = tokens.shape[1], _figures(tokens, ep)
    layers = [
        Layer(
            **_named(figures[:, row]),
            layer=name,
            tokens=int(tokens[row].sum()),
            hottest_expert=int(tokens[row].argmax()),
            busiest_rank=int(by_rank(tokens[row], ep).argmax()),
            unused_experts=int((tokens[row] == 0).sum()),
        )
        for row, name in enumerate(routing.layers)
    ]
    over_mean = tokens / tokens.mean(1, keepdims=True)
    cells = (divmod(cell, experts) for cell in np.argsort(-over_mean, None, "stable")[:_HOTTEST].tolist())
    sizes = {ep, *(size for size in placement.divisors(experts) if 1 < size <= _MOST_SCANNED)}
    scan = {size: placement.size(earlier, later, size) for size in sorted(sizes)}
    senders = routing.senders.tolist()
    return Run(
        **_named(over_layers(figures)),
        band=band(float(figures[0].mean())),
        model=routing.model,
        data=routing.data,
        mock=mock,
        experts=experts,
        ep=ep,
        steps=len(routing.steps),
        tokens=int(tokens.sum()),
        tokens_per_expert=float(tokens.mean()),
        chance_gini=_chance_gini(tokens),
        layers=layers,
        over_time=_over_time(routing, ep, float(tokens.mean())),
        hottest=[
            Hot(routing.layers[row], e, e * ep // experts, int(tokens[row, e]), float(over_mean[row, e]))
            for row, e in cells
            if over_mean[row, e] > 1
        ],
        scan=list(scan.values()),
        placement=scan[ep],
        dispatch=Dispatch(senders, by_rank(routing.sent, ep).tolist()) if senders else None,
    )


def _over_time(routing: Routing, ep: int, tokens_per_expert: float) -> list[Span]:
    """Steps are pooled until they have enough tokens, because a small sample inflates the Gini."""
    steps = routing.steps.tolist()
    count = min(max(int(tokens_per_expert / ENOUGH_TOKENS), _FEWEST_SPANS), _MOST_SPANS, len(steps))
    spans = []
    for begin, end in pairwise(len(steps) * index // count for index in range(count + 1)):
        tokens = routing.tokens[begin:end].sum(0)
        figures, chance = _named(over_layers(_figures(tokens, ep))), _chance_gini(tokens)
        spans.append(Span(**figures, first_step=steps[begin], last_step=steps[end - 1], chance_gini=chance))
    return spans


def _mock_over_real(runs: Sequence[Run]) -> list[MockOverReal]:
    found = []
    for mock in (run for run in runs if run.mock):
        if real := [run for run in runs if run.model == mock.model and not run.mock]:
            real_gini = sum(run.expert_gini for run in real) / len(real)
            ratio = mock.expert_gini / real_gini if real_gini else None
            names = [run.data for run in real]
            found.append(MockOverReal(mock.model, mock.data, names, mock.expert_gini, real_gini, ratio))
    return found
