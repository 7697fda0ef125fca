"""What the frequency commands print."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jitterscope.analysis.frequency.axes import AXES, named, number, phrase
from jitterscope.analysis.frequency.model import Model
from jitterscope.analysis.frequency.plan import Choices
from jitterscope.analysis.frequency.predict import Predictor
from jitterscope.analysis.frequency.table import Table
from jitterscope.analysis.text import counted
from jitterscope.events.errors import InputError
from jitterscope.events.text import listed, printable

_FORMULA = re.compile(r"[=@]|[-+](?![0-9.,e+-]*$)")
_PARTS = ("predicted_host_ms", "predicted_gpu_ms", "predicted_bubble_ms")


def as_csv(rows: Iterable[Iterable[str]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [("'" if _FORMULA.match(cell) else "") + printable(cell) for cell in row] for row in rows
    )
    return text.getvalue()


def fitted(model: Model) -> str:
    error, samples = model.cross_validated_error, sum(point.samples for point in model.points)
    layers = counted(len(model.layers), "layer")
    ranges = [
        f"  {axis}: " + " to ".join(map(number, sorted({values[0], values[-1]})))
        for axis, values in model.levels().items()
    ]
    head = f"Fitted {layers} on {counted(len(model.points), 'setting')} ({counted(samples, 'sample')}), over"
    foot = f"Cross-validated error: {error.mean:.1%} in the mean, {error.worst:.1%} at worst."
    return "\n".join([head, *ranges, foot])


def predictions(predictor: Predictor, table: Table, path: Path, parts: bool) -> tuple[str, list[str]]:
    """The table with its predictions, and warnings."""
    model, settings, count = predictor.model, table.rows.settings.copy(), len(table.readable)
    if lacking := [axis for axis in model.varying() if axis not in (table.axes if count else table.cells)]:
        raise InputError(f"{path}: the model needs {listed(lacking)}, which the table lacks")
    warnings = [
        f"the model was fitted without {axis}, so that column changes nothing"
        for axis in table.axes
        if axis not in model.levels()
    ]
    places = {layer.name: place for place, layer in enumerate(model.layers)} | {"": -1}
    by_layer = model.layer_latency == "own" and len(model.layers) > 1
    layer = np.array([places.get(name, -2) if by_layer else -1 for name in table.rows.layer], int)
    settings[:, [axis not in model.levels() for axis in AXES]] = np.nan
    usable = np.isfinite(settings[:, [axis in model.varying() for axis in AXES]]).all(1) & (layer > -2)
    if count and not usable.any():
        raise InputError(f"{path}: no row has {_needs(model, by_layer)}")
    if not usable.all():
        warnings.append(
            f"{path}: no prediction for {(~usable).sum():,} of {counted(count, 'row')}: "
            f"each needs {_needs(model, by_layer)}"
        )
    found = predictor.of_layers(settings, layer)
    if outside := int((found.extrapolated & usable).sum()):
        warnings.append(f"extrapolated {outside:,} of {counted(count, 'row')}, outside the measured settings")

    def figures(values: np.ndarray) -> list[str]:
        return [f"{value:.6g}" for value in values.tolist()]

    times = {"predicted_ms": found.latency_ms, "low_ms": found.low_ms, "high_ms": found.high_ms}
    added = {title: figures(values) for title, values in times.items()}
    added["extrapolated"] = ["true" if flag else "false" for flag in found.extrapolated]
    added |= dict(zip(_PARTS, map(figures, found.parts_ms.T), strict=True)) if parts else {}
    columns = table.cells | {title: np.where(usable, cells, "").tolist() for title, cells in added.items()}
    return as_csv([list(columns), *zip(*columns.values(), strict=True)]), table.warnings + warnings


def _needs(model: Model, by_layer: bool) -> str:
    needs = f"a positive number for {listed(model.varying())}"
    return f"{needs}, and no layer that the model lacks" if by_layer else needs


def settings_csv(settings: Sequence[dict[str, float]]) -> str:
    return as_csv([list(settings[0]), *(map(number, setting.values()) for setting in settings)])


def choice(choices: Choices, place: int) -> dict[str, object]:
    def known(value: float) -> float | None:
        return float(f"{value:.6g}") if np.isfinite(value) else None

    return {
        "setting": named(choices.settings[place]),
        "predicted_ms": known(choices.prediction.latency_ms[place]),
        "needs_ms": known(choices.needs_ms[place]),
        "power_w": known(choices.power_w[place]),
        "measured": bool(choices.measured[place]),
        "extrapolated": bool(choices.prediction.extrapolated[place]),
    }


def advice(choices: Choices, place: int, deadline_ms: float, budget: float) -> str:
    watts, fastest = choices.power_w, int(choices.prediction.latency_ms.argmin())
    basis = "measured" if choices.measured[place] else "predicted"
    basis = "extrapolated" if choices.prediction.extrapolated[place] else basis
    if np.isfinite(watts[place]):
        power = f"Power: {watts[place]:.3g} W, against {watts[fastest]:.3g} W at the fastest setting."
    else:
        power = "The model has no power_w, so these are the lowest clocks that hold the deadline."
    return (
        f"{phrase(named(choices.settings[place]))}\n"
        f"Latency: {choices.prediction.latency_ms[place]:.4g} ms ({basis}); all but {budget * 100:g}% within "
        f"{choices.needs_ms[place]:.4g} ms, for a deadline of {deadline_ms:g} ms.\n{power}"
    )
