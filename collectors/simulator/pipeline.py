"""A simulated tensor x pipeline x data-parallel job: all forward passes, then all backward ones.

Every stage runs the same kernels as often, and the last takes longer over them, as it holds the output layer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitterscope.collectors.simulator.scenario import Fault, sizes, training_sources
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Heartbeat
from jitterscope.events.table import Events, Floats, Ints

_COMPUTING = "layer_norm gemm attention layer_norm_backward gemm_backward attention_backward adam"
_COMMUNICATING = "AllReduce_Sum_bf16 Send Recv ReduceScatter_Sum_f32"
_KERNELS = (*_COMPUTING.split(), *(f"ncclDevKernel_{name}" for name in _COMMUNICATING.split()))
_TIMES_NS = (0.3e6, 4e6, 1.7e6, 0.5e6, 8e6, 3.5e6, 3e6)
_ALL_REDUCE, _SEND, _RECEIVE, _REDUCE_SCATTER = range(len(_TIMES_NS), len(_KERNELS))
_INSIDE, _BETWEEN = 240.0, 24.0
"""Bytes a nanosecond, within a host and between two."""
_ACTIVATIONS, _GRADIENTS, _MICROBATCHES = 2**24, 2**28, 3


@dataclass(frozen=True)
class PipelineScenario:
    job: str = "simulated-pipeline"
    run: str = "1"
    stages: int = 3
    replicas: int = 4
    shards: int = 2
    per_host: int = 4
    faults: tuple[Fault, ...] = ()
    """Of `device`, `input`, `pause`, `nic` or `nvlink`, whose size is how much slower that part is; or of
    `hang-host`, `hang-device` or `hang-network`, whose size is in seconds."""
    labels: bool = True
    """Whether steps, communicators, peers and bytes are recorded."""
    seed: int = 0
    start_ns: int = 1_750_000_000 * 10**9


class Pipeline:
    """Arrays are by stage, replica and shard, which is the order of the ranks."""

    def __init__(self, scenario: PipelineScenario) -> None:
        self.scenario, self.run = scenario, scenario.run
        shape = scenario.stages, scenario.replicas, scenario.shards
        self._ranks = np.arange(np.prod(shape)).reshape(shape)
        self._hosts, size = self._ranks // scenario.per_host, self._ranks.size
        self.names = [*_KERNELS, *(f"{group}-{rank}" for group in ("tp", "pp", "dp") for rank in range(size))]
        self.sources = training_sources(scenario.job, scenario.run, size, scenario.per_host)
        self._noise, self._chance = (np.random.default_rng([scenario.seed, stream]) for stream in range(2))
        self.origin_ns = scenario.start_ns + self._noise.integers(-(10**9), 10**9, size)[self._hosts.ravel()]
        self._silicon, self._now_ns = self._noise.normal(1, 0.007, shape), np.zeros(shape)
        self._rows: list[Ints] = []
        self._long: list[Ints] = []
        self.ends_ns: list[float] = []

    def step(self) -> None:
        stages, now_ns, size = self.scenario.stages, self._now_ns, self._size_of
        self._slowness = self._silicon * (1 + size("device")) * self._noise.lognormal(0, 0.006, now_ns.shape)
        self._links = _INSIDE / (1 + size("nvlink")), _BETWEEN / (1 + size("nic"))
        self._hangs = {cause: size(f"hang-{cause}") * 1e9 for cause in ("host", "device", "network")}
        now_ns += 2e5 + size("input") * 1e8
        paused_in = self._chance.integers(_MICROBATCHES * 8, size=now_ns.shape)
        for kernels, order in (((0, 1, 2), range(stages)), ((3, 4, 5), range(stages)[::-1])):
            for tick in range(_MICROBATCHES + stages - 1):
                # The later stages go first, so that each is ready for what the one before it sends.
                for place, stage in reversed(list(enumerate(order))):
                    if 0 <= (microbatch := tick - place) < _MICROBATCHES:
                        now_ns[stage] += (
                            size("pause")[stage] * 1e8 * (paused_in[stage] == microbatch + kernels[0])
                        )
                        self._pass(stage, kernels, hangs=microbatch == 1 and not kernels[0])
                        if place < stages - 1:
                            self._send(stage, order[place + 1])
        everyone = list(range(stages))
        self._exchange(everyone, 1, _REDUCE_SCATTER, _GRADIENTS, 2)
        for stage in everyone:
            self._compute(stage, len(_TIMES_NS) - 1)
        self.ends_ns.append(float(now_ns.max()))

    def drain(self) -> Iterator[Events]:
        table, self._rows = np.concatenate(self._rows, 1), []
        self._long = [table[:, table[2] > 10**9]]
        table = table[:, np.lexsort((table[1], table[0]))]
        for rank, own in enumerate(np.split(table, table[0].searchsorted(np.arange(1, self._ranks.size)), 1)):
            _, start_ns, duration_ns, name, step, communicator, peer, size = own
            kind = np.select([name < _ALL_REDUCE, peer < 0], [Kind.COMPUTE, Kind.COLLECTIVE], Kind.P2P)
            labels = {"step": step, "communicator": communicator, "peer": peer, "value": size}
            columns = {"duration_ns": duration_ns, "name": name, "kind": kind, "stream": 7 + kind, "grid": 64}
            columns |= labels if self.scenario.labels else {}
            yield Events.of(self.names, start_ns=start_ns + self.origin_ns[rank], **columns)

    def heartbeat(self, rank: int, now_ns: float) -> Heartbeat:
        row, start_ns, duration_ns = self._long[0][:3]
        running = (row == rank) & (start_ns < now_ns) & (now_ns < start_ns + duration_ns)
        return Heartbeat(
            int(self.origin_ns[rank] + int(now_ns)), int(now_ns - start_ns[running].min(initial=int(now_ns)))
        )

    def _size_of(self, cause: str) -> Floats:
        return sizes(self.scenario.faults, cause, len(self.ends_ns), self._ranks)

    def _pass(self, stage: int, kernels: tuple[int, ...], hangs: bool) -> None:
        host_ns, device_ns, network_ns = (
            self._hangs[cause][stage] * hangs for cause in ("host", "device", "network")
        )
        for kernel in kernels:
            self._now_ns[stage] += host_ns * (kernel == 2)
            self._compute(stage, kernel, device_ns * (kernel == 1))
        if self.scenario.shards > 1:
            self._exchange([stage], 2, _ALL_REDUCE, 4 * _ACTIVATIONS, 0, network_ns.max(1, keepdims=True))

    def _compute(self, stage: int, kernel: int, more_ns: Floats | float = 0) -> None:
        heavier = 1.4 if stage == self.scenario.stages - 1 and _KERNELS[kernel].startswith("gemm") else 1
        took_ns = (
            _TIMES_NS[kernel]
            * heavier
            * self._slowness[stage]
            * self._noise.lognormal(0, 0.015, self._ranks[stage].shape)
        )
        self._emit([stage], self._now_ns[stage] + 2000 + took_ns + more_ns, kernel, -1, -1, 0)

    def _send(self, stage: int, to: int) -> None:
        pair = [stage, to]
        self._exchange(
            pair, 0, np.reshape([_SEND, _RECEIVE], (2, 1, 1)), _ACTIVATIONS, 1, peer=self._ranks[pair[::-1]]
        )

    def _exchange(
        self, stages: list[int], axis: int, name: Any, size: int, group: int, more_ns: Any = 0, peer: Any = -1
    ) -> None:
        """Among the ranks of these stages that differ only along the axis. It runs at its slowest link's pace."""
        hosts = self._hosts[stages]
        apart = hosts.max(axis, keepdims=True) > hosts.min(axis, keepdims=True)
        speed = np.where(apart, self._links[1][stages], self._links[0][stages]).min(axis, keepdims=True)
        took_ns = (1e4 + size / speed) * self._noise.lognormal(0, 0.03, speed.shape) + more_ns
        # A pipeline's communicator spans all its stages, and only the peer tells its links apart.
        first = self._ranks[:1] if group == 1 else self._ranks[stages].min(axis, keepdims=True)
        end_ns = self._now_ns[stages].max(axis, keepdims=True) + 2000 + took_ns
        self._emit(stages, end_ns, name, len(_KERNELS) + group * self._ranks.size + first, peer, size)

    def _emit(
        self, stages: list[int], end_ns: Floats, name: Any, communicator: Any, peer: Any, size: int
    ) -> None:
        start_ns = self._now_ns[stages] + 2000
        columns = (
            self._ranks[stages],
            start_ns,
            end_ns - start_ns,
            name,
            len(self.ends_ns),
            communicator,
            peer,
            size,
        )
        self._rows.append(
            np.array([np.broadcast_to(column, start_ns.shape).ravel() for column in columns]).astype(np.int64)
        )
        self._now_ns[stages] = end_ns
