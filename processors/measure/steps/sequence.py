"""Steps from the kernel sequence, or windows while it has no period.

Every decision is taken at a fixed count of rows, so the cuts do not depend on how the rows were batched.
"""

import msgspec
import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Ints
from jitterscope.processors.measure.names import Names
from jitterscope.processors.measure.steps.cuts import NO_STEP, Cuts
from jitterscope.processors.measure.steps.election import Anchor, elect
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.stored import Stored

_FIRST_SEARCH_ROWS, _USUAL_SEARCH_ROWS, _MAX_SEARCH_ROWS = 32, 8192, 65_536
_MOST_ODD_SPANS = 8


class Sequence(Stored):
    anchor: Anchor | None = None
    look_at: int = _FIRST_SEARCH_ROWS
    """Without an anchor: the count of held rows at which to try the next election."""
    patience: int = _USUAL_SEARCH_ROWS
    """Rows to collect before an election, unless they arrive slowly. It doubles when an anchor fails."""
    windows_for: int = 0
    """Rows to cut into windows before looking for an anchor again."""
    at_cut: bool = False
    odd_spans: list[int] = []
    number: int = 0
    series: int = 0
    unit: int = 0

    def waits_for(self, settings: Settings) -> int:
        """The least number of held rows with which `cut` can find a cut."""
        return 0 if self.anchor or self.windows_for or not _may_search(settings) else self.look_at

    def cut(self, held: Events, names: Names, settings: Settings, final: bool) -> Cuts | None:
        """The next cuts, maybe none after a change of state; None once it needs more rows."""
        if self.windows_for or not _may_search(settings):
            return self._windows(held, settings.window_ns)
        if self.anchor:
            return self._cut_at_anchor(self.anchor, held, names.ids, final)
        return self._search(held, names, settings, final)

    def _search(self, held: Events, names: Names, settings: Settings, final: bool) -> Cuts | None:
        while len(held) >= self.look_at or (final and len(held)):
            seen, ending = held[: self.look_at], len(held) < self.look_at
            # From the first kernel, as the time to load a model says nothing of how slowly its steps come.
            computed_ns = seen.start_ns[seen.are(Kind.COMPUTE, Kind.GRAPH)]
            waited_ns = int(seen.start_ns[-1] - computed_ns.min(initial=seen.start_ns[-1]))
            rows = len(seen)
            last_chance = ending or rows >= _MAX_SEARCH_ROWS or (rows >= 1024 and waited_ns >= 120 * SECOND)
            slow = self.patience == _USUAL_SEARCH_ROWS and waited_ns >= (10 if rows >= 512 else 300) * SECOND
            self.look_at = min(rows * 2, _MAX_SEARCH_ROWS)
            if last_chance or slow or rows >= self.patience:
                self.anchor = elect(seen, names, period=settings.period, last_chance=last_chance)
                if self.anchor or last_chance:
                    self.windows_for = 0 if self.anchor else 16 * rows
                    self._start_series()
                    return Cuts("sequence", [], [])
        return None

    def _start_series(self) -> None:
        self.series += 1
        self.unit = self.anchor.period if self.anchor else 0
        self.at_cut, self.odd_spans, self.look_at = False, [], _FIRST_SEARCH_ROWS

    def _cut_at_anchor(self, anchor: Anchor, held: Events, name_ids: Ints, final: bool) -> Cuts | None:
        rows = anchor.rows(held)
        cuts, begin, period = Cuts("sequence", [], []), 0, anchor.period
        begin_row, limit_rows = 0, min(max(64 * period, _USUAL_SEARCH_ROWS), 4 * _MAX_SEARCH_ROWS)
        absent_rows = limit_rows if self.at_cut else max(limit_rows, _MAX_SEARCH_ROWS)
        places = anchor.places(held, rows, name_ids)
        seen_at = rows[places + anchor.back].tolist()
        for place, row, seen in zip(places.tolist(), rows[places].tolist(), seen_at, strict=True):
            span = place - begin
            if seen - begin_row > absent_rows:
                break
            if self.at_cut and span < 0.5 * period:
                continue
            whole = span <= 1.75 * period if self.at_cut else span == period
            cuts.rows.append(row)
            cuts.numbers.append(self.number if whole else NO_STEP)
            # A missed anchor merges two or three steps. Count each, to keep the numbers equal to other ranks'.
            self.number += next((steps for steps in (2, 3) if abs(span - steps * period) < 0.1 * period), 1)
            self.odd_spans = [] if whole else [*self.odd_spans, span]
            begin, begin_row, absent_rows, self.at_cut = place, row, limit_rows, True
            if len(self.odd_spans) == _MOST_ODD_SPANS:
                if max(self.odd_spans) > 1.25 * min(self.odd_spans):
                    return self._drop_anchor(cuts)
                self.anchor, self.odd_spans = msgspec.structs.replace(anchor, period=span), []
                return cuts
        # The rows since the last cut stay held, so that the next anchor cuts them too.
        if self.at_cut and (
            len(held) - begin_row > absent_rows or (final and len(rows) - begin > 8 * period)
        ):
            return self._drop_anchor(cuts)
        if len(held) - begin_row > absent_rows:
            cuts.rows.append(begin_row + absent_rows)
            cuts.numbers.append(NO_STEP)
            return self._drop_anchor(cuts)
        return cuts if cuts.rows else None

    def _drop_anchor(self, cuts: Cuts) -> Cuts:
        self.anchor, self.patience = None, min(2 * self.patience, _MAX_SEARCH_ROWS)
        return cuts

    def _windows(self, held: Events, window_ns: int) -> Cuts | None:
        work = np.flatnonzero(held.are_work)
        rows: list[int] = []
        for row in [*work[1:][np.diff(held.start_ns[work] // window_ns) > 0].tolist(), len(held)]:
            while row - (rows[-1] if rows else 0) > 4 * _MAX_SEARCH_ROWS:
                rows.append((rows[-1] if rows else 0) + 4 * _MAX_SEARCH_ROWS)
            rows.append(row)
        rows.pop()
        if self.windows_for and rows:
            rows = rows[: int(np.searchsorted(rows, self.windows_for)) + 1]
            self.windows_for = max(self.windows_for - rows[-1], 0)
        self.number += len(rows)
        return Cuts("windows", rows, list(range(self.number - len(rows), self.number))) if rows else None


def _may_search(settings: Settings) -> bool:
    return settings.steps != "windows"
