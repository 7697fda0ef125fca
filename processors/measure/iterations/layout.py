"""Finds where a server's iterations begin, and which kernel's grid gives their size."""

import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Ints
from jitterscope.processors.measure.intervals import frontiers
from jitterscope.processors.measure.kernel_names import has_block_per_token
from jitterscope.processors.measure.names import Names
from jitterscope.processors.stored import StoredValue

MARKS = NONE = -1
_LEAST_ITERATIONS, _MOST_KERNELS = 8, 4096
_UNEVEN = 2.5
"""An iteration with a prompt in it may run so many times the kernels of one without."""


class Layout(StoredValue, frozen=True):
    """Kernels are given by their places in the source's names."""

    anchor: int
    """The kernel that begins an iteration, or MARKS."""
    sizer: int
    """The kernel that has a block for each token, or NONE."""

    def starts(self, work: Events) -> Ints:
        """The rows at which iterations begin."""
        if self.anchor != MARKS:
            return np.flatnonzero(work.name == self.anchor)
        marked = np.flatnonzero(work.step >= 0)
        marks = work.step[marked]
        # Work of the iteration before may trail on another stream.
        latest = frontiers(marks, -1)[:-1]
        changed = np.append(True, marks[1:] != marks[:-1])[: len(marks)]
        return marked.compress((marks > latest) | (changed & (marks < latest - 2)))

    def sizes(self, work: Events, starts: Ints) -> Ints:
        """Of the iterations that begin at those rows and run to the end: declared, else by grid, else 0."""
        sizes = np.zeros(len(starts), np.int64)
        rows = np.flatnonzero(work.name[starts[0] :] == self.sizer) + starts[0]
        np.maximum.at(sizes, starts.searchsorted(rows, "right") - 1, _blocks(work.grid[rows]))
        if work.tokens is None:
            return sizes
        declared = np.maximum.reduceat(work.tokens, starts)
        return np.where(declared >= 0, declared, sizes)


def find_layout(work: Events, names: Names) -> Layout | None:
    marked = np.count_nonzero(work.step >= 0) * 2 > len(work)
    if (anchor := MARKS if marked else _anchor(work)) is None:
        return None
    starts = Layout(anchor, NONE).starts(work)
    iteration = starts.searchsorted(np.arange(len(work)), "right") - 1
    ranked = []
    for name in np.unique(work.name[work.are(Kind.COMPUTE) & (work.grid != 0)]).tolist():
        rows = np.flatnonzero((work.name == name) & (iteration >= 0))
        sizes = np.zeros(len(starts), np.int64)
        np.maximum.at(sizes, iteration[rows], _blocks(work.grid[rows]))
        if len(sizes := sizes[sizes > 0]) >= max(len(starts) - 1 - len(starts) // 20, 1):
            # The one whose grid ranges furthest. Rounding lets the name decide between near equals.
            reach = round(np.log2(sizes.max() / sizes.min()))
            ranked.append(
                (
                    reach,
                    has_block_per_token(names.texts[name]),
                    -sizes.min(),
                    len(rows),
                    names.texts[name],
                    name,
                )
            )
    return Layout(anchor, max(ranked)[-1] if ranked else NONE)


def _anchor(work: Events) -> int | None:
    """Of the kernels that come once an iteration, the one that follows the most idle time."""
    rows = np.flatnonzero(work.are(Kind.COMPUTE, Kind.GRAPH))
    names, once = work.name[rows], []
    graphs = np.flatnonzero(work.kind[rows] == Kind.GRAPH)
    for name in np.flatnonzero(np.bincount(names) >= _LEAST_ITERATIONS).tolist():
        places = np.flatnonzero(names == name)
        gaps = np.sort(np.diff(places))
        short, usual, long = gaps[len(gaps) // 10], gaps[len(gaps) // 2], gaps[-1 - len(gaps) // 10]
        if long <= _UNEVEN * short and usual <= _MOST_KERNELS and 2 * usual * len(places) > len(rows):
            once.append((usual, places, name))
    if len(graphs) >= _LEAST_ITERATIONS:
        # A kernel that mostly comes again with no graph between is a layer's, in a prompt.
        once = [each for each in once if np.median(np.diff(graphs.searchsorted(each[1])))]
        once = once or _around_graphs(names.astype(np.int64), graphs)
    if not once:
        return None
    longest = max(usual for usual, _, _ in once)
    once = [each for each in once if 4 * each[0] > 3 * longest]
    most = max(len(places) for _, places, _ in once)
    idle_ns = work.start_ns[rows] - frontiers(work.end_ns[rows], int(work.start_ns[0]))[:-1]
    return max((np.median(idle_ns[places]), name) for _, places, name in once if len(places) >= most - 1)[1]


def _around_graphs(names: Ints, graphs: Ints) -> list[tuple[int, Ints, int]]:
    """Where a decode is one row for a whole graph, a prompt has many times its rows. The kernels that come once an
    iteration are then the rarest of those that come between nearly every two graphs."""
    between = []
    for name in np.setdiff1d(np.flatnonzero(np.bincount(names) >= len(graphs) - 1), names[graphs]).tolist():
        places = np.flatnonzero(names == name)
        if 20 * len(np.unique(graphs.searchsorted(places))) >= 19 * len(graphs):
            between.append((len(names) // len(places), places, name))
    fewest = min((len(places) for _, places, _ in between), default=0)
    return [each for each in between if len(each[1]) <= fewest + 1]


def _blocks(grid: Ints) -> Ints:
    blocks: Ints = (grid & 2**31 - 1) * ((grid >> 31 & 0xFFFF) + 1) * ((grid >> 47) + 1)
    return blocks
