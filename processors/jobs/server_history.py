"""What a server's replica has cost, for people to look at."""

import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.align.round import Round, on_clock
from jitterscope.processors.baseline.server import Pricing
from jitterscope.processors.costs import CellField
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField
from jitterscope.processors.views import CostPoint, SizeView

_RECENT, _MOST_POINTS, _OCTAVES = 8, 120, 24
_ITERATIONS, _TOKENS, _TIME, _JUDGED, _USUAL = range(5)
"""The sums of some iterations. The last two are the actual and the usual time of those that were priced."""


class ServerHistory(Stored):
    totals: Floats
    """The sums, by phase and by octave of size."""
    recent: list[tuple[Floats, Floats, float]] = []
    """For each of the last windows: the sums by phase, each source's busy time, and the window's length."""
    points: list[tuple[int, Floats, float]] = []
    """The end, the sums and the length of each `stride` windows."""
    stride: int = 1
    windows: int = 0
    sized: bool = True

    @classmethod
    def empty(cls) -> "ServerHistory":
        return cls(np.zeros((2 * _OCTAVES, 5)))

    def add(self, round: Round, pricing: Pricing) -> None:
        """It goes by the source that lost the most, as the rest wait for that one."""
        row = int(
            np.argmax(np.fmax(pricing.scored.ranks, -1)) if pricing.scored else np.argmax(round.start_ns != 0)
        )
        if (costs := round.costs[row]) is None:
            return
        cells, priced, self.sized = costs.cells, pricing.priced[row], costs.sizer is not None
        count, size = cells[:, CellField.COUNT], cells[:, CellField.SIZE] * self.sized
        sums = np.zeros((len(cells), 5))
        sums[:, _ITERATIONS], sums[:, _TOKENS] = count, count * size
        sums[:, _TIME] = count * (costs.name_ns.sum(1) + cells[:, CellField.GAPS] + cells[:, CellField.LEAD])
        if priced and pricing.scored:
            usual_ns, own_ns, transfer_ns = priced.by_cell
            sums[:, _JUDGED], sums[:, _USUAL] = usual_ns + own_ns + transfer_ns, usual_ns
        decode = costs.keys & 1
        octave = np.minimum(np.ceil(np.log2(np.maximum(size, 1))), _OCTAVES - 1).astype(int)
        np.add.at(self.totals, decode * _OCTAVES + octave, sums)
        by_phase, span_ns = np.array([1 - decode, decode]) @ sums, float(round.figures[row, StepField.PERIOD])
        self.recent = [*self.recent[1 - _RECENT :], (by_phase, round.figures[:, StepField.TIME], span_ns)]
        _, earlier, earlier_ns = self.points.pop() if self.windows % self.stride else (0, 0, 0)
        self.points.append((on_clock(round.end_ns), earlier + by_phase.sum(0), earlier_ns + span_ns))
        self.windows += 1
        if len(self.points) == _MOST_POINTS and self.windows % self.stride == 0:
            pairs = zip(self.points[::2], self.points[1::2], strict=True)
            self.points, self.stride = [(b[0], a[1] + b[1], a[2] + b[2]) for a, b in pairs], 2 * self.stride

    @property
    def iterations(self) -> int:
        return int(self.totals[..., _ITERATIONS].sum())

    def ratios(self) -> list[float | None]:
        """Recent cost over usual: of all iterations, of those with prompts, and of decodes."""
        sums = sum((each for each, _, _ in self.recent), np.zeros((2, 5)))
        return [_ratio(each) for each in (sums.sum(0), *sums)]

    def tokens_per_s(self, quiet_ns: int) -> float | None:
        tokens = sum(sums[:, _TOKENS].sum() for sums, _, _ in self.recent)
        return round(float(tokens) * 10**9 / self._span_ns(quiet_ns), 1) if self.sized else None

    def busy(self, sources: int, quiet_ns: int) -> Floats:
        times_ns = sum(
            (np.nan_to_num(ns) for _, ns, _ in self.recent if len(ns) == sources), np.zeros(sources)
        )
        return np.minimum(times_ns / self._span_ns(quiet_ns), 1)

    def sizes(self) -> list[SizeView]:
        return [
            SizeView(
                "decode" if phase else "prefill",
                2**octave * self.sized,
                round(sums[_ITERATIONS]),
                round(sums[_TIME]),
                _ratio(sums),
            )
            for row, sums in enumerate(self.totals)
            if sums[_ITERATIONS]
            for phase, octave in [divmod(row, _OCTAVES)]
        ]

    def cost_points(self) -> list[CostPoint]:
        return [
            CostPoint(end_ns, _ratio(sums), round(float(sums[_TOKENS]) * 10**9 / max(span_ns, 1), 1))
            for end_ns, sums, span_ns in self.points
        ]

    def _span_ns(self, quiet_ns: int) -> float:
        return max(sum(span_ns for _, _, span_ns in self.recent) + quiet_ns, 1)


def _ratio(sums: Floats) -> float | None:
    return round(float(sums[_JUDGED] / sums[_USUAL]), 4) if sums[_USUAL] > 0 else None
