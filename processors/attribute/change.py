"""What a cause is shown, and what it answers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jitterscope.events.source import Source
from jitterscope.events.table import Floats, Ints
from jitterscope.processors.attribute.links import SlowLinks
from jitterscope.processors.baseline.profile import DerivedField, Typical
from jitterscope.processors.finding import Evidence
from jitterscope.processors.measure.shapes import COMM_FLAG, NAME_SHIFT
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

_MOST_STOOD_FOR = 30


class Circumstances(NamedTuple):
    """What is known beside the two typical steps."""

    texts: Mapping[int, str] = {}
    operators: Mapping[int, int] = {}
    sources: int = 1
    all_seen: bool = True
    """Whether every rank of the run reports, as far as is known."""
    singled_out: int = 0
    """If the steps are those of ranks that fell behind the rest, how many they are."""
    spread_counts: bool = False
    """Waits for whichever rank was last in a round belong to this change."""
    intermittent: bool = False
    clock_share: float = 1.0
    gap_before: int | None = None
    """The name id of what follows the longest gap."""
    gap_range: int | None = None
    """The name id of the host range over it."""
    serves: bool = False
    links: SlowLinks | None = None
    """How each source's transfers have changed, where both steps are of the same sources."""


Setting = Circumstances
"""Its name in 0.1.0, where it was `Change.setting`."""


class Change:
    """Two typical steps, and the growth between them that no cause has claimed yet.

    A cause's share is a counterfactual: how much shorter the step would be with that node of the graph back
    at its baseline. Causes are asked in the graph's order, and each takes its share out of what is left.
    """

    def __init__(self, before: Typical, after: Typical, circumstances: Circumstances) -> None:
        self.before, self.after = before, after
        self.circumstances = self.setting = circumstances
        shape, old, new = np.intersect1d(before.shape, after.shape, assume_unique=True, return_indices=True)
        computes = shape & COMM_FLAG == 0
        shape, old, new = shape[computes], old[computes], new[computes]
        # Kernels on several streams overlap, and then their durations add up to more than they cost.
        overlap = min(
            after[StepField.COMPUTE] / max(after.shape_ns[after.shape & COMM_FLAG == 0].sum(), 1), 1
        )
        self.name: Ints = shape >> NAME_SHIFT
        weight = overlap * _stands_for(after, new, self.name, before.shape_count[old])
        self.usual_ns: Floats = (
            weight * after.shape_count[new] * before.shape_ns[old] / before.shape_count[old]
        )
        """For each shape in both steps, what its kernels would now take at their old speed."""
        self.slower_ns: Floats = weight * after.shape_ns[new] - self.usual_ns
        self.more_work_ns = self.growth(StepField.COMPUTE) - float(self.slower_ns.sum())
        self.wait_ns = max(self.growth(StepField.WAIT), 0)
        self.queued_gaps_ns = max(self.growth(StepField.QUEUED_GAPS), 0)
        queued_long_ns = min(max(self.growth(StepField.QUEUED_LONG_GAPS), 0), self.queued_gaps_ns)
        self.short_gaps_ns = self.growth(StepField.SHORT_GAPS) - (self.queued_gaps_ns - queued_long_ns)
        self.long_gaps_ns = (
            self.growth(StepField.LONG_GAPS)
            - queued_long_ns
            + self.take_wait(self.lead(DerivedField.STALL_LEAD))
        )

    def growth(self, figure: StepField | DerivedField) -> float:
        """0 if it is unknown in either step."""
        growth = float(self.after[figure] - self.before[figure])
        return growth if math.isfinite(growth) else 0.0

    def lead(self, figure: DerivedField) -> float:
        return self.growth(figure) if self.circumstances.spread_counts else 0.0

    def take_wait(self, most_ns: float) -> float:
        taken = min(max(most_ns, 0), self.wait_ns)
        self.wait_ns -= taken
        return taken

    def take_slower(self, most_ns: Floats | float = np.inf) -> float:
        """Claims up to so much of each shape's slowdown."""
        taken = np.minimum(self.slower_ns, most_ns)
        self.slower_ns = self.slower_ns - taken
        return float(taken.sum())

    def take_long_gaps(self, most_ns: float = np.inf) -> float:
        taken = max(min(self.long_gaps_ns, most_ns), 0)
        self.long_gaps_ns -= taken
        return taken

    def by_name(self) -> tuple[Ints, Floats, Floats]:
        """Each name with its usual time and its unclaimed slowdown."""
        names, place = np.unique(self.name, return_inverse=True)
        usual_ns, slower_ns = (np.bincount(place, ns).astype(float) for ns in (self.usual_ns, self.slower_ns))
        timed = usual_ns > 0
        return names[timed], usual_ns[timed], slower_ns[timed]

    def text(self, name: int | None) -> str | None:
        return None if name is None else self.circumstances.texts.get(name)

    def both(self, key: str, figure: StepField | DerivedField) -> Evidence:
        """Evidence of a figure before and after, where it is known."""
        pairs = {f"{key}_before": self.before[figure], key: self.after[figure]}
        return {name: round(value) for name, value in pairs.items() if np.isfinite(value)}

    @property
    def a_step(self) -> str:
        return "an iteration" if self.circumstances.serves else "a step"

    @property
    def whose(self) -> str:
        return ("the", "its", "each one's")[min(self.circumstances.singled_out, 2)]


def _stands_for(after: Typical, known: Ints, name: Ints, usual_count: Floats) -> Floats:
    """Where a name's shapes vary from step to step anyway, those that have a baseline speak for the rest."""
    names, place = np.unique(name, return_inverse=True)
    whole = after.by_name()
    known_ns = np.bincount(place, after.shape_ns[known]).astype(float)
    factor = np.array([whole[each] for each in names.tolist()]) / np.maximum(known_ns, 1)
    varying = np.bincount(place, usual_count >= THRESHOLDS.most) == 0
    stands_for: Floats = np.where(varying, np.minimum(factor, _MOST_STOOD_FOR), 1)[place]
    return stands_for


class Claim(NamedTuple):
    ns: float
    """Of a step."""
    because: str
    """Ends the finding's sentence."""
    evidence: Evidence
    kernel: int | None = None
    at: Sequence[Source] = ()
    """Where the fault is, if the whole job shows it and it can be placed."""
    advice: str = ""
    """In the place of the cause's."""


@dataclass(frozen=True)
class Cause:
    """Each module of `causes` has one, named CAUSE."""

    name: str
    order: int
    """Causes with a lower one are asked first."""
    claim: Callable[[Change], Claim | None]
    advice: str
    untested: Callable[[Change], str | None] = lambda _: None
    """Why the records cannot show this cause, if they cannot."""
    needs_steps: bool = True
    """False if kernels' durations alone show it, so that it can be named in a job that has no steps."""
    in_servers: bool = True
    server_advice: str = ""
    """Where it differs."""
