"""A picture of the latency surface with the measured points."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from jitterscope.analysis.frequency.axes import AXES, named, number, phrase
from jitterscope.analysis.frequency.model import Model
from jitterscope.analysis.frequency.predict import Predictor
from jitterscope.analysis.output import replacing
from jitterscope.analysis.plotting import require_matplotlib
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

_TITLES = ("CPU clock (MHz)", "GPU clock (MHz)", "Memory clock (MHz)", "Context")
_BY_INTEREST = (1, 2, 0, 3)
_MOST_CURVES, _MOST_LABELS = 6, 40


def check(path: Path) -> None:
    """Raises InputError if no plot can be made under this name."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf")
    require_matplotlib()


def draw(model: Model, path: Path) -> None:
    figure = picture(Predictor(model))
    with replacing(path) as out:
        figure.savefig(out, format=path.suffix[1:].lower(), dpi=130)


def picture(predictor: Predictor) -> "Figure":
    """Over the first two axes that vary, with any others where the most points were measured."""
    from matplotlib.figure import Figure

    model = predictor.model
    points, latency_ms = model.settings(), model.latencies_ms()
    varying = [axis for axis in _BY_INTEREST if AXES[axis] in model.varying()]
    shown, held = varying[:2], varying[2:]
    others, counts = np.unique(points[:, held], axis=0, return_counts=True)
    centre = points.max(0)
    centre[held] = others[len(counts) - 1 - counts[::-1].argmax()]
    here = (points[:, held] == centre[held]).all(1)

    figure = Figure(figsize=(6 * len(shown), 4.6), layout="constrained")
    rest = phrase(named(np.where(np.isin(range(4), shown), np.nan, centre)))
    error = f"cross-validated error {model.cross_validated_error.mean:.1%}"
    figure.suptitle(f"Predicted latency{' at ' * bool(rest)}{rest} ({error})")
    what = predictor, centre, shown, points[here], latency_ms[here]
    _curves(figure.add_subplot(1, len(shown), len(shown)), *what)
    if len(shown) == 2:
        _surface(figure.add_subplot(1, 2, 1), *what)
    return figure


def _along(predictor: Predictor, axis: int) -> Floats:
    levels = predictor.model.levels()[AXES[axis]]
    return np.linspace(levels[0], levels[-1], 80)


def _curves(
    chart: "Axes", predictor: Predictor, centre: Floats, shown: list[int], points: Floats, latency_ms: Floats
) -> None:
    first, last = shown[0], shown[-1]
    levels = np.unique(points[:, last]) if first != last else centre[[last]]
    for level in levels[np.unique(np.linspace(0, len(levels) - 1, _MOST_CURVES).round().astype(int))]:
        settings = np.tile(centre, (80, 1))
        settings[:, last], settings[:, first] = level, _along(predictor, first)
        found = predictor.at(settings)
        label = phrase({AXES[last]: level}) if first != last else "predicted"
        (line,) = chart.plot(settings[:, first], found.latency_ms, label=label)
        colour = line.get_color()
        chart.fill_between(settings[:, first], found.low_ms, found.high_ms, color=colour, alpha=0.15)
        own = (points[:, last] == level) | (first == last)
        chart.plot(points[own, first], latency_ms[own], "o", color=colour, markeredgecolor="black")
    chart.set(xlabel=_TITLES[first], ylabel="Latency (ms)", title="Measured points, and 95% intervals")
    chart.set_ylim(bottom=0)
    chart.legend(frameon=False)


def _surface(
    chart: "Axes", predictor: Predictor, centre: Floats, shown: list[int], points: Floats, latency_ms: Floats
) -> None:
    across, up = np.meshgrid(*(_along(predictor, axis) for axis in shown))
    settings = np.tile(centre, (across.size, 1))
    settings[:, shown] = np.column_stack([across.ravel(), up.ravel()])
    surface = predictor.at(settings).latency_ms.reshape(across.shape)
    filled = chart.contourf(across, up, surface, 14, cmap="viridis_r")
    chart.figure.colorbar(filled, ax=chart, label="Latency (ms)")
    x, y = points[:, shown].T
    chart.scatter(x, y, c="white", edgecolors="black", clip_on=False, zorder=3)
    chart.set(xlabel=_TITLES[shown[0]], ylabel=_TITLES[shown[1]], title="The surface, and measured medians")
    if len(points) <= _MOST_LABELS:
        _label(chart, points[:, shown], latency_ms)


def _label(chart: "Axes", points: Floats, latency_ms: Floats) -> None:
    """Under each point, or inward of one at an edge. A label that would cover an earlier one is left out."""
    labels = []
    for point, value in zip(points, latency_ms, strict=True):
        across, up = chart.transLimits.transform(point)
        labels.append(
            chart.annotate(
                number(float(f"{value:.3g}")),
                tuple(point),
                xytext=(14 * (int(across < 0.04) - int(across > 0.96)), 11 if up < 0.08 else -11),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=8,
                bbox={"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0},
            )
        )
    cast("Figure", chart.figure).draw_without_rendering()
    taken: list[Bbox] = []
    for label in labels:
        if (box := label.get_window_extent().padded(1)).count_overlaps(taken):
            label.remove()
        else:
            taken.append(box)
