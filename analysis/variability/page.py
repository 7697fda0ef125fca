"""The HTML report of `variability`. Each trace is a column."""

from collections.abc import Sequence

from jitterscope.analysis.page import charts
from jitterscope.analysis.page.frame import asset, frame, script_data, table, text
from jitterscope.analysis.variability import wording
from jitterscope.analysis.variability.drawing import causal_graph
from jitterscope.analysis.variability.result import Explanation, Influence, Lines, Part, Result
from jitterscope.analysis.wording import in_full
from jitterscope.events.text import listed, printable

_MOST_ROWS = 10
_LEGEND = (
    '<p class="keys"><span class="key assumed"></span>assumed <span class="key found"></span>found in the data. '
    "Thicker edges carry more of the variance.</p>"
)


def page(result: Result, lines: Sequence[Lines]) -> str:
    parts = result.traces
    names, several = listed([part.name for part in parts]), len(parts) > 1
    columns = [_column(part, own, result.target, several) for part, own in zip(parts, lines, strict=True)]
    # Row by row, so that the same section of every trace is at one height.
    cells = [
        f'<section class="{kind}">{column[kind]}</section>'
        for kind in columns[0]
        if any(column[kind] for column in columns)
        for column in columns
    ]
    whole = _explanation(result, result.target) if several and result.influences else {}
    pooled = "".join(f'<section class="{kind}">{body}</section>' for kind, body in whole.items())
    scope = f"{len(parts)} together, {result.rows:,} rows" if several else wording.scope(parts[0])
    remarks = "".join(f"<li>{text(line)}</li>" for line in [*result.warnings, *result.notes * several])
    body = f"""<header><p class="dim">jitterscope variability · {text(names)} · {text(scope)}</p>
<h1>{text(wording.headline(result, result.target, parts[0]))}</h1></header>
{f'<h2 class="all">All together</h2><div class="grid single">{pooled}</div>' * bool(pooled)}
<main class="grid {"abreast" if several else "single"}" style="--traces:{len(parts)}">{"".join(cells)}</main>
{f'<ul class="dim">{remarks}</ul>' * bool(remarks)}"""
    style, script = asset("variability/page.css"), asset("variability/page.js")
    return frame(f"Variability of {names}", body, style, script, inline_styles=True)


def _column(part: Part, lines: Lines, target: str, several: bool) -> dict[str, str]:
    headline, scope = text(wording.headline(part, target, part)), text(wording.scope(part))
    over_time = len(part.shards) > 1 and part.rows > 0
    return {
        "name": f'<h2>{text(part.name)}</h2><p>{headline}</p><p class="dim">{scope}</p>' if several else "",
        **_explanation(part, target),
        "lines": _chart(lines),
        "gpus": _gpus(part, target),
        "time": f"<h3>Spread over time</h3>{_shards(part)}{_outliers(part, 'shard')}" if over_time else "",
        "shapes": _shapes(part),
        "notes": "".join(f'<p class="dim">{text(note)}</p>' for note in part.notes),
    }


def _explanation(found: Explanation, target: str) -> dict[str, str]:
    if found.unexplained is None:
        return {"drivers": "", "causes": ""}
    rows = []
    for each in found.influences:
        name = f'<b>{text(each.name)}</b> <span class="dim">{text(wording.how(each))}</span>'
        interval = f'<span class="dim">{wording.interval(each)}</span>'
        rows.append([name, _bar(each), wording.percent(each.weight), interval])
    rest = f'<div class="bar"><i class="rest" style="width:{found.unexplained:.1%}"></i></div>'
    rows.append(['<span class="dim">unexplained</span>', rest, wording.percent(found.unexplained), ""])
    effects = f" Effects, and so no drivers: {text(listed(found.effects))}." * bool(found.effects)
    return {
        "drivers": "<h3>Drivers</h3>"
        + table(["", "", "influence", "95% interval"], rows)
        + f'<p class="dim">{wording.INFLUENCE}{effects} {text(wording.fit(found))}</p>',
        "causes": f"<h3>Causal graph</h3>{causal_graph(found, target)}{_LEGEND}",
    }


def _bar(influence: Influence) -> str:
    weight, low, high = (min(max(share, 0), 1) for share in (influence.weight, *influence.interval))
    return (
        f'<div class="bar"><i class="{"rest" * (influence.role not in wording.ACTING)}" style="width:{weight:.1%}"></i>'
        f'<u style="left:{low:.1%};width:{high - low:.1%}"></u></div>'
    )


def _chart(lines: Lines) -> str:
    if not lines.values:
        return ""
    data = script_data(lines)
    return (
        '<h3>Rows</h3><p class="dim">A line for each row, or for an even draw of them, '
        'with <b class="worst">the worst 5%</b> coloured. '
        "Drag along an axis to brush it, and click it to clear. Or focus it: the up and down keys move its brush, "
        "with Shift they resize it, and Escape clears it.</p>"
        f'<figure><script type="application/json">{data}</script>'
        '<div class="scroll"><div class="parallel"></div></div><figcaption><output></output> '
        '<button type="button" hidden>Clear</button><ol></ol></figcaption></figure>'
    )


def _shards(part: Part) -> str:
    outliers = {outlier.name for outlier in part.outliers if outlier.kind == "shard"}
    distances = [shard.distance if shard.rows else None for shard in part.shards]
    axis = charts.Axis.labelled("", [printable(shard.name) for shard in part.shards])
    series = charts.Series("distance", distances, style="filled")
    plot = charts.Lines("", "The mean distance from the usual value, in each shard.", "number", [series])
    marked = [at for at, shard in enumerate(part.shards) if shard.name in outliers]
    chart = charts.Chart(axis, [plot], [charts.Mark(at - 0.5, at + 0.5, "outlier", "bad") for at in marked])
    return f'<zoom-chart><script type="application/json">{script_data(chart)}</script></zoom-chart>'


def _gpus(part: Part, target: str) -> str:
    if len(part.gpus) < 2:
        return ""
    slow = {outlier.name for outlier in part.outliers if outlier.kind == "gpu"}
    shown = [gpu for at, gpu in enumerate(part.gpus) if at < _MOST_ROWS or gpu.name in slow][: 3 * _MOST_ROWS]
    rows = [
        [
            f'<span class="worst">▲ {text(gpu.name)}</span>' if gpu.name in slow else text(gpu.name),
            f"{gpu.rows:,}",
            f"{gpu.median:.5g}" if part.kind == "table" else f"{gpu.median:+.3g}",
            "" if gpu.ratio is None else f"{gpu.ratio:.2f}&times;",
        ]
        for gpu in shown
    ]
    cut = f" These are the worst {len(rows)} of {len(part.gpus):,}." * (len(rows) < len(part.gpus))
    more = f'<p class="dim">{"▲ marks an outlier." if slow else "None is an outlier."}{cut}</p>'
    columns = ["", "rows", f"median {text(target)}", "of usual"]
    return f"<h3>By {text(part.id)}</h3>{table(columns, rows)}{more}"


def _shapes(part: Part) -> str:
    shapes = part.shapes[:_MOST_ROWS]
    rows = [
        [
            f'<details><summary>{text(name).replace("_", "_<wbr>")} <span class="dim">{shape.grid}</span></summary>'
            f'<code class="whole">{text(in_full(shape.name))}</code></details>',
            *wording.shape_figures(shape),
        ]
        for shape, name in zip(shapes, wording.shape_names(shapes), strict=True)
    ]
    shown = table(["", *wording.SHAPE_FIGURES], rows)
    return f"<h3>Shapes with the most spread</h3>{shown}{_outliers(part, 'kernel')}" if rows else ""


def _outliers(part: Part, kind: str) -> str:
    first, more = wording.first_outliers(kind, part)
    items = "".join(
        f'<li>{text(name)} <span class="dim">{text(one.summary)}</span></li>' for name, one in first
    )
    if more:
        items += f'<li class="dim">and {more} more</li>'
    return f"<h4>{text(wording.outlier_title(kind, part))}</h4><ul>{items}</ul>" if items else ""
