"""A view of the table of events, and what the analyses of it share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Ints, Mask

KERNELS = ("compute", "comm")
GPU_WORK = (*KERNELS, "copy", "graph")
CALLS = ("runtime", "operator", "range", "host", "function")
NESTED = (*CALLS, "loop")


@dataclass(frozen=True)
class View:
    """Some events, and all of them, in which their parents and launchers are found."""

    events: pd.DataFrame
    whole: pd.DataFrame

    def of(self, *categories: str) -> pd.DataFrame:
        return self.events[self.events["category"].isin(categories)]

    def places(self, labels: "pd.Series[int] | pd.Index[int] | Ints") -> Ints:
        """The positions of some ids in `whole`; -1 for none."""
        return np.asarray(self.whole.index.get_indexer(pd.Index(labels)), np.int64)

    def nearest(self, wanted: Mask, places: Ints) -> Ints:
        """From each position in `whole`, the first wanted row among it and its ancestors; -1 for none."""
        return climb(self.places(self.whole["parent"]), wanted)[places]

    def standalone(self) -> pd.DataFrame:
        """The events, for writing. Where callers were filtered out, depths would nest the rest wrongly."""
        return self.events if len(self.events) == len(self.whole) else self.events.assign(depth=-1)


def between(view: View, start_ns: int | None, end_ns: int | None) -> View:
    whole = view.whole
    first = NO_TIME if start_ns is None else int(start_ns)
    last = MAX_TIME_NS if end_ns is None else int(end_ns)
    if last < first:
        raise ValueError(f"the slice ends ({last}) before it starts ({first})")
    start, end = whole["start_ns"].clip(first, last), whole["end_ns"].clip(first, last)
    inside = (end > start) | whole["start_ns"].between(first, last, "left")
    # What lies outside stays, with no length, as work inside may have been launched there.
    whole = with_exclusive_time(whole.assign(start_ns=start, end_ns=end, duration_ns=end - start))
    return View(whole[inside & whole.index.isin(view.events.index)], whole)


def climb(parent: Ints, wanted: Mask) -> Ints:
    """Each row's nearest wanted row, itself or above it, or -1. There is one more entry, for row -1."""
    found = np.append(np.where(wanted, np.arange(len(parent)), parent), -1)
    while not np.array_equal(further := found[found], found):
        found = further
    return found


def exclusive(events: pd.DataFrame, amounts: np.ndarray) -> np.ndarray:
    """Each row's amount less that of the calls directly in it. A loop's stays with its function."""
    parent = np.asarray(events.index.get_indexer(pd.Index(events["parent"])), np.int64)
    is_call = (events["category"] != "loop").to_numpy()
    own = np.append(np.where(is_call, amounts, 0), 0)
    np.subtract.at(own, climb(parent, is_call)[parent], own[:-1].copy())
    return own[:-1]


def with_exclusive_time(events: pd.DataFrame) -> pd.DataFrame:
    # Clocks that round can make children outlast their parent.
    return events.assign(exclusive_ns=np.maximum(exclusive(events, events["duration_ns"].to_numpy()), 0))


def plain(table: pd.DataFrame) -> pd.DataFrame:
    """With text in place of categoricals, whose unused values would haunt a small result."""
    keys = [key for key in table.index.names if key is not None]
    table = table.reset_index() if keys else table
    table = table.astype({c: str for c in table if isinstance(table[c].dtype, pd.CategoricalDtype)})
    return table.set_index(keys) if keys else table


def bin_edges(events: pd.DataFrame, bins: int) -> Ints:
    """Of equal spans of the events' time."""
    if bins < 1:
        raise ValueError(f"bins must be 1 or more, not {bins}")
    first, last = (int(events["start_ns"].min()), int(events["end_ns"].max())) if len(events) else (0, 0)
    return np.array([first + (last - first) * index // bins for index in range(bins + 1)])
