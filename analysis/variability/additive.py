"""A sum of one curve per input. It needs only numpy, and is exact for straight lines, which trees are not."""

from dataclasses import dataclass

import numpy as np

from jitterscope.events.table import Floats

_MOST_SPANS, _ROWS_PER_KNOT = 12, 20
_PENALTIES = (0.03, 0.3, 3, 30, 300, 1e6)
_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Additive:
    intercept: float
    knots: list[Floats]
    heights: list[Floats]

    @classmethod
    def fit(cls, x: Floats, y: Floats) -> "Additive":
        """Piecewise linear curves, penalised toward straight lines as generalised cross-validation chooses.

        >>> x = np.arange(100.0)[:, None]
        >>> Additive.fit(x, 3 * x[:, 0] + 1).predict(np.array([[10.5]])).round(3).tolist()
        [32.5]
        """
        intercept, rows = float(y.mean()), len(y)
        spans = int(np.clip(rows // (_ROWS_PER_KNOT * max(x.shape[1], 1)), 2, _MOST_SPANS))
        knots, y = [_knots(column, spans) for column in x.T], y - intercept
        ends = np.cumsum([0, *map(len, knots)])
        gram, moment, curvature = np.zeros((ends[-1],) * 2), np.zeros(ends[-1]), np.zeros((ends[-1],) * 2)
        for begin in range(0, rows, _BLOCK_ROWS):
            basis = _basis(x[begin : begin + _BLOCK_ROWS], knots, ends)
            gram += basis.T @ basis
            moment += basis.T @ y[begin : begin + _BLOCK_ROWS]
        for own, begin, end in zip(knots, ends, ends[1:], strict=False):
            line = np.linalg.qr(np.column_stack([np.ones(len(own)), own - own.mean()]))[0]
            curvature[begin:end, begin:end] = np.eye(len(own)) - line @ line.T
        fits = []
        for penalty in _PENALTIES:
            inverse = np.linalg.inv(gram + penalty * curvature + 1e-5 * np.eye(len(gram)))
            heights = inverse @ moment
            error = max(y @ y - 2 * heights @ moment + heights @ gram @ heights, 0)
            fits.append((error / max(rows - 1.4 * np.sum(inverse * gram), 1e-3) ** 2, heights))
        return cls(intercept, knots, np.split(min(fits, key=lambda fit: fit[0])[1], ends[1:-1]))

    def predict(self, x: Floats) -> Floats:
        """The curves are constant outside the range that they were fitted to."""
        y = np.full(len(x), self.intercept)
        for column, knots, heights in zip(x.T, self.knots, self.heights, strict=False):
            y += np.interp(column, knots, heights)
        return y


def _knots(column: Floats, spans: int) -> Floats:
    """At even quantiles, and closer in the tails, where the few bad runs are."""
    tails = [share for share in (0.02, 0.004) if share * len(column) >= _ROWS_PER_KNOT]
    shares = [*np.linspace(0, 1, spans + 1), *tails, *(1 - share for share in tails)]
    return np.unique(np.sort(column)[np.rint(np.array(shares) * (len(column) - 1)).astype(int)])


def _basis(x: Floats, knots: list[Floats], ends: np.ndarray) -> Floats:
    basis, rows = np.zeros((len(x), ends[-1])), np.arange(len(x))
    for column, own, begin in zip(x.T, knots, ends, strict=False):
        place = np.interp(column, own, np.arange(len(own)))
        left = place.astype(int)
        basis[rows, begin + np.minimum(left + 1, len(own) - 1)] = place - left
        basis[rows, begin + left] = 1 - (place - left)
    return basis
