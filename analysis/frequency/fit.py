"""From measurements to a model, with its cross-validated error."""

import re

import numpy as np

from jitterscope.analysis.frequency.axes import AXES, distinct, named, phrase
from jitterscope.analysis.frequency.law import Law, alone, factors, parts
from jitterscope.analysis.frequency.misfit import Misfit
from jitterscope.analysis.frequency.model import (
    MAX_LAYERS,
    MAX_SETTINGS,
    TAIL_SHARES,
    Error,
    Layer,
    Model,
    Point,
)
from jitterscope.analysis.frequency.solve import solve
from jitterscope.analysis.frequency.table import Measurements
from jitterscope.collectors.reading.timeline import groups
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats
from jitterscope.events.text import listed

_MOST_FOLDS = 10
_MOST_CELLS = 10**6
_WARNING_ERROR = 0.25


def fit(rows: Measurements) -> tuple[Model, list[str]]:
    """The model, and warnings. Raises InputError if the measurements cannot give one."""
    settings, place = distinct(rows.settings)
    warnings = _check(settings)
    names, layer = _layers(rows.layer)
    if len(names) > MAX_LAYERS or len(names) * len(settings) > _MOST_CELLS:
        raise InputError(
            f"{len(names):,} layers at {len(settings):,} settings are over the limit of {MAX_LAYERS:,} "
            f"layers, or of {_MOST_CELLS:,} layers times settings"
        )
    medians = np.full((len(names) + 1, len(settings), 3), np.nan)
    for cell, own in groups((layer + 1) * len(settings) + place):
        medians.reshape(-1, 3)[cell] = [_median(column) for column in rows.times_ms[own].T]
    whole_ms, layers_ms = medians[0, :, 0], medians[1:] if names else medians
    for name, count in zip(names, np.isfinite(layers_ms).any(2).sum(1), strict=False):
        if count < 3:
            raise InputError(
                f"the layer {name[:60]!r} was timed at only {count} of {len(settings)} settings; "
                "time it at more, or mend its spelling"
            )
    repeated = _repeats_the_whole(layers_ms)
    if repeated:
        whole_ms = np.where(np.isnan(whole_ms), layers_ms[0, :, 0], whole_ms)
        layers_ms[..., 0] = np.nan
        if np.isnan(layers_ms).all():
            warnings.append("every layer has the same latency_ms, which is taken for the whole inference's")
            names, layers_ms = [], np.column_stack([whole_ms, layers_ms[0, :, 1:]])[None]
    elif len(names) == 1 and np.isnan(whole_ms).all():
        whole_ms = layers_ms[0, :, 0]

    law = solve(settings, layers_ms, whole_ms, settings.max(0))
    if (untimed := np.isnan(whole_ms)).any():
        warnings.append(
            f"no whole inference was timed at {untimed.sum()} of {len(settings)} settings, so there the error "
            "is that of the layers alone; time one in rows with an empty layer"
        )
    latency_ms = np.where(untimed, _implied_ms(law, settings, layers_ms), whole_ms)
    errors = abs(_cross_validate(law, settings, layers_ms, whole_ms, latency_ms))
    if errors.max() > _WARNING_ERROR:
        warnings.append(
            f"the other settings predict {phrase(named(settings[errors.argmax()]))} {errors.max():.0%} off; "
            "measure it again, or more settings near it"
        )
    points, every = [], np.arange(len(place))
    for index, group in groups(place):
        own = every[group]
        # If no whole inference was timed, take the latency tail from the longest layer.
        longest = own[np.nan_to_num(rows.times_ms[own, 0]).argmax()]
        timed = own[layer[own] == (-1 if layer[own].min() < 0 else layer[longest])]
        power_w = rows.power_w[own if np.isnan(rows.power_w[timed]).all() else timed]
        points.append(_point(settings[index], latency_ms[index], rows.times_ms[timed, 0], power_w))
    model = Model(
        cross_validated_error=Error(*map(float, (errors.mean(), np.sqrt((errors**2).mean()), errors.max()))),
        layer_latency="whole" if repeated else "own",
        rest_ms=law.rest_ms,
        layers=[Layer.of(*pair) for pair in zip(names or [""], law.layers, strict=True)],
        points=points,
    )
    return model, warnings


def _check(settings: Floats) -> list[str]:
    for axis, unknown in zip(AXES, np.isnan(settings).T, strict=True):
        if unknown.any() and not unknown.all():
            raise InputError(f"only some of the measurements have {axis}; give it in all, or in none")
    if len(settings) > MAX_SETTINGS:
        raise InputError(
            f"{len(settings):,} settings are over the limit of {MAX_SETTINGS:,}; round the clocks"
        )
    varies = settings.max(0) > settings.min(0)
    axes = [axis for axis, yes in zip(AXES, varies, strict=True) if yes]
    if len(settings) < (least := max(len(axes), 1) + 2):
        seen = "; ".join(phrase(named(setting)) for setting in settings)
        raise InputError(
            f"too few settings: it takes at least {least}{' to fit ' * bool(axes)}{listed(axes)}, and there "
            f"{'is' if len(settings) == 1 else 'are'} {len(settings)} ({seen}); `jitterscope frequency plan` "
            "lists the settings worth measuring"
        )
    if len(axes) > 1 and np.linalg.eigvalsh(np.corrcoef(np.log1p(settings[:, varies]).T))[0] < 0.02:
        return [f"{listed(axes)} rise and fall together, so their effects cannot be told apart"]
    return []


def _layers(labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The layers in the order in which they run, and each row's place among them; -1 is the whole.

    Names that differ only in a number run in its order, and others as they first appear."""
    names = [name for name in dict.fromkeys(labels.tolist()) if name]
    if len({re.sub(r"[0-9]+", "0", name) for name in names}) == 1:
        names.sort(
            key=lambda name: [(len(n.lstrip("0")), n.lstrip("0")) for n in re.findall(r"[0-9]+", name)]
        )
    places = {name: place for place, name in enumerate(names)}
    return names, np.array([places.get(label, -1) for label in labels])


def _repeats_the_whole(layers_ms: Floats) -> bool:
    """Whether the rows of layers carry the latency of the whole inference, and not their own."""
    latency = layers_ms[..., 0]
    longest_sum = np.nansum(layers_ms[..., 1:], axis=0).max(1)
    repeated = len(latency) > 1 and (latency == latency[0]).all()
    return bool(repeated and (latency[0] >= 0.8 * longest_sum).all())


def _implied_ms(law: Law, settings: Floats, layers_ms: Floats) -> Floats:
    """The law's latency, scaled by how far the layers' own times are from the law's."""
    host, gpu, overlap = parts(law.layers, factors(settings, law.reference))
    fitted = np.stack([alone(host, gpu, overlap), host, gpu], axis=2) * np.isfinite(layers_ms)
    measured, expected = np.nansum(layers_ms, axis=(0, 2)), fitted.sum((0, 2))
    implied: Floats = law.times_ms(settings)[:, 0] * (measured + 1e-12) / (expected + 1e-12)
    return implied


def _cross_validate(
    law: Law, settings: Floats, layers_ms: Floats, whole_ms: Floats, latency_ms: Floats
) -> Floats:
    errors = np.zeros(len(settings))
    # Large fits are slow, so start from the full fit. With so much data the start hardly matters.
    near = law if len(law.layers) > 4 or len(settings) > 200 else None
    fold = np.random.default_rng(0).permutation(len(settings)) % (5 if near else _MOST_FOLDS)
    for number in np.unique(fold):
        out, kept = fold == number, fold != number
        other = solve(settings[kept], layers_ms[:, kept], whole_ms[kept], law.reference, near)
        by_law = other.times_ms(settings)[:, 0]
        misfit = Misfit(settings[kept], np.log(latency_ms / by_law)[kept])
        errors[out] = by_law[out] * np.exp(misfit.at(settings[out])[0]) / latency_ms[out] - 1
    return errors


def _point(setting: Floats, latency_ms: float, samples_ms: Floats, power_w: Floats) -> Point:
    samples_ms = samples_ms[np.isfinite(samples_ms)] if np.isfinite(samples_ms).any() else np.ones(1)
    tail = np.quantile(samples_ms, 1 - np.array(TAIL_SHARES), method="higher") / np.median(samples_ms)
    watts = median if (median := _median(power_w)) > 0 else None
    return Point(named(setting), len(samples_ms), float(latency_ms), watts, tail.round(5).tolist())


def _median(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known) if len(known) > 1 else known[0]) if len(known) else np.nan
