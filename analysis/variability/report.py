"""The terminal summary of `variability`: the answer, the drivers, then the outliers."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jitterscope.analysis.terminal import details, table
from jitterscope.analysis.text import counted
from jitterscope.analysis.variability import wording
from jitterscope.analysis.variability.result import Explanation, Part, Result
from jitterscope.events.text import printable

_BAR, _MOST_OUTLIERS, _MOST_SHAPES, _MOST_COLUMNS = 20, 10, 5, 5
_LEVELS = "▁▂▃▄▅▆▇█"


def report(result: Result) -> RenderableType:
    what, parts = wording.subject(result.target, result.traces[0]), result.traces
    shown: list[RenderableType] = [_text(wording.headline(result, what), "bold")]
    if len(parts) == 1:
        shown += [
            _text(f"{parts[0].name}: {wording.scope(parts[0])}."),
            "",
            *_drivers(result),
            *_part(parts[0]),
        ]
    else:
        shown += [_text(f"{len(parts)} together, {result.rows:,} rows."), "", *_drivers(result)]
        shown += [*(_text(note, "dim") for note in result.notes), _text("Side by side", "bold")]
        for begin in range(0, len(parts), _MOST_COLUMNS):
            shown += [_side_by_side(parts[begin : begin + _MOST_COLUMNS]), ""]
        for part in parts:
            shown += [_text(f"{part.name}: {wording.scope(part)}.", "bold underline"), *_part(part), ""]
    return Group(*shown)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _drivers(found: Explanation) -> list[RenderableType]:
    if found.unexplained is None:
        return []
    shown = table("driver", "", "acts", "influence", "95% interval", left=3)
    for each in found.influences:
        shown.add_row(
            _text(each.name),
            Text("█" * round(_BAR * max(each.weight, 0)), "cyan"),
            _text(wording.how(each)),
            wording.percent(each.weight),
            wording.interval(each),
            style=None if each.role in wording.ACTING else "dim",
        )
    shown.add_row(
        "unexplained", "░" * round(_BAR * found.unexplained), "", wording.percent(found.unexplained)
    )
    rows = wording.edges_by_basis(found.edges)
    rows += [("Effects, so no drivers", ", ".join(found.effects))] * bool(found.effects)
    return [
        shown,
        Text(wording.INFLUENCE, "dim"),
        _text(wording.fit(found), "dim"),
        "",
        Text("Edges", "bold"),
        details(rows),
    ]


def _side_by_side(parts: list[Part]) -> Table:
    shown = table("driver")
    for part in parts:
        shown.add_column(_text(part.name), justify="right", overflow="fold")
    weights = [{each.name: wording.percent(each.weight) for each in part.influences} for part in parts]
    for name in dict.fromkeys(name for own in weights for name in own):
        shown.add_row(_text(name), *(own.get(name, "-") for own in weights))
    shown.add_row(
        "unexplained", *("-" if p.unexplained is None else wording.percent(p.unexplained) for p in parts)
    )
    return shown


def _part(part: Part) -> list[RenderableType]:
    shown: list[RenderableType] = []
    for kind in ("gpu", "kernel", "shard"):
        outliers = [outlier for outlier in part.outliers if outlier.kind == kind]
        first = outliers[:_MOST_OUTLIERS]
        rows = [
            (printable(name), f"{each.summary} ({counted(each.rows, 'row')})")
            for each, name in zip(first, wording.outlier_names(first), strict=True)
        ]
        rows += [(f"and {len(outliers) - len(rows):,} more", "--json lists all")] * (
            len(outliers) > len(rows)
        )
        if rows:
            shown += [_text(wording.outlier_title(kind, part), "bold"), details(rows)]
    if not part.outliers:
        shown += ["Nothing stands out as an outlier.", ""]
    if len(part.gpus) > 1:
        ends = [
            f"{gpu.name}, at " + (f"{gpu.ratio:.2f} times the usual" if gpu.ratio else f"{gpu.median:.5g}")
            for gpu in (part.gpus[0], part.gpus[-1])
        ]
        shown += [_text(f"By {part.id}", "bold"), details([("worst", ends[0]), ("best", ends[1])])]
    if part.shapes:
        shapes = table("name", "grid", *wording.SHAPE_FIGURES, left=2)
        widest = part.shapes[:_MOST_SHAPES]
        for shape, name in zip(widest, wording.shape_names(widest), strict=True):
            shapes.add_row(_text(name), shape.grid, *wording.shape_figures(shape))
        shown += [Text("Shapes with the most spread", "bold"), shapes, ""]
    if len(part.shards) > 1 and (most := max(shard.distance for shard in part.shards)):
        marks = (_LEVELS[round(7 * shard.distance / most)] if shard.rows else " " for shard in part.shards)
        shown.append(Text.assemble(("Spread over time  ", "bold"), ("".join(marks), "cyan")))
    return [*shown, *(_text(note, "dim") for note in part.notes)]
