"""One pass over rows in order of start: what they add to each union of work, and what the gaps were."""

from collections.abc import Callable

import numpy as np

from jitterscope.compiled import compiled
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events, Ints
from jitterscope.processors.measure.intervals import advances, covered, frontiers, overruns

UNIONS = {
    "compute": (Kind.COMPUTE,),
    "comm": (Kind.COLLECTIVE, Kind.P2P),
    "busy": (Kind.COMPUTE, Kind.COLLECTIVE, Kind.P2P),
    "computing": (Kind.COMPUTE, Kind.GRAPH),
    "running": (Kind.COMPUTE, Kind.GRAPH, Kind.COLLECTIVE, Kind.P2P),
    "working": (Kind.COMPUTE, Kind.GRAPH, Kind.COLLECTIVE, Kind.P2P, Kind.COPY),
}
LAUNCH_GAP_NS = 2_000_000
"""A longer gap is not the cost of launching one kernel."""


@compiled
def sweep(
    events: Events,
    carried_ns: list[int],
    step: int,
    loader: Ints,
    previous: Ints,
    copies_in: Callable[[int], bool],
) -> tuple[Ints, tuple[int, int, int], int, Ints, int]:
    """`carried_ns` has each union's frontier, or NO_TIME. The next three are as in `TimeCounter`.

    Returns a row of frontiers and a row of time added; the gaps of input, launch and idle; the next `step`
    and `previous`; and how many kernels overrun.
    """
    swept_ns, gaps_ns, end_ns = np.array([carried_ns, [0] * len(UNIONS)]), (0, 0, 0), events.end_ns
    for place, (name, kinds) in enumerate(UNIONS.items()):
        rows = np.flatnonzero(events.are(*kinds))
        if not len(rows):
            continue
        start_ns = events.start_ns[rows]
        frontier_ns = frontiers(
            end_ns[rows], int(start_ns[0]) if carried_ns[place] == NO_TIME else carried_ns[place]
        )
        swept_ns[:, place] = frontier_ns[-1], advances(start_ns, frontier_ns).sum()
        if name == "working":
            steps = frontiers(events.step[rows], step)
            gaps_ns, step = _gaps(events, rows, frontier_ns[:-1], steps, loader, copies_in), int(steps[-1])
        elif name == "compute":
            previous = np.concatenate([previous, [start_ns, end_ns[rows], events.stream[rows]]], axis=1)
    return swept_ns, gaps_ns, step, previous[:, -1:].copy(), int(overruns(*previous).sum())


def _gaps(
    events: Events,
    rows: Ints,
    idle_from_ns: Ints,
    steps: Ints,
    loader: Ints,
    copies_in: Callable[[int], bool],
) -> tuple[int, int, int]:
    gap_ns = np.maximum(events.start_ns[rows] - idle_from_ns, 0)
    short, launch_ns = gap_ns < LAUNCH_GAP_NS, events.launch_ns[rows]
    input_gap = steps[1:] > steps[:-1]
    copies = np.flatnonzero(~short & (steps[1:] < 0) & events.are(Kind.COPY)[rows])
    input_gap[copies] = [copies_in(name) for name in events.name[rows[copies]].tolist()]
    input_ns = np.where(input_gap, gap_ns, covered(loader[0], loader[1], idle_from_ns, idle_from_ns + gap_ns))
    rest_ns = gap_ns - input_ns
    host_late_ns = int(rest_ns[short & ((launch_ns >= idle_from_ns) | (launch_ns == NO_TIME))].sum())
    return int(input_ns.sum()), host_late_ns, int(rest_ns.sum()) - host_late_ns
