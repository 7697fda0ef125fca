"""A job's heaviest kernel names, over all its sources."""

from jitterscope.processors.measure.names import OTHER
from jitterscope.processors.measure.stats.histograms import Histograms, name_stats
from jitterscope.processors.stored import Stored
from jitterscope.processors.views import KernelView

MOST_NAMES = 24
_LEAST_RECENT, _MOST_RECENT = 4, 16
"""Quantiles are of so many summaries, two for each source. A live source gives one every five seconds."""
_NOT_RECENT = 0, 0, 0, 0, 0, 0, 0.0
_STALE = 1024
"""A name that so many summaries in a row have lacked gives up its place."""


class JobKernels(Stored):
    totals: dict[str, tuple[int, int]] = {}
    """Calls and time since each name got its place. Until then, and after, it counts as `other`."""
    seen: dict[str, int] = {}
    added: int = 0
    recent: list[Histograms] = []

    def add(self, histograms: Histograms, sources: int) -> None:
        histograms = histograms.heaviest(2 * MOST_NAMES)
        self.added += 1
        self.recent.append(histograms)
        del self.recent[: -min(max(2 * sources, _LEAST_RECENT), _MOST_RECENT)]
        seen, totals = self.seen, self.totals
        for name, (calls, total_ns) in histograms.totals().items():
            if name in seen or (name != OTHER and self._makes_room(total_ns)):
                seen[name] = self.added
            else:
                name = OTHER
            known_calls, known_ns = totals.get(name, (0, 0))
            totals[name] = (known_calls + calls, known_ns + total_ns)

    def _makes_room(self, total_ns: int) -> bool:
        if len(self.seen) >= MOST_NAMES:
            weakest = min(
                self.seen, key=lambda kept: self.totals[kept][1] * (self.seen[kept] > self.added - _STALE)
            )
            if self.seen[weakest] > self.added - _STALE and self.totals[weakest][1] >= total_ns:
                return False
            del self.seen[weakest], self.totals[weakest]
        return True

    def views(self) -> list[KernelView]:
        merged = Histograms.merge(self.recent, set(self.seen))
        recent = dict(zip(merged.names, name_stats(merged), strict=False))
        views = []
        for name, (calls, total_ns) in sorted(self.totals.items(), key=lambda item: -item[1][1]):
            _, _, _, p50_ns, p99_ns, _, variability = recent.get(name, _NOT_RECENT)
            views.append(KernelView(name, calls, total_ns, p50_ns, p99_ns, round(variability, 5)))
        return views
