"""Plays a scenario step by step. Each rank has a host that launches, a compute stream and a link."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jitterscope.collectors.routing.loads import gauges
from jitterscope.collectors.simulator import program
from jitterscope.collectors.simulator.conditions import Conditions
from jitterscope.collectors.simulator.program import Program
from jitterscope.collectors.simulator.scenario import Scenario, training_sources
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Heartbeat
from jitterscope.events.table import COLUMNS, NO_TIME, Events, Floats

GPUS_PER_HOST = 4
_LAUNCH_LATENCY_NS, _BETWEEN_KERNELS_NS = 5000, 1500
_COMBINE_NS = 20_000
_SAMPLE_NS = 100e6
_COMPUTE_STREAM, _COMM_STREAM = 7, 13


class Cluster:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, ranks = scenario, scenario.ranks
        self.program = Program.of(scenario.layers, scenario.compute_ns)
        self.names, self.run = self.program.names, scenario.run
        self.sources = training_sources(scenario.job, scenario.run, ranks, GPUS_PER_HOST)
        # Faults draw from a stream of their own, so that the same job without them has the same noise.
        self._noise, self._chance = (np.random.default_rng([scenario.seed, stream]) for stream in range(2))
        skews = self._noise.integers(-scenario.skew_ns, scenario.skew_ns + 1, ranks // GPUS_PER_HOST + 1)
        self.origin_ns = scenario.start_ns + skews[np.arange(ranks) // GPUS_PER_HOST]
        """Each rank's clock when the job began."""
        self._silicon = self._noise.normal(1, 0.007, ranks)
        self._now_ns, self._due_ns, self._sampled_ns = np.zeros(ranks), 0.0, 0.0
        self._rows: list[dict[str, Any]] = []
        self.ends_ns: list[float] = []
        """When each step ended, since the job began."""
        self.hang: tuple[float, float, tuple[int, ...]] | None = None
        """From when to when the last step hung, and on which ranks."""

    def step(self) -> None:
        scenario, kernels, noise, now_ns = self.scenario, self.program, self._noise, self._now_ns
        state = Conditions(scenario, kernels, len(self.ends_ns), noise, self._chance)
        grid = np.rint(kernels.blocks * state.work[:, None])
        took_ns = kernels.duration_ns * grid / kernels.blocks * state.slowness() * self._silicon[:, None]
        took_ns *= noise.lognormal(0, 0.02, took_ns.shape) * noise.lognormal(0, 0.006, (scenario.ranks, 1))
        now_ns = np.maximum(now_ns, self._due_ns)
        self._due_ns += scenario.period_ns
        if scenario.host_calls:
            self._emit(
                program.LOGGING, Kind.RANGE, now_ns, state.logging_ns, rank=np.flatnonzero(state.logging_ns)
            )
        now_ns = now_ns + state.logging_ns + state.checkpoint_ns
        loaded_ns = now_ns + state.loader_ns
        between_ns = state.launch_ns[:, None] * noise.lognormal(0, 0.2, took_ns.shape)
        launch_ns = loaded_ns[:, None] + np.cumsum(between_ns, 1)
        if scenario.host_calls and not scenario.period_ns:
            self._emit(program.LOADER, Kind.LOADER, now_ns, state.loader_ns)
        self._emit(
            program.COPY_IN, Kind.COPY, loaded_ns, state.copy_ns, stream=_COMPUTE_STREAM, launch_ns=loaded_ns
        )

        free_ns, link_ns, self.hang = loaded_ns + state.copy_ns, now_ns, None
        combines = kernels.combines if scenario.dispatches and scenario.ranks > 1 else []
        stops = {
            *(kernels.buckets if scenario.ranks > 1 else ()),
            *combines,
            *state.stalls,
            len(kernels.name),
        }
        begin = 0
        for stop in sorted(stops):
            slot_ns = took_ns[:, begin:stop] + _BETWEEN_KERNELS_NS
            queued_ns = np.cumsum(slot_ns, 1) - slot_ns
            ready_ns = np.maximum.accumulate(launch_ns[:, begin:stop] + _LAUNCH_LATENCY_NS - queued_ns, 1)
            start_ns = queued_ns + np.maximum(free_ns[:, None], ready_ns)
            part = slice(begin, stop)
            self._emit(
                kernels.name[part], Kind.COMPUTE, start_ns, took_ns[:, part], stream=_COMPUTE_STREAM,
                grid=grid[:, part], block=256, launch_ns=launch_ns[:, part], operator=kernels.operator[part],
            )  # fmt: skip
            free_ns, begin = start_ns[:, -1] + slot_ns[:, -1], stop
            if stop in combines:
                done_ns = np.full(scenario.ranks, free_ns.max() + _COMBINE_NS)
                self._emit(
                    program.ALL_TO_ALL, Kind.COLLECTIVE, free_ns, done_ns - free_ns,
                    stream=_COMPUTE_STREAM, grid=16, block=512, launch_ns=launch_ns[:, stop - 1],
                )  # fmt: skip
                free_ns = done_ns + _BETWEEN_KERNELS_NS
            if stop in kernels.buckets and scenario.ranks > 1:
                link_ns = self._all_reduce(np.maximum(free_ns, link_ns), launch_ns[:, stop - 1], state, stop)
                if stop == kernels.buckets[-1] or not state.overlapped:
                    free_ns = link_ns + _BETWEEN_KERNELS_NS
            if stop in state.stalls:
                # The host waits for the GPU to drain, as cudaMalloc does, so a stall is felt in full.
                stall_ns, allocating = state.stalls[stop]
                launch_ns[:, stop:] += (
                    np.maximum(free_ns - launch_ns[:, stop], 0) * (stall_ns > 0) + stall_ns
                )[:, None]
                if allocating and scenario.host_calls:
                    self._emit(
                        program.MALLOC, Kind.ALLOCATOR, free_ns, stall_ns, rank=np.flatnonzero(stall_ns)
                    )
        self._now_ns = free_ns
        self.ends_ns.append(float(free_ns.max()))
        if scenario.telemetry:
            self._sample(state)
        if scenario.telemetry or scenario.dispatches:
            for gauge, value in gauges(state.tokens, scenario.ranks).items():
                self._emit(gauge, Kind.SAMPLE, loaded_ns + state.copy_ns, 0, value=value)

    def drain(self) -> Iterator[Events]:
        """Each rank's events since the last time, in order of start."""
        rows, self._rows = self._rows, []
        table = {column: np.concatenate([row[column] for row in rows]) for column in rows[0]}
        rank = table.pop("rank")
        for column in ("start_ns", "launch_ns"):
            table[column] = np.where(table[column] == NO_TIME, NO_TIME, table[column] + self.origin_ns[rank])
        order = np.lexsort((table["start_ns"], rank))
        events = Events.of(self.program.names, **table)
        for own in np.split(order, np.searchsorted(rank[order], np.arange(1, self.scenario.ranks))):
            yield events[own]

    def heartbeat(self, rank: int, now_ns: float) -> Heartbeat:
        begin_ns, end_ns, absent = self.hang or (0, 0, ())
        outstanding_ns = int(now_ns - begin_ns) if begin_ns < now_ns < end_ns and rank not in absent else 0
        return Heartbeat(int(self.origin_ns[rank] + int(now_ns)), outstanding_ns)

    def _all_reduce(self, joined_ns: Floats, launch_ns: Floats, state: Conditions, bucket: int) -> Floats:
        if state.hang and bucket == self.program.buckets[-1]:
            ranks, length_ns = state.hang
            self.hang = (float(joined_ns.max()), float(joined_ns.max()) + length_ns, ranks)
            joined_ns[list(ranks)] += length_ns
        transfer_ns = state.transfer_ns / len(self.program.buckets) * self._noise.lognormal(0, 0.03)
        done_ns: Floats = joined_ns.max() + transfer_ns + self._noise.uniform(0, 2000, len(joined_ns))
        self._emit(
            program.ALL_REDUCE, Kind.COLLECTIVE, joined_ns, done_ns - joined_ns,
            stream=_COMM_STREAM, grid=24, block=512, launch_ns=launch_ns,
        )  # fmt: skip
        return done_ns

    def _sample(self, state: Conditions) -> None:
        times_ns = np.arange(self._sampled_ns, self.ends_ns[-1], _SAMPLE_NS)
        if len(times_ns):
            self._sampled_ns = times_ns[-1] + _SAMPLE_NS
            start_ns = np.tile(times_ns, (self.scenario.ranks, 1))
            readings = (state.mhz, state.temperature_c, state.clock_reasons, state.processes)
            for gauge, value in zip(program.GAUGES, readings, strict=True):
                self._emit(gauge, Kind.SAMPLE, start_ns, 0, value=np.rint(value)[:, None])

    def _emit(
        self, name: str | ArrayLike, kind: Kind, start_ns: Floats, duration_ns: ArrayLike, **more: Any
    ) -> None:
        """Arrays have a row for each rank; `rank` picks some of them."""
        chosen = more.pop("rank", slice(None))
        columns = {column: default for column, (_, default) in COLUMNS.items()} | more
        columns |= {"name": self.program.names.index(name) if isinstance(name, str) else name, "kind": kind}
        columns |= {"start_ns": start_ns, "duration_ns": duration_ns}
        columns["rank"] = np.arange(self.scenario.ranks).reshape(-1, *[1] * (start_ns.ndim - 1))
        if self.scenario.marks and kind <= Kind.GRAPH:
            columns["step"] = len(self.ends_ns)
        if not self.scenario.host_calls:
            columns["launch_ns"] = NO_TIME
        table = np.empty((len(columns), *start_ns.shape), np.int64)
        for index, values in enumerate(columns.values()):
            table[index] = values
        self._rows.append(dict(zip(columns, table[:, chosen].reshape(len(columns), -1), strict=True)))
