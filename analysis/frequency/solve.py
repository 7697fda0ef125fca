"""Fits the law's parameters: first each layer's alone, then those that only whole inferences show.

Errors are relative. A few settings cannot determine every parameter, so each has a weak prior, which
sets its value where the measurements do not.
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
    OVERLAP,
    PARAMETERS,
    Law,
    alone,
    factors,
    parts,
)
from jitterscope.events.table import Floats
from jitterscope.processors.attribute.clock_law import queue

_ERROR = 0.01
"""The expected relative error of a setting's median. Past three times this, a setting loses weight."""
_MOST_SHARPNESS = 16
_TIMES = np.isin(np.arange(PARAMETERS), (OVERLAP, LOG_SHARPNESS), invert=True)
_STEP = 1e-6
_HOST_PENALTY = 1.5
"""The fall in cost that justifies the two extra parameters of a host time."""


def solve(
    settings: Floats, layers_ms: Floats, whole_ms: Floats, reference: Floats, near: Law | None = None
) -> Law:
    """`layers_ms` has latency, host and GPU time by layer and setting. `near` is a fit to start from."""
    levels = np.array([len(np.unique(column)) for column in settings.T])
    scale = factors(settings, reference)
    starts = near.layers if near else [None] * len(layers_ms)
    layers = np.array([_fit_layer(scale, ms, levels, at) for ms, at in zip(layers_ms, starts, strict=True)])
    known = np.isfinite(whole_ms)
    if not known.any() or (len(layers) == 1 and np.isnan(layers_ms[..., 1:]).all()):
        return Law(reference, layers, 0.0)
    return Law(reference, *_fit_whole(layers, scale[:, known], whole_ms[known], levels[CPU] > 1))


def _fit_layer(scale: Floats, times_ms: Floats, levels: np.ndarray, near: Floats | None) -> Floats:
    known = np.isfinite(times_ms)
    longest = np.nan_to_num(times_ms).max(1)
    if not longest.any():
        return np.zeros(PARAMETERS)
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
        host_unknown = with_host and not (has_host or has_gpu)
        starts = _starts(centre, host_unknown) if near is None else [near / units]
        parameters, cost = _minimise(errors, starts, centre, width, upper)
        return parameters * units, cost

    if has_host or (has_latency and (has_gpu or levels[CPU] > 1)):
        return fitted(True)[0]
    # The host was not measured but may still bound the latency. Keep that fit only if clearly better.
    plain, cost = fitted(False)
    if not has_latency or cost <= _HOST_PENALTY:
        return plain
    with_host_fit, cost_with_host = fitted(True)
    return with_host_fit if cost_with_host + _HOST_PENALTY < cost else plain


def _prior(levels: np.ndarray, with_host: bool) -> tuple[Floats, Floats, Floats]:
    """Each parameter's centre, width and upper bound, with times as shares of the layer's shortest. A
    parameter of zero width is fixed at 0."""
    centre, width, upper = np.zeros(PARAMETERS), np.zeros(PARAMETERS), np.full(PARAMETERS, np.inf)
    powers = np.array([1, 1, 0.2]) * (np.arange(3) < levels[CONTEXT])
    for terms, clock in ((HOST, CPU), (CORE, GPU), (MEMORY, MEM)):
        # A constant clock still adds time, but its narrower prior demands more evidence.
        width[terms] = powers * (3 if levels[clock] > 1 or clock == CPU else 0.7)
    width[[GPU_FIXED, HOST_FIXED]] = 1, levels[CPU] > 1
    centre[LOG_SHARPNESS], width[LOG_SHARPNESS] = np.log(2.5), 2
    upper[LOG_SHARPNESS] = np.log(_MOST_SHARPNESS)
    centre[OVERLAP], width[OVERLAP], upper[OVERLAP] = 0.8, 1, 1
    if not with_host:
        width[HOST] = width[[HOST_FIXED, OVERLAP]] = 0
    return centre, width, upper


def _starts(centre: Floats, host_unknown: bool) -> list[Floats]:
    """Several starting points, because the law is not smooth and a fit can end in a local minimum."""
    starts = []
    hosts = (0.1, 0.5, 0.9) if host_unknown else (0.5,)
    for host, (core, memory, sharpness) in itertools.product(hosts, ((0.7, 0.2, 1.5), (0.3, 0.7, 6))):
        start = np.where(_TIMES, 0.05, centre)
        start[[HOST.start, CORE.start, MEMORY.start, LOG_SHARPNESS]] = host, core, memory, np.log(sharpness)
        starts.append(start)
    return starts


def _fit_whole(layers: Floats, scale: Floats, whole_ms: Floats, cpu_varies: bool) -> tuple[Floats, float]:
    """Fits an overlap and a host time to add to every layer's, and the time outside the layers."""
    unit = float(whole_ms.min())
    host_unmeasured = not layers[:, HOST].any()

    def changed(more_overlap: float, host_fixed: float, host: float) -> Floats:
        new = layers.copy()
        new[:, OVERLAP] = np.clip(new[:, OVERLAP] + more_overlap - 1, 0, 1)
        new[:, [HOST_FIXED, HOST.start]] += np.array([host_fixed, host]) * unit / len(layers)
        return new

    def errors(trials: Floats) -> Floats:
        latency = [queue(*parts(changed(*trial[:3]), scale))[0] + trial[3] * unit for trial in trials]
        found: Floats = np.array(latency) / whole_ms - 1
        return found

    centre = np.array([1.8 if host_unmeasured else 1, 0, 0, 0])
    width = np.array([1, host_unmeasured and cpu_varies, host_unmeasured, 1], float)
    starts = [centre + np.array([0, 0.05, host, 0.02]) * width for host in (0.1, 0.9)[: 1 + host_unmeasured]]
    best = _minimise(errors, starts, centre, width, np.array([2, np.inf, np.inf, np.inf]))[0]
    return changed(*best[:3]), float(best[3] * unit)


def _minimise(
    errors: Callable[[Floats], Floats], starts: list[Floats], centre: Floats, width: Floats, upper: Floats
) -> tuple[Floats, float]:
    """The best parameters, and their cost. `errors` takes a row for each trial, to batch the derivatives."""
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
    best, parameters = min(fits, key=lambda fit: fit.cost), np.zeros(len(free))
    parameters[free] = best.x
    return parameters, float(best.cost)
