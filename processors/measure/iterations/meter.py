"""Turns a server's rows into windows of about a second, each with what its iterations cost."""

import msgspec
import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events, Floats, Ints
from jitterscope.processors.costs import Role
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.measure.iterations.cells import sum_cells
from jitterscope.processors.measure.iterations.layout import NONE, Layout
from jitterscope.processors.measure.iterations.table import IterationField, measure_iterations, time_by_name
from jitterscope.processors.measure.kernel_names import follows_context, follows_routing
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.steps.gauges import GAUGE_FIGURES, read_gauges
from jitterscope.processors.settings import SECOND
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Series, StepField, Steps

MOST_NAMES = 256
"""The time of any further kernel names is summed as `other`."""
MOST_ITERATION_ROWS = 2**16
_LEAST_ITERATIONS, _MOST_ITERATIONS = 16, 4096
"""In a window."""
_SERIES = Series("iterations")
_NO_SHAPES = np.zeros(2, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32)
_FIELDS = len(IterationField)


class IterationMeter(Stored):
    layout: Layout
    held: Events = msgspec.field(default_factory=lambda: Events.of([]))
    """The work of the iteration in progress."""
    samples: Events = msgspec.field(default_factory=lambda: Events.of([]))
    frontier_ns: int = NO_TIME
    columns: list[int] = msgspec.field(default_factory=lambda: [0])
    """The places in the source's names of those that have a column."""
    roles: list[int] = msgspec.field(default_factory=lambda: [int(Role.FIXED)])
    start_ns: Ints = msgspec.field(default_factory=lambda: np.zeros(1, np.int64))
    """This and `rows` have the last iteration that was reported, and then those of the open window."""
    rows: Floats = msgspec.field(default_factory=lambda: np.zeros((1, _FIELDS + len(GAUGE_FIGURES) + 1)))
    """Each IterationField, each gauge, and each column's time."""
    damaged: bool = False

    @property
    def lost(self) -> bool:
        """Whether its anchor has gone missing."""
        return len(self.held) > MOST_ITERATION_ROWS

    def feed(self, events: Events, names: Names, drops: Drops, final: bool) -> list[Steps]:
        """Takes the next rows in order of start."""
        is_work = events.are_work
        if not is_work.all():
            self.samples = Events.join([self.samples, events[np.flatnonzero(events.are(Kind.SAMPLE))]])[
                -4096:
            ]
            events = events[np.flatnonzero(is_work)]
        work = Events.join([self.held, events]) if len(self.held) else events
        starts = self.layout.starts(work)
        sizes = np.diff(starts, append=len(work))
        # The last iteration of a capture counts if it seems whole.
        whole = final and len(starts) and (len(starts) == 1 or sizes[-1] >= sizes[-2])
        whole = whole and (
            len(starts) > 1 or len(self.rows) == 1 or sizes[-1] >= self.rows[-1, IterationField.KERNELS]
        )
        stop = len(work) if whole else int(starts[-1]) if len(starts) else 0
        if len(starts) + bool(whole) > 1:
            self._measure(work[starts[0] : stop], starts[: None if whole else -1] - starts[0], names)
        self.held = work[stop:].copy()
        return self._windows(names, drops, final)

    def _measure(self, work: Events, starts: Ints, names: Names) -> None:
        table, self.frontier_ns = measure_iterations(work, starts, self.layout, self.frontier_ns)
        gauges = np.full((len(starts), len(GAUGE_FIGURES)), np.nan)
        if len(self.samples):
            # Each iteration takes the last readings before it.
            cut_ns = work.start_ns[starts].repeat(2)
            gauges = read_gauges(self.samples, cut_ns, names)[0][::2]
            old = np.flatnonzero(self.samples.start_ns < cut_ns[-1])[::-1]
            latest = old[np.unique(self.samples.name[old], return_index=True)[1]]
            self.samples = self.samples[np.append(np.sort(latest), np.arange(len(old), len(self.samples)))]
        column = self._columns_of(work, names)
        new = np.column_stack([table, gauges, time_by_name(work, starts, column, len(self.columns))])
        self.rows = np.concatenate([np.pad(self.rows, ((0, 0), (0, new.shape[1] - self.rows.shape[1]))), new])
        self.start_ns = np.append(self.start_ns, work.start_ns[starts])

    def _columns_of(self, work: Events, names: Names) -> Ints:
        column = np.full(len(names.texts), -1)
        column[self.columns] = np.arange(len(self.columns))
        if len(self.columns) < MOST_NAMES and len(new := np.flatnonzero(column[work.name] < 0)):
            for row in np.sort(new[np.unique(work.name[new], return_index=True)[1]])[
                : MOST_NAMES - len(self.columns)
            ]:
                column[name := int(work.name[row])] = len(self.columns)
                self.columns.append(name)
                self.roles.append(int(_role(names.texts[name], Kind(work.kind[row]))))
        return column.clip(0).take(work.name)

    def _windows(self, names: Names, drops: Drops, final: bool) -> list[Steps]:
        """A window ends before the first iteration of a new second, so that the ranks of a replica agree."""
        second, begin, windows = self.start_ns // SECOND, 1, []
        ends = np.flatnonzero(np.diff(second)) + 1
        while begin < len(second):
            later = ends[ends >= begin + _LEAST_ITERATIONS]
            end = min(int(later[0]) if len(later) else len(second), begin + _MOST_ITERATIONS)
            if end == len(second) and not final:
                break
            if self.damaged:
                count(drops, DropReason.UNJUDGED_STEPS, end - begin)
            else:
                windows.append(self._window(begin, end, names))
            begin, self.damaged = end, False
        self.start_ns, self.rows = self.start_ns[begin - 1 :].copy(), self.rows[begin - 1 :].copy()
        return windows

    def _window(self, begin: int, end: int, names: Names) -> Steps:
        rows = self.rows[np.minimum(np.arange(begin - 1, end + 1), len(self.rows) - 1)]
        rows[-1, IterationField.SIZE] *= end < len(self.rows)
        table, gauges, name_ns = np.split(rows, [_FIELDS, _FIELDS + len(GAUGE_FIGURES)], axis=1)
        if self.layout.sizer == NONE or table[1, IterationField.CONTEXT] >= 0:
            sizer = 0
        else:
            sizer = names.ids[self.layout.sizer]
        costs = sum_cells(table, name_ns, names.ids[self.columns], np.array(self.roles), int(sizer))
        busy_ns, figures = table[1:-1, IterationField.BUSY], np.full((1, len(StepField)), np.nan)
        figures[0, StepField.PERIOD] = (busy_ns + table[1:-1, IterationField.LEAD]).sum()
        figures[0, [StepField.TIME, StepField.WAIT]] = busy_ns.sum(), 0
        figures[0, StepField.COMM] = Role.TRANSFER in costs.roles
        known = np.isfinite(gauges[1:-1]).sum(0)
        figures[0, GAUGE_FIGURES] = np.where(known, np.nansum(gauges[1:-1], 0), np.nan) / np.maximum(known, 1)
        start_ns, last_ns = self.start_ns[[begin]], self.start_ns[[end - 1]]
        return Steps(
            _SERIES,
            last_ns // SECOND,
            start_ns,
            last_ns + int(busy_ns[-1]),
            figures,
            *_NO_SHAPES,
            costs=costs,
        )


def _role(name: str, kind: Kind) -> Role:
    if kind in (Kind.COLLECTIVE, Kind.P2P):
        # A receive waits for the stage before, and an exchange of tokens for the busiest expert.
        return Role.TRANSFER if kind == Kind.COLLECTIVE and not follows_routing(name) else Role.DATA
    return Role.ATTENTION if follows_context(name) else Role.DATA if follows_routing(name) else Role.FIXED
