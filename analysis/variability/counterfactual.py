"""What the target would have been with a driver held fixed, and how much of its variance that removes."""

from dataclasses import dataclass

import numpy as np

from jitterscope.analysis.variability.graph import Graph
from jitterscope.analysis.variability.mechanism import Mechanism, Pages
from jitterscope.events.table import Floats, Ints

Cut = tuple[int, tuple[int, ...]]
"""A driver, and those of its children for which it is held fixed."""

_RESAMPLES, _MOST_CLUSTERS = 1000, 1000


@dataclass(frozen=True)
class Fold:
    targets: Floats
    """By cut, the target of each held-out row."""
    common: Floats
    """By cut, its weight on rows that all folds share, so that differences come from the fits alone."""
    residual: Floats
    additive_residual: Floats
    fitted_rows: int
    boosted: bool


def cuts_of(graph: Graph) -> list[Cut]:
    """For each driver all its edges that lead to the target, and each of them alone."""
    cuts, leading = [], {0, *graph.drivers()}
    for driver in graph.drivers():
        children = tuple(child for child in graph.children(driver) if child in leading)
        cuts += [(driver, children), *((driver, (child,)) for child in children)]
    return list(dict.fromkeys(cuts))


def run_fold(
    graph: Graph, training: Floats | Pages, held_out: Floats, common: Floats, typical: Floats
) -> Fold:
    nodes = [node for node in [*graph.drivers(), 0] if graph.parents(node) or node == 0]
    mechanisms = {node: Mechanism.fit(training, node, graph.parents(node)) for node in nodes}
    rows, count = np.concatenate([held_out, common]), len(held_out)
    residuals = {node: rows[:, node] - mechanism.predict(rows) for node, mechanism in mechanisms.items()}
    targets = []
    for driver, children in cuts_of(graph):
        intervened, changed = rows.copy(), set[int]()
        for node, mechanism in mechanisms.items():
            if node in children or changed.intersection(mechanism.parents):
                intervened[:, driver] = typical[driver] if node in children else rows[:, driver]
                intervened[:, node] = mechanism.predict(intervened) + residuals[node]
                changed.add(node)
        targets.append(intervened[:, 0].copy())
    found, target = np.reshape(targets, (-1, len(rows))), mechanisms[0]
    return Fold(
        found[:, :count],
        1 - found[:, count:].var(axis=1) / (common[:, 0].var() or np.inf),
        residuals[0][:count],
        held_out[:, 0] - target.curves.predict(held_out[:, target.parents]),
        target.fitted_rows,
        target.trees is not None,
    )


def weights(target: Floats, held_fixed: Floats, cluster: Ints, margin: Floats) -> Floats:
    """By cut: its weight, and the ends of a 95% interval that resamples whole clusters and adds the fit's `margin`."""
    cluster = np.unique(cluster, return_inverse=True)[1] % _MOST_CLUSTERS
    count = int(cluster.max()) + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    draws = np.vstack([np.ones(count), draws])
    rows = draws @ np.bincount(cluster)

    def variances(values: Floats) -> Floats:
        values = values - values.mean()
        mean, square = (draws @ np.bincount(cluster, each) / rows for each in (values, values**2))
        return np.asarray(square - mean**2)

    whole = variances(target)
    shares = 1 - np.array([variances(values) for values in held_fixed]) / np.maximum(whole, 1e-9 * whole[0])
    weight, (low, high) = shares[:, 0], np.quantile(shares[:, 1:], [0.025, 0.975], axis=1)
    below, above = np.hypot(weight - low, margin), np.hypot(high - weight, margin)
    return np.column_stack([weight, np.maximum(weight - below, -99), np.minimum(weight + above, 1)])
