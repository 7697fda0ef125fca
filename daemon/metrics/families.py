"""Prometheus metrics from tables of figures, written straight as the text format.

prometheus_client makes several objects for each sample and checks each label's name, at ten times the cost.
"""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import prometheus_client

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Rows = Mapping[Any, float | None]
"""By the labels' values, or by the value of the only label. A row whose figure is None is left out."""


class Family(NamedTuple):
    name: str
    text: str


def exposition(families: Iterable[Family]) -> bytes:
    """With this process's own metrics. Of two families with one name, the later takes the place of the earlier."""
    process = prometheus_client.generate_latest(prometheus_client.ProcessCollector(registry=None))
    return "".join(dict(families).values()).encode(errors="replace") + process


def figure(name: str, documentation: str, value: float) -> Family:
    """One with no labels."""
    return family(name, documentation, "", {(): value})


def family(name: str, documentation: str, labels: str, rows: Rows) -> Family:
    """A counter if the name ends in `_total`, else a gauge."""
    kind = "counter" if name.endswith("_total") else "gauge"
    return Family(name, _head(name, documentation, kind) + _lines(name, labels, rows))


def summary(name: str, documentation: str, labels: str, quantiles: Rows, sums: Rows, counts: Rows) -> Family:
    """The keys of `quantiles` end in the quantile."""
    lines = [
        _head(name, documentation, "summary"),
        _lines(name, f"{labels} quantile", quantiles),
        _lines(f"{name}_sum", labels, sums),
        _lines(f"{name}_count", labels, counts),
    ]
    return Family(name, "".join(lines))


def _head(name: str, documentation: str, kind: str) -> str:
    return f"# HELP jitterscope_{name} {documentation}\n# TYPE jitterscope_{name} {kind}\n"


def _lines(name: str, labels: str, rows: Rows) -> str:
    """Labels are in alphabetical order. It works a column at a time, so that no Python runs for each line."""
    rows = dict(rows)  # another thread may be counting
    if None in rows.values():
        rows = {key: value for key, value in rows.items() if value is not None}
    if not rows:
        return ""
    names, pieces, before = labels.split(), [], f"jitterscope_{name}{{"
    columns = zip(names, zip(*rows, strict=True) if len(names) > 1 else [tuple(rows)], strict=False)
    for label, column in sorted(columns, key=itemgetter(0)):
        pieces += [[f'{before}{label}="'] * len(rows), _escaped(column)]
        before = '",'
    figures: Any = rows.values()
    pieces += [['"} ' if names else f"jitterscope_{name} "] * len(rows), _numbers(list(map(float, figures)))]
    text = ["\n"] * (len(rows) * (len(pieces) + 1))
    for place, piece in enumerate(pieces):
        text[place :: len(pieces) + 1] = piece
    return "".join(text)


def _escaped(texts: Sequence[Any]) -> Sequence[str]:
    try:
        whole = "".join(texts)
    except TypeError:  # ranks or partitions
        return _escaped(list(map(str, texts)))
    if any(special in whole for special in '\\\n"'):
        return [text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"") for text in texts]
    return texts


def _numbers(values: list[float]) -> list[str]:
    """msgspec writes them ten times as fast as `repr`, but lacks `inf` and `nan`, which Prometheus reads."""
    text = msgspec.json.encode(values).decode()
    return list(map(repr, values)) if "null" in text else text[1:-1].split(",")
