"""From rows to a causal graph with each driver's influence."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from jitterscope.analysis.variability import boosting
from jitterscope.analysis.variability.counterfactual import Cut, Fold, cuts_of, run_fold, weights
from jitterscope.analysis.variability.graph import Graph
from jitterscope.analysis.variability.mechanism import Mechanism, Pages
from jitterscope.analysis.variability.result import Edge, Explanation, Fit, Influence, Role
from jitterscope.analysis.variability.scan import FOLDS
from jitterscope.analysis.variability.screening import Screening
from jitterscope.analysis.variability.workers import Workers
from jitterscope.events.table import Floats, Ints

LEAST_WEIGHT = 0.01
_TEST_ROWS, _TEST_FOLDS = 15_000, 3
_COMMON_ROWS, _LEAST_CLUSTERS = 5000, 20


def explain(
    graph: Graph,
    rows: Floats,
    cluster: Ints,
    pages: Sequence[Pages],
    workers: Workers,
    progress: Callable[[int, int], None],
) -> Explanation:
    """Rows of one `cluster`, such as a GPU's runs, are not taken as independent.

    With `pages` each fold is fitted to its own pages, and else to the rows of the other folds.
    """
    names, rng, screening = graph.columns, np.random.default_rng(0), Screening(rows)
    for column in screening.effects(graph):
        del graph.edges[column, 0]
        graph.add(0, column, "data")
    row_id = _row_ids(rows)
    shuffled_id = rng.permutation(row_id.max() + 1)[row_id]
    distinct, cluster = np.unique(cluster, return_inverse=True)
    cluster = rng.permutation(len(distinct))[cluster] if len(distinct) >= _LEAST_CLUSTERS else shuffled_id
    # Trees can memorise a GPU by its usual temperature, so they must be validated on other clusters.
    # A mechanism validates on its last rows, hence the sort by cluster.
    order = np.lexsort((shuffled_id, cluster))
    rows, cluster, shuffled_id = rows[order], cluster[order], shuffled_id[order]
    shuffled = np.argsort(shuffled_id, kind="stable")
    tested = np.sort(shuffled[:_TEST_ROWS])
    _add_direct_edges(graph, rows[tested], shuffled_id[tested] % _TEST_FOLDS, workers)
    fold, common = shuffled_id % FOLDS, rows[shuffled[:_COMMON_ROWS]]
    weigh = partial(_weigh, graph, rows, fold, cluster, common, pages, workers, progress)
    found, fit = weigh()
    # These drivers improved the fit only as proxies: holding them fixed changes nothing. Remove them.
    while proxies := [
        driver
        for driver in graph.parents(0)
        if graph.edges[driver, 0] == "data" and abs(_denoised(found[driver, (0,)]) or 0) < LEAST_WEIGHT
    ]:
        for driver in proxies:
            del graph.edges[driver, 0]
        found, fit = weigh()
    return Explanation(
        influences=sorted(
            (_influence(graph, driver, found, screening) for driver in graph.drivers()),
            key=lambda influence: (-influence.weight, influence.name),
        ),
        edges=[
            Edge(
                names[cause], names[effect], basis, basis != "data", _denoised(found.get((cause, (effect,))))
            )
            for (cause, effect), basis in sorted(graph.edges.items())
        ],
        effects=[names[column] for column in sorted(graph.descendants(0))],
        unexplained=round(min((fit.rmse / fit.target_sd) ** 2, 1), 4),
        fit=fit,
        notes=[
            f"{names[a]} and {names[b]} seem tied through {names[0]} alone, so one may be its effect; "
            f"if so, say which, as in --edges '{names[0]}>{names[b]}'."
            for a, b in screening.ambiguous_pairs(graph)[:3]
        ],
    )


def _weigh(
    graph: Graph,
    rows: Floats,
    fold: Ints,
    cluster: Ints,
    common: Floats,
    pages: Sequence[Pages],
    workers: Workers,
    progress: Callable[[int, int], None],
) -> tuple[dict[Cut, list[float]], Fit]:
    """Each cut's weight with the ends of its interval, and the error."""
    typical, folds = np.median(rows, axis=0), []
    tasks = [
        partial(run_fold, graph, pages[k] if pages else rows[fold != k], rows[fold == k], common, typical)
        for k in range(FOLDS)
    ]
    for done in workers.run(tasks):
        folds.append(done)
        progress(len(folds), FOLDS)
    order = np.argsort(fold, kind="stable")
    target, cuts = rows[order, 0], cuts_of(graph)
    fit = _fit(folds, target, paged=bool(pages))
    if not cuts:
        return {}, fit
    # Curves from folds that share most rows differ less than refits would, hence the jackknife's factor and
    # Student's t. Trees, and folds with pages of their own, differ more than their mean is uncertain.
    factor = 2 if pages or fit.method == "boosted" else 3.18 * (FOLDS - 1) / FOLDS**0.5
    margin = factor * np.std([each.common for each in folds], axis=0, ddof=1)
    table = weights(target, np.hstack([each.targets for each in folds]), cluster[order], margin)
    return dict(zip(cuts, (table.round(4) + 0.0).tolist(), strict=True)), fit


def _row_ids(rows: Floats) -> Ints:
    """Equal rows share a number, and so a fold: a fit must not be tested on a copy of a training row."""
    mixed = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        bits = column.copy().view(np.uint64)
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) + bits
    distinct, row_id = np.unique(mixed, return_inverse=True)
    # With few distinct values, equal rows are coincidences and not copies.
    varied = len(distinct) > len(rows) / 4 and len(np.unique(rows[:, 0])) > 20
    return row_id if varied else np.arange(len(rows))


def _add_direct_edges(graph: Graph, rows: Floats, fold: Ints, workers: Workers) -> None:
    """A driver that acts through others acts directly too, if the held-out error is clearly worse without it."""
    splits = [(rows[fold != k], rows[fold == k]) for k in range(_TEST_FOLDS) if (fold != k).any()]
    assumed = graph.parents(0)
    kept = [driver for driver in graph.drivers() if driver not in assumed]
    while kept:
        trials = [kept, *([other for other in kept if other != driver] for driver in kept)]
        tasks = [partial(_errors, *side, assumed + trial) for trial in trials for side in splits]
        errors = np.concatenate(list(workers.run(tasks))).reshape(len(trials), -1)
        extra_errors = errors[1:] - errors[0]
        least = np.maximum(LEAST_WEIGHT * rows[:, 0].var(), 2 * extra_errors.std(axis=1) / np.sqrt(len(rows)))
        if (extra_errors.mean(axis=1) > least).all():
            break
        kept.pop(int((extra_errors.mean(axis=1) / least).argmin()))
    for driver in kept:
        graph.add(driver, 0, "data")


def _errors(training: Floats, held_out: Floats, parents: list[int]) -> Floats:
    return np.asarray((held_out[:, 0] - Mechanism.fit(training, 0, parents).predict(held_out)) ** 2)


def _denoised(found: list[float] | None) -> float | None:
    """The weight, with a slightly negative one as 0, because that comes from fitting noise."""
    if found is None:
        return None
    return 0.0 if found[0] < 0 and found[2] > -2 * LEAST_WEIGHT else found[0]


def _influence(graph: Graph, driver: int, found: dict[Cut, list[float]], screening: Screening) -> Influence:
    children = max((cut[1] for cut in found if cut[0] == driver), key=len)
    whole = found[driver, children]
    weight, low, high = _denoised(whole) or 0.0, whole[1], whole[2]
    paths = {child: abs(_denoised(found[driver, (child,)]) or 0) for child in children}
    taken = [child for child in children if paths[child] >= min(LEAST_WEIGHT, max(paths.values()))]
    through = [child for child in taken if child]
    role: Role = "direct" if not through else "both" if 0 in taken else "indirect"
    if abs(weight) < LEAST_WEIGHT and max(paths.values()) < LEAST_WEIGHT:
        role, through = "none", []
        acting = [cut[0] for cut, each in found.items() if cut[0] != driver and each[1] > LEAST_WEIGHT]
        nearest = max(acting, key=lambda other: abs(screening.correlation[driver, other]), default=None)
        if nearest and min(screening.correlation[0, driver], screening.correlation[driver, nearest]) > 0.3:
            role, through = "linked", [nearest]
    elif all(each[1] <= 0 <= each[2] for cut, each in found.items() if cut[0] == driver):
        role = "unclear"
    names = graph.columns
    return Influence(names[driver], weight, (low, max(high, weight)), role, [names[each] for each in through])


def _fit(folds: list[Fold], target: Floats, *, paged: bool) -> Fit:
    def size(parts: list[Floats]) -> float:
        return float(f"{np.sqrt(np.mean(np.concatenate(parts) ** 2)):.5g}")

    device = boosting.device_for(paged=paged)
    return Fit(
        method="boosted" if any(fold.boosted for fold in folds) else "additive",
        device=device or "cpu",
        external_memory=paged and device is not None,
        fitted_rows=sum(fold.fitted_rows for fold in folds) if paged else len(target),
        held_out_rows=len(target),
        rmse=size([fold.residual for fold in folds]),
        additive_rmse=size([fold.additive_residual for fold in folds]),
        target_sd=size([target - target.mean()]),
    )
