"""The causal graph, as SVG."""

from jitterscope.analysis.page.frame import text
from jitterscope.analysis.variability import wording
from jitterscope.analysis.variability.result import Edge, Explanation

_NODE_HEIGHT, _ROW, _GAP, _LETTER, _MOST_LETTERS = 30, 42, 62, 7.4, 22


def causal_graph(found: Explanation, target: str) -> str:
    """Causes lie left of their effects. Each node has a row of its own, so no edge runs through a node."""
    parents: dict[str, list[str]] = {}
    strength = {each.name: each.weight for each in found.influences}
    for edge in sorted(found.edges, key=lambda edge: -strength.get(edge.cause, 0)):
        parents.setdefault(edge.effect, []).append(edge.cause)
    drivers = _upstream(target, parents, [])
    order = list(
        dict.fromkeys([*drivers, *(end for e in found.edges for end in (e.cause, e.effect)), target])
    )
    layer = dict.fromkeys(order, 0)
    for _ in order:
        for edge in found.edges:
            layer[edge.effect] = max(layer[edge.effect], layer[edge.cause] + 1)
    for name in order:  # roots move up to their first child
        if name not in parents and name != target:
            layer[name] = min(layer[edge.effect] for edge in found.edges if edge.cause == name) - 1
    labels = {name: _label(name) for name in order}
    widths = [
        max(
            (len(labels[name]) + 5 * (name in strength)) * _LETTER + 24 for name in order if layer[name] == at
        )
        for at in range(max(layer.values()) + 1)
    ]
    left = [2 + sum(widths[:at]) + _GAP * at for at in range(len(widths))]
    row: dict[str, float] = {name: index for index, name in enumerate(drivers)}
    row[target] = max(len(drivers) - 1, 0) / 2
    for name in (name for name in order if name not in row):
        row[name] = row[target]
        while any(
            other != name and layer[other] == layer[name] and abs(row[other] - row[name]) < 1 for other in row
        ):
            row[name] += 1
    y = {name: 4 + _NODE_HEIGHT / 2 + _ROW * at for name, at in row.items()}
    tall = dict.fromkeys(order, _NODE_HEIGHT) | {target: max(_NODE_HEIGHT, 12 * len(parents.get(target, ())))}
    shapes = []
    for edge in found.edges:
        arriving = sorted(parents[edge.effect], key=y.__getitem__)
        offset = ((arriving.index(edge.cause) + 0.5) / len(arriving) - 0.5) * (tall[edge.effect] - 2)
        start = left[layer[edge.cause]] + widths[layer[edge.cause]]
        shapes.append(_edge(edge, start, y[edge.cause], left[layer[edge.effect]], y[edge.effect] + offset))
    acting = {each.name for each in found.influences if each.role in wording.ACTING}
    for name in order:
        kind = "target" if name == target else "acting" if name in acting else "idle"
        x, wide = left[layer[name]], widths[layer[name]]
        share = (
            f'<tspan class="share" dx="6">{round(100 * strength[name])}%</tspan>' if name in strength else ""
        )
        shapes.append(
            f'<g class="node {kind}"><title>{text(name)}</title><rect x="{x:.0f}" y="{y[name] - tall[name] / 2}" '
            f'width="{wide:.0f}" height="{tall[name]}" rx="7"/><text x="{x + wide / 2:.0f}" y="{y[name]}">'
            f"{text(labels[name])}{share}</text></g>"
        )
    width, height = left[-1] + widths[-1] + 2, max(y.values()) + _NODE_HEIGHT / 2 + 4
    return (
        f'<div class="scroll" tabindex="0"><svg class="graph" role="img" aria-label="The causal graph" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" style="min-width:{width * 0.8:.0f}px;max-width:{width * 1.1:.0f}px">'
        f"{''.join(shapes)}</svg></div>"
    )


def _upstream(name: str, parents: dict[str, list[str]], seen: list[str]) -> list[str]:
    for parent in parents.get(name, ()):
        if parent not in seen:
            seen.append(parent)
            _upstream(parent, parents, seen)
    return seen


def _label(name: str) -> str:
    return name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"


def _edge(edge: Edge, x0: float, y0: float, x1: float, y1: float) -> str:
    weight, tip = abs(edge.weight or 0), x1 - 9
    bend = max(x1 - _GAP, x0)
    middle, share = (bend + tip) / 2, "" if edge.weight is None else f": {wording.percent(edge.weight)}"
    kind = ("assumed" if edge.assumed else "found") + " faint" * (edge.weight is not None and weight < 0.01)
    return (
        f'<g class="edge {kind}"><title>{text(edge.cause)} → {text(edge.effect)}{share}. '
        f'{wording.BASES[edge.basis]}.</title><path stroke-width="{1.2 + 4 * min(weight, 1):.1f}" '
        f'd="M{x0:.0f} {y0:.1f}H{bend:.0f}C{middle:.0f} {y0:.1f} {middle:.0f} {y1:.1f} {tip:.0f} {y1:.1f}"/>'
        f'<polygon points="{tip - 1:.0f},{y1 - 4.5:.1f} {x1 - 1:.0f},{y1:.1f} {tip - 1:.0f},{y1 + 4.5:.1f}"/></g>'
    )
