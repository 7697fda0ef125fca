"""What each size of iteration has cost one source of a server while it was healthy."""

import msgspec
import numpy as np

from jitterscope.events.table import Floats, Ints, Mask
from jitterscope.processors.costs import CONTEXT_BITS, CellField, Costs, Role
from jitterscope.processors.robust import quantile
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

MOST_CELLS, MOST_NAMES = 1024, 256
_FIXED, _DATA = int(Role.FIXED), int(Role.DATA)
_MEANS = [CellField.SIZE, CellField.CONTEXT, CellField.KERNELS, CellField.GAPS]


class CostTable(Stored, dict=True):
    """A cell learns from its first few windows and then stays as it is, so that a drift stands out against it."""

    costs: Costs | None = None
    visits: Floats = msgspec.field(default_factory=lambda: np.zeros(0))
    """How many windows have had each cell."""
    name_stats: Floats = msgspec.field(default_factory=lambda: np.zeros((0, 3)))
    """For each name: the windows that had it, those that could compare it, and its summed relative deviation."""
    gauges: Floats = msgspec.field(default_factory=lambda: np.full(len(StepField), np.nan))
    windows: int = 0
    index: float = 1.0
    """The last ratio of actual to usual kernel time. `own_loss` is the loss that went with it."""
    own_loss: float = 0.0

    def __post_init__(self) -> None:
        self._of: Costs | None = None
        """The costs that `aligned` last prepared its arrays for."""

    def aligned(self, window: Costs) -> tuple[Ints, Ints, Floats, Floats, Mask]:
        """Our names and then the window's others, their roles, both sides' times under them, and which are new."""
        assert self.costs is not None
        ours = self.costs
        if self._of is not ours:
            seen, compared, deviation = self.name_stats.T
            # A kernel whose time varies at one size follows the data, whatever its name.
            varies = (
                (deviation > THRESHOLDS.data_deviation * compared) & (ours.roles == _FIXED) & (len(seen) > 2)
            )
            self._own = (
                np.where(varies, _DATA, ours.roles),
                ours.name_ns.astype(float),
                seen < THRESHOLDS.least_rounds,
            )
            self._of, self._places = ours, {name: place for place, name in enumerate(ours.names.tolist())}
        names, (roles, known_ns, is_new) = ours.names, self._own
        place = np.array([self._places.get(name, -1) for name in window.names.tolist()], int)
        if more := np.count_nonzero(extra := place < 0):
            place[extra] = len(names) + np.arange(more)
            names, roles = np.append(names, window.names[extra]), np.append(roles, window.roles[extra])
            known_ns = np.column_stack([known_ns, np.zeros((len(known_ns), more))])
            is_new = np.append(is_new, extra[extra])
        actual_ns = np.zeros((len(window.keys), len(names)))
        actual_ns[:, place] = window.name_ns
        return names, roles, actual_ns, known_ns, is_new

    def is_outgrown_by(self, window: Costs | None) -> bool:
        """Whether it has a larger decode than any of ours, whose gaps cannot be judged until it is learned."""
        if window is None or self.costs is None:
            return False
        theirs, ours = (
            (each.keys >> CONTEXT_BITS + 1).max(initial=0, where=each.keys & 1 == 1)
            for each in (window, self.costs)
        )
        return bool(theirs > ours)

    def add_unmatched(self, window: Costs, unmatched: Mask) -> None:
        """Takes the kernels' times of decodes. Their gaps are taken to be those of the nearest size."""
        ours = self.costs
        new = unmatched & ~np.isin(window.keys, ours.keys) & (window.keys & 1 == 1) if ours else unmatched[:0]
        if not ours or not new.any() or not (decodes := ours.cells[ours.keys & 1 == 1]).size:
            return
        _, _, actual_ns, _, is_new = self.aligned(window)
        # While kernels are slower, a new name may be the fault.
        new &= (actual_ns @ is_new == 0) | (self.index < 1 + THRESHOLDS.least_change)
        cells = window.cells[new]
        cells[:, CellField.GAPS] = np.interp(
            cells[:, CellField.SIZE], decodes[:, CellField.SIZE], decodes[:, CellField.GAPS]
        )
        cells[:, CellField.LEADS] = 0
        if self.index < 1 + THRESHOLDS.least_change:
            self._add(window.keys[new], cells, actual_ns[new], self._widened(window))
        else:
            self._add(window.keys[new], cells, actual_ns[new, : len(ours.names)] / self.index, ours)

    def learn(self, window: Costs, figures: Floats, for_good: bool = True) -> None:
        """Unless `for_good`, old cells go on learning, as when a whole recording is the baseline."""
        self.windows += 1
        enough = THRESHOLDS.cell_windows if for_good else np.inf
        if self.windows <= enough:
            self.gauges = np.where(
                np.isnan(self.gauges),
                figures,
                self.gauges + np.nan_to_num(figures - self.gauges) / self.windows,
            )
        if (
            self.costs is None
            or (self.costs.sizer is None) != (window.sizer is None)
            or not len(self.costs.names)
        ):
            self.costs, self.visits = window, np.ones(len(window.keys))
            self.name_stats = np.tile([1.0, 0, 0], (len(window.names), 1))
            return
        ours = self.costs
        place = np.minimum(ours.keys.searchsorted(window.keys), len(ours.keys) - 1)
        old = ours.keys[place] == window.keys
        if old.all() and self.visits[place].min() >= enough and self.windows > THRESHOLDS.full_rounds:
            self.visits[place] += 1
            return
        _, _, actual_ns, known_ns, _ = self.aligned(window)
        ours = self._widened(window)
        self._note_names(
            actual_ns, known_ns[place], window.cells[:, CellField.COUNT] * old * (window.keys & 1)
        )

        cells, rows, seen = ours.cells.copy(), place[old], window.cells[old]
        young = self.visits[rows] < enough
        cells[rows, CellField.COUNT] += seen[:, CellField.COUNT] * young
        cells[rows, CellField.LEADS] += seen[:, CellField.LEADS] * young
        weight = (young * seen[:, CellField.COUNT] / cells[rows, CellField.COUNT])[:, None]
        cells[rows[:, None], _MEANS] += weight * (seen[:, _MEANS] - cells[rows[:, None], _MEANS])
        lead_weight = young * seen[:, CellField.LEADS] / np.maximum(cells[rows, CellField.LEADS], 1)
        cells[rows, CellField.LEAD] += lead_weight * (seen[:, CellField.LEAD] - cells[rows, CellField.LEAD])
        known_ns = known_ns.copy()
        known_ns[rows] += weight * (actual_ns[old] - known_ns[rows])
        self.visits[rows] += 1

        pauses = ours.pause_share
        pauses += (window.pause_share - pauses) / self.windows * (self.windows <= THRESHOLDS.full_rounds)
        ours = msgspec.structs.replace(ours, cells=cells, name_ns=known_ns, pause_share=pauses)
        self._add(window.keys[~old], window.cells[~old], actual_ns[~old], ours)

    def _widened(self, window: Costs) -> Costs:
        """Our costs with a column for each of the window's other names, in the order of `aligned`."""
        assert self.costs is not None
        ours, extra = self.costs, np.array([name not in self._places for name in window.names.tolist()], bool)
        if not extra.any():
            return ours
        self.name_stats = np.pad(self.name_stats, ((0, extra.sum()), (0, 0)))
        names, roles = np.append(ours.names, window.names[extra]), np.append(ours.roles, window.roles[extra])
        name_ns = np.pad(ours.name_ns, ((0, 0), (0, extra.sum())))
        return msgspec.structs.replace(ours, names=names, roles=roles, name_ns=name_ns)

    def _add(self, keys: Ints, cells: Floats, name_ns: Floats, ours: Costs) -> None:
        keys, visits = np.append(ours.keys, keys), np.append(self.visits, np.ones(len(keys)))
        kept = np.argsort(keys)
        if len(keys) > MOST_CELLS:  # the old cells that were met least make room
            worth = np.where(np.arange(len(keys)) < len(ours.keys), visits, np.inf)
            kept = kept[np.isin(kept, np.argsort(-worth, kind="stable")[:MOST_CELLS])]
        times_ns = np.concatenate([ours.name_ns, name_ns])[kept, :MOST_NAMES].astype(np.float32)
        named = ours.names[:MOST_NAMES], ours.roles[:MOST_NAMES]
        self.costs = Costs(
            keys[kept],
            np.concatenate([ours.cells, cells])[kept],
            *named,
            times_ns,
            ours.pause_share,
            ours.sizer,
        )
        self.visits, self.name_stats = visits[kept], self.name_stats[:MOST_NAMES]

    def _note_names(self, actual_ns: Floats, known_ns: Floats, weights: Floats) -> None:
        """`weights` picks the decodes at known sizes."""
        stats = self.name_stats
        both = weights[:, None] * (actual_ns * known_ns > 0)
        actual, usual = (both * actual_ns).sum(0), (both * known_ns).sum(0)
        if (compared := (usual > 0) & (stats[:, 1] < THRESHOLDS.full_rounds)).any():
            ratio = actual[compared] / usual[compared]
            stats[compared, 1] += 1
            stats[compared, 2] += np.minimum(np.abs(ratio / quantile(ratio) - 1), 1 / 2)
        stats[:, 0] += actual_ns.any(0)
