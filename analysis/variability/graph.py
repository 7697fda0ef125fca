"""The causal graph over a dataset's columns, by their index. The target is 0."""

import graphlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from jitterscope.analysis.variability import names
from jitterscope.analysis.variability.result import Basis
from jitterscope.events.errors import InputError


def parse_edges(texts: Sequence[str]) -> list[tuple[str, str]]:
    """
    >>> parse_edges(["a>b>c, d -> c"])
    [('a', 'b'), ('b', 'c'), ('d', 'c')]
    """
    edges: list[tuple[str, str]] = []
    for chain in filter(str.strip, (chain for text in texts for chain in re.split("[,;]", text))):
        ends = [end.strip() for end in re.split("-?>|→", chain)]
        if len(ends) < 2 or not all(ends):
            raise InputError(f"--edges {chain.strip()!r} is no edge; write it like 'temp>freq', in quotes")
        edges += itertools.pairwise(ends)
    return edges


@dataclass
class Graph:
    columns: Sequence[str]
    edges: dict[tuple[int, int], Basis] = field(default_factory=dict)

    @classmethod
    def assumed(cls, columns: Sequence[str], declared: Sequence[tuple[int, int]]) -> "Graph":
        """The user's edges, then the known GPU edges that make no cycle. Other drivers act on the target."""
        graph = cls(columns)
        for cause, effect in declared:
            if not graph.add(cause, effect, "declared"):
                raise InputError(
                    f"--edges '{columns[cause]}>{columns[effect]}' closes a cycle; remove an edge"
                )
        nodes = [names.node(column) for column in columns]
        # A second measure of time may be a part of the target as well as an effect.
        if nodes[0] in (None, "duration", "outcome"):
            nodes = ["duration", *(None if node == "duration" else node for node in nodes[1:])]
        for cause, node in enumerate(nodes):
            child = names.CHILD.get(node or "")
            while child and child not in nodes:
                child = names.CHILD.get(child)
            for effect, other in enumerate(nodes):
                if child and other == child:
                    graph.add(cause, effect, "known")
            if node == "outcome" and nodes[0] == "duration":
                graph.add(0, cause, "known")
        for column in sorted(range(1, len(columns)), key=lambda column: len(graph.descendants(column))):
            if 0 not in graph.descendants(column):
                graph.add(column, 0, "default")
        return graph

    def add(self, cause: int, effect: int, basis: Basis) -> bool:
        """False if the edge would close a cycle."""
        if cause == effect or cause in self.descendants(effect):
            return False
        self.edges.setdefault((cause, effect), basis)
        return True

    def parents(self, node: int) -> list[int]:
        return sorted(cause for cause, effect in self.edges if effect == node)

    def children(self, node: int) -> list[int]:
        return sorted(effect for cause, effect in self.edges if cause == node)

    def descendants(self, node: int) -> set[int]:
        found, fresh = set[int](), {node}
        while fresh := {child for each in fresh for child in self.children(each)} - found:
            found |= fresh
        return found

    def drivers(self) -> list[int]:
        """The target's ancestors, each before its descendants."""
        order = graphlib.TopologicalSorter({node: self.parents(node) for node in range(len(self.columns))})
        return [node for node in order.static_order() if 0 in self.descendants(node)]
