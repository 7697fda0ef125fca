"""A model's latency at any setting, with its uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull
from scipy.special import stdtrit

from jitterscope.analysis.frequency.axes import SAME
from jitterscope.analysis.frequency.law import alone, factors, parts
from jitterscope.analysis.frequency.misfit import Misfit
from jitterscope.analysis.frequency.model import Model
from jitterscope.events.table import Floats, Mask

_LEAST_ERROR = 0.015
"""The least error to assume, because a few settings can agree with the law by chance."""
_LEAST_BETWEEN_ENDS = 0.025
"""The same for an axis of two measured values, whose middle cross-validation cannot test."""
_UNCERTAINTY_PER_DOUBLING = 0.25
"""The uncertainty that each doubling past the measured range adds, in doublings."""
_EXTRAPOLATED_FROM = 0.02


@dataclass(frozen=True)
class Prediction:
    latency_ms: Floats
    """The median."""
    uncertainty: Floats
    """Half the width of its 95% interval, as a logarithm."""
    extrapolated: Mask
    parts_ms: Floats
    """The host's time, the GPU's, and the GPU's waits for the host."""

    @property
    def low_ms(self) -> Floats:
        return self.latency_ms * np.exp(-self.uncertainty)

    @property
    def high_ms(self) -> Floats:
        return self.latency_ms * np.exp(self.uncertainty)


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model, self._law, measured = model, model.law(), model.settings()
        self._misfit = Misfit(measured, np.log(model.latencies_ms() / self._law.times_ms(measured)[:, 0]))
        least = _LEAST_BETWEEN_ENDS if 2 in map(len, model.levels().values()) else _LEAST_ERROR
        self._spread = stdtrit(len(measured) - 1, 0.975) * max(model.cross_validated_error.rms, least)
        self._varies = measured.max(0) > measured.min(0)
        self._hull = _hull(np.log1p(measured[:, self._varies]))

    def at(self, settings: Floats) -> Prediction:
        """An axis that is NaN is taken at the highest value measured."""
        settings = self._complete(settings)
        times_ms = self._law.times_ms(settings)
        shift, unknown = self._misfit.at(settings)
        logs = np.log1p(settings)
        beyond = np.zeros(len(settings))
        for face in self._hull:
            beyond = np.maximum(beyond, logs[:, self._varies] @ face[:-1] + face[-1])
        # An axis measured at one value has an unknown effect, so any change along it is all uncertainty.
        moved = np.nan_to_num(abs(logs - np.log1p(self._law.reference)))[:, ~self._varies]
        unmeasured = (moved * (moved > SAME)).sum(1)
        uncertainty = np.hypot(self._spread * unknown, _UNCERTAINTY_PER_DOUBLING * beyond) + unmeasured
        return Prediction(
            times_ms[:, 0] * np.exp(shift),
            np.minimum(uncertainty, 20),
            beyond + unmeasured > _EXTRAPOLATED_FROM,
            times_ms[:, 1:],
        )

    def of_layers(self, settings: Floats, layer: np.ndarray) -> Prediction:
        """The latency of each row's layer if it ran by itself; a layer of -1 is the whole inference."""
        whole, settings = self.at(settings), self._complete(settings)
        times_ms = np.column_stack([whole.latency_ms, whole.parts_ms])
        for index in np.unique(layer[layer >= 0]):
            own = layer == index
            host, gpu, overlap = parts(self._law.layers[[index]], factors(settings[own], self._law.reference))
            latency = alone(host, gpu, overlap)
            times_ms[own] = np.vstack([latency, host, gpu, latency - gpu]).T
        return Prediction(times_ms[:, 0], whole.uncertainty, whole.extrapolated, times_ms[:, 1:])

    def _complete(self, settings: Floats) -> Floats:
        return np.where(np.isnan(settings), self._law.reference, settings)


def _hull(points: Floats) -> Floats:
    """The convex hull, as rows of an outward normal and an offset."""
    axes = np.eye(points.shape[1])
    box = np.column_stack([np.vstack([axes, -axes]), np.r_[-points.max(0), points.min(0)]])
    if len(axes) == 1:
        return box
    # Qhull's joggle lets the points lie on a line or a plane, as they do when clocks move together.
    faces = ConvexHull(points, qhull_options="QJ").equations.round(5)
    return np.unique(np.vstack([box, faces]), axis=0)
