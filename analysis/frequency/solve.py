"""Finds the law's numbers: each layer's by itself, and then what only whole inferences show.

Errors are relative. A few settings cannot fix every number, so each has a weak prior that decides where the
measurements do not.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from jitterscope.analysis.frequency.axes import CONTEXT, CPU, GPU, MEM
from jitterscope.analysis.frequency.law import (
    CORE,
    GPU_FIXED,
    HOST,
    HOST_FIXED,
    LOG_SHARPNESS,
    MEMORY,
    NUMBERS,
    OVERLAP,
    Law,
    alone,
    factors,
    parts,
)
from jitterscope.events.table import Floats
from jitterscope.processors.attribute.clock_law import queue

_ERROR = 0.01
"""What a setting's median may be off by. Beyond three times this, a setting loses weight."""
_MOST_SHARPNESS = 16
_TIMES = np.isin(np.arange(NUMBERS), (OVERLAP, LOG_SHARPNESS), invert=True)
_STEP = 1e-6
_WORTH_A_HOST = 1.5
"""The fall in cost that justifies two more numbers."""


def solve(
    settings: Floats, layers_ms: Floats, whole_ms: Floats, reference: Floats, near: Law | None = None
) -> Law:
    """`layers_ms` has latency, host and GPU time by layer and setting. `near` is a fit to start from."""
    levels = np.array([len(np.unique(column)) for column in settings.T])
    scale = factors(settings, reference)
    layers = np.array(
        [_layer(scale, times, levels, near.layers[i] if near else None) for i, times in enumerate(layers_ms)]
    )
    known = np.isfinite(whole_ms)
    if not known.any() or (len(layers) == 1 and np.isnan(layers_ms[..., 1:]).all()):
        return Law(reference, layers, 0.0)
    return Law(reference, *_together(layers, scale[:, known], whole_ms[known], levels[CPU] > 1))


def _layer(scale: Floats, times_ms: Floats, levels: np.ndarray, near: Floats | None) -> Floats:
    known = np.isfinite(times_ms)
    longest = np.nan_to_num(times_ms).max(1)
    if not longest.any():
        return np.zeros(NUMBERS)
    unit = longest[longest > 0].min()
    units, measured = np.where(_TIMES, unit, 1), times_ms.T[known.T] / unit

    def errors(trials: Floats) -> Floats:
        host, gpu, overlap = parts(trials, scale)
        predicted = np.stack([alone(host, gpu, overlap), host, gpu], axis=1)[:, known.T]
        found: Floats = (predicted - measured) / np.maximum(measured, 0.02)
        return found

    has_latency, has_host, has_gpu = (bool(column.any()) for column in known.T)

    def fitted(with_host: bool) -> tuple[Floats, float]:
        centre, width, upper = _prior(levels, with_host)
        starts = (
            [near / units] if near is not None else _starts(centre, with_host and not (has_host or has_gpu))
        )
        numbers, cost = _least(errors, starts, centre, width, upper)
        return numbers * units, cost

    if has_host or (has_latency and (has_gpu or levels[CPU] > 1)):
        return fitted(True)[0]
    # Nothing measured the host. It may yet set a floor, which is believed if it explains enough.
    plain, cost = fitted(False)
    if not has_latency or cost <= _WORTH_A_HOST:
        return plain
    floored, less = fitted(True)
    return floored if less + _WORTH_A_HOST < cost else plain


def _prior(levels: np.ndarray, with_host: bool) -> tuple[Floats, Floats, Floats]:
    """Each number's centre, width and upper bound, with times as shares of the layer's shortest. A number
    of no width stays at 0."""
    centre, width, upper = np.zeros(NUMBERS), np.zeros(NUMBERS), np.full(NUMBERS, np.inf)
    powers = np.array([1, 1, 0.2]) * (np.arange(3) < levels[CONTEXT])
    for terms, clock in ((HOST, CPU), (CORE, GPU), (MEMORY, MEM)):
        # A clock that never varied still sets a floor, but it must show in the measurements.
        width[terms] = powers * (3 if levels[clock] > 1 or clock == CPU else 0.7)
    width[[GPU_FIXED, HOST_FIXED]] = 1, levels[CPU] > 1
    centre[LOG_SHARPNESS], width[LOG_SHARPNESS], upper[LOG_SHARPNESS] = (
        np.log(2.5),
        2,
        np.log(_MOST_SHARPNESS),
    )
    centre[OVERLAP], width[OVERLAP], upper[OVERLAP] = 0.8, 1, 1
    if not with_host:
        width[HOST] = width[[HOST_FIXED, OVERLAP]] = 0
    return centre, width, upper


def _starts(centre: Floats, host_unknown: bool) -> list[Floats]:
    """The law has corners, so one start may end on the wrong side of one."""
    starts = []
    hosts = (0.1, 0.5, 0.9) if host_unknown else (0.5,)
    for host, (core, memory, sharpness) in itertools.product(hosts, ((0.7, 0.2, 1.5), (0.3, 0.7, 6))):
        start = np.where(_TIMES, 0.05, centre)
        start[[HOST.start, CORE.start, MEMORY.start, LOG_SHARPNESS]] = host, core, memory, np.log(sharpness)
        starts.append(start)
    return starts


def _together(layers: Floats, scale: Floats, whole_ms: Floats, cpu_varies: bool) -> tuple[Floats, float]:
    """Fits an overlap and a host time to add to every layer's, and the time outside the layers."""
    unit = float(whole_ms.min())
    unseen = not layers[:, HOST].any()

    def changed(more_overlap: float, host_fixed: float, host: float) -> Floats:
        new = layers.copy()
        new[:, OVERLAP] = np.clip(new[:, OVERLAP] + more_overlap - 1, 0, 1)
        new[:, [HOST_FIXED, HOST.start]] += np.array([host_fixed, host]) * unit / len(layers)
        return new

    def errors(trials: Floats) -> Floats:
        latency = [queue(*parts(changed(*trial[:3]), scale))[0] + trial[3] * unit for trial in trials]
        found: Floats = np.array(latency) / whole_ms - 1
        return found

    centre = np.array([1.8 if unseen else 1, 0, 0, 0])
    width = np.array([1, unseen and cpu_varies, unseen, 1], float)
    starts = [centre + np.array([0, 0.05, host, 0.02]) * width for host in (0.1, 0.9)[: 1 + unseen]]
    best = _least(errors, starts, centre, width, np.array([2, np.inf, np.inf, np.inf]))[0]
    return changed(*best[:3]), float(best[3] * unit)


def _least(
    errors: Callable[[Floats], Floats], starts: list[Floats], centre: Floats, width: Floats, upper: Floats
) -> tuple[Floats, float]:
    """The best numbers, and their cost. `errors` takes a row of numbers for each trial, for the derivatives."""
    free = width > 0

    def residuals(trials: Floats) -> Floats:
        whole = np.zeros((len(trials), len(free)))
        whole[:, free] = trials
        return np.hstack([errors(whole) / _ERROR, (trials - centre[free]) / width[free]])

    def derivatives(x: Floats) -> Floats:
        found = residuals(np.vstack([x, x + _STEP * np.eye(len(x))]))
        slopes: Floats = (found[1:] - found[0]).T / _STEP
        return slopes

    fits = [
        least_squares(
            lambda x: residuals(x[None])[0],
            np.clip(start[free], 1e-4, upper[free] - 1e-4),
            derivatives,
            bounds=(0, upper[free]),
            loss="soft_l1",
            f_scale=3,
            ftol=1e-4,
            max_nfev=80,
        )
        for start in starts
    ]
    best, numbers = min(fits, key=lambda fit: fit.cost), np.zeros(len(free))
    numbers[free] = best.x
    return numbers, float(best.cost)
