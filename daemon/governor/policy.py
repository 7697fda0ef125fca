"""Chooses the setting for the next inference from the latencies so far. It touches nothing."""

import statistics
from collections import deque
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from jitterscope.analysis.frequency.axes import CONTEXT, Setting, row
from jitterscope.analysis.frequency.plan import Choices
from jitterscope.analysis.frequency.predict import Predictor

_WEIGHT = 0.05
"""Of the newest sample in the moving mean."""
_DWELL = 20
"""Samples at a setting before a cheaper one is tried: a change takes milliseconds."""
_CAUTION = 0.02
"""What each miss adds to the margin."""
_MOST_CAUTION = 2.0
_SPENT = 0.5
"""The share of the budget that misses may take in the long run. The rest is for surprises."""
_HYSTERESIS = 0.005
_MOST_DOUBT = 0.05


class Governor:
    """Takes the cheapest setting whose corrected latency, with its tail, fits the deadline; if none, the fastest.

    Two loops correct the model. A moving mean of measured over predicted follows the level. Each miss widens
    the margin and each hit narrows it a little, which holds the rate of misses under the budget whatever the
    model and its tails got wrong, as long as some setting can.
    """

    def __init__(
        self, predictor: Predictor, candidates: list[dict[str, float]], deadline_ms: float, budget: float
    ):
        self._candidates, self.deadline_ms, self._budget = candidates, deadline_ms, budget
        self._choices: Callable[[float], Choices] = lru_cache(64)(
            lambda context: Choices.of(
                predictor, [each | {"context": context} for each in candidates], budget
            )
        )
        self._expected_ms: Callable[[tuple[float, ...]], float] = lru_cache(256)(
            lambda at: float(predictor.at(np.where(np.array([at]) < 0, np.nan, at)).latency_ms[0])
        )
        self._context = predictor.model.levels().get("context", [0.0])[-1]
        self._has_context = "context" in predictor.model.levels()
        self._ratios: deque[float] = deque(maxlen=2)
        self._level, self._caution, self._stayed = 1.0, 0.0, 0
        self._place = int(self._choices(self._context).prediction.latency_ms.argmin())
        self.feasible = True
        self._choose()

    @property
    def setting(self) -> dict[str, float]:
        return self._candidates[self._place]

    @property
    def correction(self) -> float:
        """Measured over predicted."""
        return self._level

    @property
    def predicted_ms(self) -> float:
        return float(self._choices(self._context).prediction.latency_ms[self._place]) * self._level

    def observe(self, latency_ms: float, at: Setting) -> None:
        """Takes an inference that ran at the clocks `at`, which need not be those that were chosen."""
        context = at.get("context", self._context) if self._has_context else self._context
        values = row(at)
        values[CONTEXT] = context
        ratio = latency_ms / self._expected_ms(tuple(np.nan_to_num(values, nan=-1)))
        if context != self._context:
            # Contexts share their choices in steps of 2%, rounded up, or a growing one would cost a table a token.
            self._context = float(np.ceil(1.02 ** np.ceil(np.log(max(context, 1)) / np.log(1.02))))
        missed = ratio * self._choices(self._context).prediction.latency_ms[self._place] > self.deadline_ms
        if not missed:
            self._caution = max(self._caution - _CAUTION * _SPENT * self._budget, 0)
        elif self.feasible:
            self._caution = min(self._caution + _CAUTION, _MOST_CAUTION)
        self._ratios.append(ratio)
        self._follow()
        self._stayed += 1
        self._choose()

    def _follow(self) -> None:
        """One slow inference is an outlier. Two in a row are the new level."""
        margin = self._choices(self._context).margin[self._place]
        if len(self._ratios) == 2 and min(self._ratios) > self._level * margin:
            self._level = min(self._ratios)
        else:
            self._level += _WEIGHT * (statistics.median([*self._ratios, self._level]) - self._level)

    def _choose(self) -> None:
        choices = self._choices(self._context)
        expected_ms = choices.prediction.latency_ms
        doubt = (
            np.where(choices.measured, 0, np.minimum(choices.prediction.uncertainty / 2, _MOST_DOUBT))
            + _HYSTERESIS
        )
        doubt[self._place] *= self._stayed == 0
        fits = expected_ms * choices.margin * self._level * np.exp(self._caution + doubt) <= self.deadline_ms
        self.feasible = bool(fits.any())
        if fits[self._place] and self._stayed < _DWELL:
            return
        place = int(np.where(fits, choices.cost, np.inf).argmin() if self.feasible else expected_ms.argmin())
        if place != self._place:
            self._place, self._stayed = place, 0
