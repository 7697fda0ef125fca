"""Uses correlations to find the columns that are effects of the target, and not its causes."""

import itertools

import numpy as np

from jitterscope.analysis.variability.additive import Additive
from jitterscope.analysis.variability.graph import Graph
from jitterscope.events.table import Floats

_MOST_ROWS = 10_000


class Screening:
    """Each column is replaced by the target's fitted curve on it, so that nonlinear relations count too."""

    def __init__(self, rows: Floats) -> None:
        rows = rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]]
        target = rows[:, :1]
        scores = [target[:, 0], *(_curve(column[:, None], target[:, 0]) for column in rows.T[1:])]
        self.correlation = _correlations(scores)
        self.given_target = _correlations([score - _curve(target, score) for score in scores])
        self._standard_error = 1 / np.sqrt(len(rows))

    def effects(self, graph: Graph) -> list[int]:
        """Columns correlated with the sure causes only through the target, which another cause never is."""
        causes = self._sure_causes(graph)
        return [
            column
            for column in self._undecided(graph, causes)
            if any(self._linked_through_target(cause, column) for cause in causes)
            and all(self._independent_given_target(cause, column) for cause in causes)
        ]

    def ambiguous_pairs(self, graph: Graph) -> list[tuple[int, int]]:
        """Pairs of which one may be an effect, though the data cannot show which."""
        undecided = self._undecided(graph, self._sure_causes(graph))
        return [pair for pair in itertools.combinations(undecided, 2) if self._linked_through_target(*pair)]

    def _sure_causes(self, graph: Graph) -> list[int]:
        """The known causes, and any two much less correlated than a path through the target would make them."""
        with_target, parents = self.correlation[0], graph.parents(0)
        sure = {column for column in parents if graph.edges[column, 0] != "default" or graph.parents(column)}
        for a, b in itertools.combinations(parents, 2):
            through_target = with_target[a] * with_target[b]
            if through_target - self.correlation[a, b] > max(0.6 * through_target, 4 * self._standard_error):
                sure |= {a, b}
        return [column for column in sorted(sure) if with_target[column] > 0.2]

    def _undecided(self, graph: Graph, causes: list[int]) -> list[int]:
        return [
            column
            for column in graph.parents(0)
            if graph.edges[column, 0] == "default" and column not in causes and not graph.parents(column)
        ]

    def _linked_through_target(self, a: int, b: int) -> bool:
        correlated = self.correlation[a, b] > max(0.15, 6 * self._standard_error)
        return bool(correlated) and self._independent_given_target(a, b)

    def _independent_given_target(self, a: int, b: int) -> bool:
        return bool(abs(self.given_target[a, b]) < max(0.05, 3 * self._standard_error))


def _curve(x: Floats, y: Floats) -> Floats:
    return Additive.fit(x, y).predict(x)


def _correlations(columns: list[Floats]) -> Floats:
    centred = np.array([column - column.mean() for column in columns])
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    return np.asarray(centred @ centred.T)
