"""What each event waited for. Events are named by their position in the table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jitterscope.analysis.trace.events import GPU_WORK
from jitterscope.collectors.reading.manifest import About
from jitterscope.events.kinds import Kind, comm_kind
from jitterscope.events.table import Ints

_BLOCKING = re.compile(r"(cuda|hip|cu)\w*(Synchronize|Free)|(cuda|hip|cu)Memcpy")
_MPI_COLLECTIVE = re.compile(r"P?MPI_(All|Barrier|Reduce_scatter|Init|Finalize)", re.IGNORECASE)


class Dependencies:
    def __init__(self, events: pd.DataFrame, captures: Sequence[About]) -> None:
        self.events = events = events.reset_index(names="id")
        self.start, self.end = events["start_ns"].to_numpy(), events["end_ns"].to_numpy()
        self.launcher = np.asarray(pd.Index(events["id"]).get_indexer(pd.Index(events["launcher"])), np.int64)
        self.on_gpu = events["category"].isin(GPU_WORK).to_numpy()
        self._work = work = events[self.on_gpu]
        streams = [work[key] for key in ("capture", "gpu", "stream")]
        self.after = self._column(work.index.to_series().groupby(streams).shift(fill_value=-1))
        """For GPU work, the work before it on its stream."""
        self.other_work = self._latest_ended(work, "start_ns", ["capture", "gpu"])
        """For GPU work, the work on its GPU that ended last before it began."""
        self.awaited = self._awaited()
        """For GPU work, the work on another stream that it waited for; for a host call, the work or the send."""
        self.last_to_arrive = self._last_to_arrive(captures)
        """For a rank's part in a collective, the part of the rank that came last."""

    def _column(self, values: "pd.Series[int]") -> Ints:
        column = np.full(len(self.events), -1)
        column[values.index] = values
        return column

    def _latest(
        self, asked: pd.DataFrame, at: "pd.Series[int]", among: "pd.Series[int]", keys: list[str]
    ) -> Ints:
        """For each asked row, the row with the same keys whose `among` is the latest up to its `at`."""
        left = (
            asked[keys].astype(np.int64).assign(time=at.astype(np.int64)).sort_values("time", kind="stable")
        )
        right = (
            self.events.loc[among.index, keys]
            .astype(np.int64)
            .assign(time=among.astype(np.int64), row=among.index)
        )
        found = pd.merge_asof(left, right.sort_values("time", kind="stable"), on="time", by=keys)["row"]
        return self._column(found.fillna(-1).astype(np.int64).set_axis(left.index))

    def _latest_ended(self, asked: pd.DataFrame, column: str, keys: list[str]) -> Ints:
        return self._latest(asked, asked[column], self._work.query("duration_ns > 0")["end_ns"], keys)

    def _awaited(self) -> Ints:
        events = self.events
        calls = events[(events["category"] == "runtime") & _named(events, _BLOCKING)]
        awaited = self._latest_ended(calls, "end_ns", ["capture"])
        # A copy call waits for its own copy alone, and a stream's synchronisation for that stream.
        launched = self._work[self.launcher[self._work.index] >= 0]
        awaited[events["name"].str.contains("Memcpy", regex=False).to_numpy(bool)] = -1
        copies = launched.index[self.end[launched.index] <= self.end[self.launcher[launched.index]]]
        own = copies[np.isin(self.launcher[copies], calls.index)]
        awaited[self.launcher[own]] = own
        syncs = events[(events["category"] == "sync") & (self.launcher >= 0)]
        of_stream = syncs.query("name == 'Stream Sync'")
        call = self.launcher[of_stream.index]
        ends = events["end_ns"].iloc[call].set_axis(of_stream.index)
        awaited[call] = self._latest(of_stream, ends, self._work["end_ns"], ["capture", "stream"])[
            of_stream.index
        ]
        self._add_stream_waits(awaited, syncs.query("name == 'Stream Wait Event' and awaited > 0"))
        self._add_messages(awaited)
        return awaited

    def _add_stream_waits(self, awaited: Ints, waits: pd.DataFrame) -> None:
        work, keys = self._work.dropna(subset="launch_ns"), ["capture", "stream"]
        # Correlations count up as calls are made: the event follows what was launched before it was recorded.
        source = self._latest(waits.assign(stream=waits["peer"]), waits["awaited"], work["correlation"], keys)
        held = self._latest(waits, -waits["correlation"], -work["correlation"][::-1], keys)
        rows = np.flatnonzero((source >= 0) & (held >= 0))
        rows = rows[np.argsort(self.end[source[rows]], kind="stable")]
        awaited[held[rows]] = source[rows]

    def _add_messages(self, awaited: Ints) -> None:
        """The n-th message from one rank to another is the n-th that it receives."""
        sends, receives = (self.events[self.events["category"] == kind] for kind in ("send", "receive"))
        keys = ["rank", "peer", "bytes"]
        ends = [
            rows[keys].astype(np.int64).assign(number=rows.groupby(keys).cumcount(), row=rows.index)
            for rows in (sends, receives.assign(rank=receives["peer"], peer=receives["rank"]))
        ]
        pairs = ends[0].merge(ends[1], on=[*keys, "number"])
        awaited[pairs["row_y"]] = pairs["row_x"]

    def _last_to_arrive(self, captures: Sequence[About]) -> Ints:
        """That is the shortest part: clocks of different hosts cannot be compared."""
        events = self.events
        kernels = [
            name
            for name in events.loc[events["category"] == "comm", "name"].unique()
            if comm_kind(name) is Kind.COLLECTIVE
        ]
        parts = events[
            (events["name"].isin(kernels) & self.on_gpu)
            | (_named(events, _MPI_COLLECTIVE) & (events["depth"] >= 0))
        ]
        own = parts.groupby(["capture", "gpu", "name", "step"], observed=True)
        parts = parts.assign(
            group=[captures[capture].group for capture in parts["capture"]],
            number=own.cumcount(),
            among=own["rank"].transform("size"),
        )
        shared = parts.groupby(["group", "name", "step", "among", "number"], observed=True)
        last = shared["duration_ns"].transform("idxmin").astype(np.int64)
        return self._column(last[parts["rank"].to_numpy() != events["rank"].to_numpy()[last]])


def _named(events: pd.DataFrame, pattern: re.Pattern[str]) -> "pd.Series[bool]":
    return events["name"].isin([name for name in events["name"].unique() if pattern.match(name)])
