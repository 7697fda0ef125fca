"""Stage 1 measures: batches in, summaries out. Sources with different routes need not share one."""

from collections.abc import Mapping

import msgspec
import numpy as np

from jitterscope.events.records import Batch, Tick
from jitterscope.events.source import SourceKey
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Events
from jitterscope.processors.clock import Clock
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.measure.clock_steps import rows_after_step_back, stuck_watermark, usable_watermark
from jitterscope.processors.measure.coverage import Coverage
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator
from jitterscope.processors.measure.stream import SourceStream
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Summary

MAX_CAPTURES = 100_000


class Tally(Stored):
    """What has been taken in from one rank of a job, over all its runs."""

    kernels: int = 0
    skipped: Drops = {}
    heard_ns: int = 0


class Stage1State(Stored):
    streams: dict[SourceKey, SourceStream] = {}
    captures: dict[tuple[str, int, str], Coverage] = {}
    """By job, rank and capture; the least recently used first."""
    tallies: dict[str, dict[int, Tally]] = {}
    skipped: Drops = {}
    clock: Clock = msgspec.field(default_factory=Clock)


class Stage1:
    def __init__(
        self, settings: Settings, state: Stage1State | None = None, backend: Backend = NumpyAccumulator
    ) -> None:
        self.settings, self.state, self.backend = settings, state or Stage1State(), backend

    @property
    def skipped(self) -> Mapping[str, int]:
        return self.state.skipped

    def tallies(self) -> dict[tuple[str, int], Tally]:
        return {
            (job, rank): tally for job, ranks in self.state.tallies.items() for rank, tally in ranks.items()
        }

    def refusal(self, batch: Batch) -> str | None:
        """Why the batch would be refused, if it would."""
        source, state = batch.source, self.state
        if source.key in state.streams:
            return None
        if len(state.streams) >= self.settings.max_sources:
            return f"the limit of {self.settings.max_sources} sources is reached"
        if (
            source.job not in state.tallies
            and len(state.tallies) >= self.settings.max_jobs
            and len({key[0] for key in state.streams}) >= self.settings.max_jobs
        ):
            return f"the limit of {self.settings.max_jobs} jobs is reached"
        return None

    def feed(self, batch: Batch) -> list[Summary]:
        state, source = self.state, batch.source
        if self.refusal(batch):
            count(state.skipped, DropReason.REFUSED, batch.stop - batch.first)
            return []
        drops: Drops = {}
        coverage = self._coverage(batch)
        repeated = coverage.ended or batch.stop < coverage.stop
        events, fills = coverage.take(batch, drops)
        if source.rank not in state.tallies.get(source.job, ()):
            self._make_room(source.job)
        tally = state.tallies.setdefault(source.job, {}).setdefault(source.rank, Tally())
        tally.kernels += sum(int(np.count_nonzero(rows.are_kernels)) for rows in (events, fills) if rows)
        tally.heard_ns = state.clock.elapsed_ns
        count(drops, DropReason.LATE, len(fills))

        summaries = []
        if len(events) or not repeated:
            summaries = self._measure(batch, events, drops)
            coverage.ended = batch.ends_capture or batch.ends_source
        if batch.ends_source and (summaries or self._is_between_captures(batch)):
            summaries = [*summaries[:-1], self._end(source.key, summaries[-1:], drops)]
        for reason, amount in drops.items():
            count(tally.skipped, reason, amount)
            count(state.skipped, reason, amount)
        return summaries

    def tick(self, tick: Tick) -> list[Summary]:
        """Ends the sources that have long been silent, and forgets their jobs' tallies."""
        state = self.state
        state.clock.advance(tick)
        oldest_ns = state.clock.elapsed_ns - self.settings.forget_ns
        for job in [
            job for job, ranks in state.tallies.items() if all(t.heard_ns < oldest_ns for t in ranks.values())
        ]:
            del state.tallies[job]
        silent = [key for key, stream in state.streams.items() if stream.heard_ns < oldest_ns]
        return [self._end(key, [], state.skipped) for key in silent]

    def _make_room(self, job: str) -> None:
        """For the tally of one more rank of this job. Those of ended jobs and ranks go, the oldest first."""
        tallies, settings = self.state.tallies, self.settings
        if job not in tallies and len(tallies) >= settings.max_jobs:
            live_jobs = {key[0] for key in self.state.streams}
            ended_jobs = sorted(
                (max(tally.heard_ns for tally in ranks.values()), place, name)
                for place, (name, ranks) in enumerate(tallies.items())
                if name not in live_jobs
            )
            for *_, name in ended_jobs[: len(tallies) + 1 - settings.max_jobs]:
                del tallies[name]
        if (excess := sum(map(len, tallies.values())) + 1 - settings.max_sources) > 0:
            live = {(key[0], key[2]) for key in self.state.streams}
            ended = sorted((tally.heard_ns, key) for key, tally in self.tallies().items() if key not in live)
            # A hundredth at a time, as this search is too slow to repeat for each rank of a large job.
            for _, (name, rank) in ended[: excess + settings.max_sources // 100]:
                del tallies[name][rank]
                if not tallies[name]:
                    del tallies[name]

    def _coverage(self, batch: Batch) -> Coverage:
        captures, key = self.state.captures, (batch.source.job, batch.source.rank, batch.capture)
        coverage = captures[key] = captures.pop(key, Coverage())
        if len(captures) > MAX_CAPTURES:
            del captures[next(iter(captures))]
            count(self.state.skipped, DropReason.FORGOTTEN_CAPTURES)
        return coverage

    def _is_between_captures(self, batch: Batch) -> bool:
        stream = self.state.streams.get(batch.source.key)
        return stream is not None and not stream.capture

    def _measure(self, batch: Batch, events: Events, drops: Drops) -> list[Summary]:
        streams, key, summaries = self.state.streams, batch.source.key, []
        stream = streams[key] = streams.get(key) or SourceStream.new(batch.source, self.backend)
        if stream.capture not in ("", batch.capture):
            summaries.append(stream.advance(Events.of(), MAX_TIME_NS, None, self.settings, drops))
        if (after := rows_after_step_back(batch, events, stream.watermark_ns)) is not None:
            # The time before the step and the time after it are measured apart, as two captures are.
            count(drops, DropReason.CLOCK_STEPS)
            summaries.append(stream.advance(events[~after], MAX_TIME_NS, None, self.settings, drops))
            stream.segmenter.cutter.resume(int(events.start_ns[after].min(initial=MAX_TIME_NS)))
            events, stream.stuck_watermark_ns = events[after], stuck_watermark(batch, events[after])
        stream.source, stream.capture = batch.source, batch.capture
        stream.heard_ns = self.state.clock.elapsed_ns
        watermark_ns = min(usable_watermark(batch, events, stream.stuck_watermark_ns), MAX_TIME_NS - 1)
        if DropReason.LOST in drops or DropReason.DROPPED in drops:
            noticed_ns = max(watermark_ns, batch.heartbeat.time_ns if batch.heartbeat else NO_TIME)
            stream.segmenter.damage(stream.watermark_ns, int(events.start_ns.max(initial=noticed_ns)))
        if batch.ends_capture or batch.ends_source:
            watermark_ns = MAX_TIME_NS
        return [*summaries, stream.advance(events, watermark_ns, batch.heartbeat, self.settings, drops)]

    def _end(self, key: SourceKey, last: list[Summary], drops: Drops) -> Summary:
        stream = self.state.streams.pop(key)
        summary = last[0] if last else stream.advance(Events.of(), MAX_TIME_NS, None, self.settings, drops)
        return msgspec.structs.replace(summary, ended=True)
