"""The sentences that the terminal and the HTML report share."""

from collections.abc import Sequence

from jitterscope.analysis.text import counted
from jitterscope.analysis.variability.result import Edge, Explanation, Influence, Outlier, Part, Shape
from jitterscope.events.text import duration, listed, short_names

BASES = {
    "known": "Assumed, from how GPUs work",
    "declared": "Assumed, as declared",
    "default": "Assumed, as nothing says otherwise",
    "data": "Found in the data",
}
ACTING = ("direct", "indirect", "both")
INFLUENCE = (
    "Influence is the share of the variance that goes when a driver is held fixed; shares can overlap."
)
SHAPE_FIGURES = ("calls", "mean", "varies by", "in all")
_MOST_OUTLIERS = 10


def headline(found: Explanation, target: str, part: Part) -> str:
    what = "kernel durations" if part.kind == "kernels" and target == "deviation" else target
    if found.unexplained is None:
        return f"There is too little data to say what drives the spread in {what}."
    rest = f"{found.unexplained:.0%} is unexplained"
    top = next((each for each in found.influences if each.role in ACTING and each.weight >= 0.05), None)
    if top is None:
        return f"No driver clearly accounts for the spread in {what}: {rest}."
    return f"{top.name} accounts for {top.weight:.0%} of the variance in {what}; {rest}."


def scope(part: Part) -> str:
    if part.kind == "table":
        values = f", {counted(len(part.gpus), 'value')} of {part.id}" if part.gpus else ""
        return counted(part.rows, "row") + values
    gpus = f" on {counted(len(part.gpus), 'GPU')}" if part.gpus else ""
    return f"{counted(part.rows, 'compute kernel')}{gpus}, each against its shape's mean"


def percent(share: float) -> str:
    return f"{round(share, 3) + 0.0:.1%}"


def interval(influence: Influence) -> str:
    return " to ".join(map(percent, influence.interval))


def how(influence: Influence) -> str:
    through = listed(influence.through)
    return {
        "direct": "directly",
        "indirect": f"through {through}",
        "both": f"directly, and through {through}",
        "linked": f"only goes along with {through}",
        "unclear": "too uncertain to tell",
        "none": "next to none",
    }[influence.role] + ", and steadies it" * (influence.weight <= -0.01 and influence.role in ACTING)


def edges_by_basis(edges: list[Edge]) -> list[tuple[str, str]]:
    rows = []
    for basis, words in BASES.items():
        causes: dict[str, list[str]] = {}
        for edge in edges:
            if edge.basis == basis:
                causes.setdefault(edge.effect, []).append(edge.cause)
        if causes:
            rows.append((words, "; ".join(f"{', '.join(own)} → {effect}" for effect, own in causes.items())))
    return rows


def fit(found: Explanation) -> str:
    if not (fit := found.fit):
        return ""
    method = "A curve for each driver" + f", and boosted trees on {fit.device}" * (fit.method == "boosted")
    paged = f", fitted to {fit.fitted_rows:,} rows from disk" * fit.external_memory
    return (
        f"{method}{paged}: RMS error {fit.rmse:.3g} on {fit.held_out_rows:,} held-out rows "
        f"(SD {fit.target_sd:.3g})."
    )


def outlier_title(kind: str, part: Part) -> str:
    gpus = part.kind == "kernels" or any(word in (part.id or "").lower() for word in ("gpu", "uuid", "dev"))
    slow = "Slow GPUs" if gpus else f"Outliers by {part.id}"
    return {"gpu": slow, "kernel": "Erratic kernels", "shard": "Outlier shards of time"}[kind]


def first_outliers(kind: str, part: Part) -> tuple[list[tuple[str, Outlier]], int]:
    """The ones to show, each with its name, and how many more there are."""
    found = [outlier for outlier in part.outliers if outlier.kind == kind]
    names = [outlier.name for outlier in found[:_MOST_OUTLIERS]]
    shown = list(zip(short_names(names) if kind == "kernel" else names, found, strict=False))
    return shown, len(found) - len(shown)


def shape_names(shapes: Sequence[Shape]) -> list[str]:
    return [
        name + f", group {shape.group}" * bool(shape.group) + " (waits)" * shape.comm
        for shape, name in zip(shapes, short_names([shape.name for shape in shapes]), strict=True)
    ]


def shape_figures(shape: Shape) -> list[str]:
    return [f"{shape.rows:,}", duration(shape.mean_ns), f"{shape.cv:.0%}", duration(shape.distance_ns)]
