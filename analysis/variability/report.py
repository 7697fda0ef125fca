"""The terminal summary of `variability`: the answer, the drivers, then the outliers."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jitterscope.analysis.terminal import details, plain, table
from jitterscope.analysis.text import counted
from jitterscope.analysis.variability import wording
from jitterscope.analysis.variability.result import Explanation, Part, Result

_BAR, _MOST_SHAPES, _MOST_COLUMNS = 20, 5, 5
_LEVELS = "▁▂▃▄▅▆▇█"


def report(result: Result) -> RenderableType:
    parts, first = result.traces, result.traces[0]
    shown: list[RenderableType] = [plain(wording.headline(result, result.target, first), "bold")]
    if len(parts) == 1:
        shown += [plain(f"{first.name}: {wording.scope(first)}."), "", *_drivers(result), *_part(first)]
    else:
        shown += [plain(f"{len(parts)} together, {result.rows:,} rows."), "", *_drivers(result)]
        shown += [*(plain(note, "dim") for note in result.notes), plain("Side by side", "bold")]
        for begin in range(0, len(parts), _MOST_COLUMNS):
            shown += [_side_by_side(parts[begin : begin + _MOST_COLUMNS]), ""]
        for part in parts:
            shown += [plain(f"{part.name}: {wording.scope(part)}.", "bold underline"), *_part(part), ""]
    return Group(*shown)


def _drivers(found: Explanation) -> list[RenderableType]:
    if found.unexplained is None:
        return []
    rows: list[list[str | Text]] = []
    for each in found.influences:
        bar = Text("█" * round(_BAR * max(each.weight, 0)), "cyan")
        rows.append([each.name, bar, wording.how(each), wording.percent(each.weight), wording.interval(each)])
    rows.append(
        ["unexplained", "░" * round(_BAR * found.unexplained), "", wording.percent(found.unexplained)]
    )
    styles = ["" if each.role in wording.ACTING else "dim" for each in found.influences]
    shown = table(["driver", "", "acts", "influence", "95% interval"], rows, 3, [*styles, ""])
    edges = wording.edges_by_basis(found.edges)
    if found.effects:
        edges.append(("Effects, so no drivers", ", ".join(found.effects)))
    notes = Text(wording.INFLUENCE, "dim"), plain(wording.fit(found), "dim")
    return [shown, *notes, "", Text("Edges", "bold"), details(edges)]


def _side_by_side(parts: list[Part]) -> Table:
    shown = table(["driver"], [])
    for part in parts:
        shown.add_column(plain(part.name), justify="right", overflow="fold")
    weights = [{each.name: wording.percent(each.weight) for each in part.influences} for part in parts]
    for name in dict.fromkeys(name for own in weights for name in own):
        shown.add_row(plain(name), *(own.get(name, "-") for own in weights))
    shown.add_row(
        "unexplained", *("-" if p.unexplained is None else wording.percent(p.unexplained) for p in parts)
    )
    return shown


def _part(part: Part) -> list[RenderableType]:
    shown: list[RenderableType] = []
    for kind in ("gpu", "kernel", "shard"):
        first, more = wording.first_outliers(kind, part)
        rows = [(name, f"{each.summary} ({counted(each.rows, 'row')})") for name, each in first]
        if more:
            rows.append((f"and {more:,} more", "--json lists all"))
        if rows:
            shown += [plain(wording.outlier_title(kind, part), "bold"), details(rows)]
    if not part.outliers:
        shown += ["Nothing stands out as an outlier.", ""]
    if len(part.gpus) > 1:
        ends = [
            f"{gpu.name}, at " + (f"{gpu.ratio:.2f} times the usual" if gpu.ratio else f"{gpu.median:.5g}")
            for gpu in (part.gpus[0], part.gpus[-1])
        ]
        shown += [plain(f"By {part.id}", "bold"), details([("worst", ends[0]), ("best", ends[1])])]
    if part.shapes:
        widest = part.shapes[:_MOST_SHAPES]
        named = zip(wording.shape_names(widest), widest, strict=True)
        cells = [[name, shape.grid, *wording.shape_figures(shape)] for name, shape in named]
        shapes = table(["name", "grid", *wording.SHAPE_FIGURES], cells, left=2)
        shown += [Text("Shapes with the most spread", "bold"), shapes, ""]
    if len(part.shards) > 1 and (most := max(shard.distance for shard in part.shards)):
        marks = (_LEVELS[round(7 * shard.distance / most)] if shard.rows else " " for shard in part.shards)
        shown.append(Text.assemble(("Spread over time  ", "bold"), ("".join(marks), "cyan")))
    return [*shown, *(plain(note, "dim") for note in part.notes)]
