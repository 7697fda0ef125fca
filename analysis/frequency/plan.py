"""Which settings to measure, and which to run at."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

from jitterscope.analysis.frequency.axes import CONTEXT, SAME, Levels, Setting, named, phrase, row
from jitterscope.analysis.frequency.model import TAIL_SHARES, Model
from jitterscope.analysis.frequency.predict import Prediction, Predictor
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats, Mask

MAX_CHOICES = 100_000


def worth_measuring(levels: Levels) -> list[dict[str, float]]:
    """Every corner, and nine settings that pair the low, middle and high levels of every two axes.

    >>> [setting["gpu_mhz"] for setting in worth_measuring({"gpu_mhz": range(300, 1101, 100)})]
    [300, 400, 600, 800, 1100]
    """
    values = {axis: sorted(set(each)) for axis, each in levels.items()}
    varying = [axis for axis in values if len(values[axis]) > 1]
    places = [[place / 4] for place in range(5)]
    if len(varying) != 1:
        nine = ((a, b, (a + b) % 3, (a + 2 * b) % 3) for a, b in itertools.product(range(3), repeat=2))
        corners = itertools.product((0, 2), repeat=len(varying))
        places = [[place / 2 for place in each] for each in (*corners, *nine)]
    found = {
        tuple(_at(values[axis], dict(zip(varying, each, strict=False)).get(axis, 0)) for axis in values)
        for each in places
    }
    return [dict(zip(values, setting, strict=True)) for setting in sorted(found)]


def _at(values: Sequence[float], place: float) -> float:
    """Time is inverse to the clock, so the levels are chosen on a log scale."""
    logs = np.log1p(values)
    inner = int(np.argmin(abs(logs - logs[0] - place * np.ptp(logs))))
    return values[min(max(inner, 1), len(values) - 2) if 0 < place < 1 and len(values) > 2 else inner]


@dataclass(frozen=True)
class Choices:
    """Settings to choose among, with the predicted latency and power of each."""

    settings: Floats
    prediction: Prediction
    measured: Mask
    margin: Floats
    """The latency that only the miss budget's share of inferences exceeds, divided by the prediction."""
    power_w: Floats
    """NaN if it was never measured."""
    cost: Floats
    """The power, or else the sum of the clocks as shares of their highest."""

    @staticmethod
    def of(predictor: Predictor, candidates: Sequence[Setting], budget: float) -> "Choices":
        model, settings = predictor.model, np.array([row(each) for each in candidates])
        points = model.settings()
        filled = np.where(np.isnan(settings), points.max(0), settings)
        share = next(index for index, share in enumerate(TAIL_SHARES) if share <= budget * (1 + 1e-9))
        margins = np.array([point.tail[share] for point in model.points])
        measured_at = _measured_indices(filled, points)
        # A few hundred samples estimate a tail poorly, so no setting gets less than the median margin.
        margin = np.where(
            measured_at >= 0, np.maximum(margins[measured_at], np.median(margins)), np.quantile(margins, 0.9)
        )
        found = predictor.at(filled)
        # Where the measured latency is above the prediction, use the measured one.
        medians_ms = model.latencies_ms()
        margin *= np.where(measured_at >= 0, np.maximum(medians_ms[measured_at] / found.latency_ms, 1), 1)
        power_w = _power_w(model, filled, measured_at)
        clocks = np.nansum(filled[:, :CONTEXT] / points.max(0)[:CONTEXT], axis=1)
        cost = np.nan_to_num(power_w) + clocks * (1e-6 if np.isfinite(power_w).all() else 1)
        return Choices(settings, found, measured_at >= 0, margin, power_w, cost)

    @property
    def needs_ms(self) -> Floats:
        """The shortest deadline that each setting meets within the miss budget."""
        return np.where(self.measured, self.prediction.latency_ms, self.prediction.high_ms) * self.margin

    def cheapest(self, deadline_ms: float) -> int:
        """Raises InputError if no setting meets the deadline."""
        needs_ms = self.needs_ms
        if not (needs_ms <= deadline_ms).any():
            fastest = int(needs_ms.argmin())
            raise InputError(
                f"no setting holds a deadline of {deadline_ms:g} ms: the fastest "
                f"({phrase(named(self.settings[fastest]))}) needs {needs_ms[fastest]:.4g} ms within the miss "
                "budget; allow a longer deadline, or more misses"
            )
        return int(np.where(needs_ms <= deadline_ms, self.cost, np.inf).argmin())


def thin_tail(model: Model, budget: float) -> list[str]:
    """A warning if the samples are too few to show the tail that the budget asks about."""
    samples = int(np.median([point.samples for point in model.points]))
    text = (
        f"a miss budget of {budget * 100:g}% takes {np.ceil(1 / budget):,.0f} samples a setting to measure, "
        f"and the model has {samples:,}, so its margin may be too small"
    )
    return [text] if samples * budget < 1 else []


def _measured_indices(settings: Floats, points: Floats) -> np.ndarray:
    """Each setting's index among the measured ones, or -1."""
    known = np.isfinite(points[0])
    distance, place = KDTree(np.log1p(points[:, known])).query(np.log1p(settings[:, known]), p=np.inf)
    return np.where(distance <= SAME, place, -1)


def _power_w(model: Model, settings: Floats, measured_at: np.ndarray) -> Floats:
    """The measured power, or else a fit: a constant, plus a linear and a cubic term for each clock. The
    cubic term is there because the voltage rises with the clock."""
    points, watts = model.settings(), np.array([point.power_w or np.nan for point in model.points])
    known = np.isfinite(watts)
    if known.sum() < len(model.varying()) + 2:
        return np.full(len(settings), np.nan)

    def terms(rows: Floats) -> Floats:
        shares = (rows / np.maximum(points.max(0), 1e-9))[:, points.max(0) > points.min(0)]
        return np.column_stack([np.ones(len(rows)), shares, shares**3])

    weights = nnls(terms(points[known]) / watts[known, None], np.ones(known.sum()))[0]
    found: Floats = np.where(
        (measured_at >= 0) & known[measured_at], watts[measured_at], terms(settings) @ weights
    )
    return found
