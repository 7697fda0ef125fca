"""A simulated inference server: replicas that batch requests continuously, so that no two iterations are alike.

Its kernels bear no engine's names, prompts run more kernels than decodes, and large batches have no CUDA graph.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from jitterscope.collectors.simulator.scenario import Fault, sizes, source
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Heartbeat
from jitterscope.events.table import Events, Floats

SERVER_CAUSES = ("thermal", "device", "kernel", "launch", "host", "pause", "network")
_STEP_S = 0.25
_BUDGET, _MOST_RUNNING, _GRAPH_SIZES = 1024, 96, np.array([1, 2, 4, 8, 16, 24, 32, 48, 64])
_LAYER = ["rms_norm", "gemm_qkv", "attention", "gemm_out", "all_reduce", "gemm_mlp", "silu_mul", "all_reduce"]
_AROUND_LAYERS = ["embed_tokens", "pack_prompts", "gemm_logits", "top_k_sample"]
_GAUGES = ["sm_mhz", "clock_reasons", "temperature_c"]
_NAMES = [*_AROUND_LAYERS, *dict.fromkeys(_LAYER), "gemm_mlp_fallback", *_GAUGES]
_WEIGHTS_NS = {"gemm_qkv": 600e3, "gemm_out": 400e3, "gemm_mlp": 2400e3, "gemm_logits": 1000e3}
"""To read a matrix. Past 128 tokens the arithmetic takes longer, tile by tile."""


@dataclass(frozen=True)
class ServerScenario:
    job: str = "simulated-server"
    run: str = "1"
    replicas: int = 1
    gpus: int = 1
    faults: tuple[Fault, ...] = ()
    """They start and stop at seconds. One of the host or a link strikes the replicas of its ranks."""
    requests_per_s: Callable[[float], float] = field(default=lambda second: 3.0, compare=False)
    prompt_tokens: Callable[[float], float] = field(default=lambda second: 400.0, compare=False)
    lifetimes_s: tuple[tuple[float, float], ...] = ()
    """When each replica comes and goes, if not for the whole run."""
    layers: int = 4
    declared: bool = False
    """Whether iterations are marked, with their work."""
    grids: bool = True
    seed: int = 0
    start_ns: int = 1_750_000_000 * 10**9


class Fleet:
    """A `step` plays a quarter of a second."""

    def __init__(self, scenario: ServerScenario) -> None:
        self.scenario, self.names, self.run = scenario, _NAMES, scenario.run
        ranks = scenario.replicas * scenario.gpus
        pods = [f"pod-{rank // scenario.gpus}" for rank in range(ranks)]
        self.sources = [
            source(scenario.job, self.run, rank, pod, roster=ranks, replica=pod if scenario.gpus > 1 else "")
            for rank, pod in enumerate(pods)
        ]
        self.origin_ns = np.full(ranks, scenario.start_ns)
        self.ends_ns: list[float] = []
        self.replicas = [_Replica(scenario, index) for index in range(scenario.replicas)]

    def step(self) -> None:
        self.ends_ns.append((len(self.ends_ns) + 1) * _STEP_S * 1e9)
        for replica in self.replicas:
            replica.play(self.ends_ns[-1] / 1e9)

    def drain(self) -> Iterator[Events]:
        for replica in self.replicas:
            for parts in replica.rows:
                events = Events.join(parts) if parts else Events.of(_NAMES)
                parts.clear()
                yield events[np.argsort(events.start_ns, kind="stable")]

    def heartbeat(self, rank: int, now_ns: float) -> Heartbeat:
        return Heartbeat(int(self.origin_ns[rank] + int(now_ns)))


class _Replica:
    def __init__(self, scenario: ServerScenario, index: int) -> None:
        self._scenario, self._ranks = scenario, np.arange(scenario.gpus) + index * scenario.gpus
        self._traffic, self._noise = (
            np.random.default_rng([scenario.seed, index, stream]) for stream in range(2)
        )
        self._life_s = scenario.lifetimes_s[index] if scenario.lifetimes_s else (0, np.inf)
        self._silicon = self._noise.normal(1, 0.007, (scenario.gpus, 1))
        self._waiting: deque[list[float]] = deque()  # arrival, tokens done, prompt, answer
        self._running: list[tuple[int, int]] = []  # context, tokens to come
        self._now_s, self._iterations = 0.0, 0
        self._faults: list[Fault] = []
        self.rows: list[list[Events]] = [[] for _ in self._ranks]
        self.busy_ns: deque[tuple[float, float, float]] = deque(maxlen=2**16)
        """For the last iterations: each one's second, its length, and what that would have been with no fault."""
        layer = [name for name in _LAYER if scenario.gpus > 1 or name != "all_reduce"]
        self._kernels = np.array(
            ["embed_tokens", "pack_prompts", *layer * scenario.layers, "gemm_logits", "top_k_sample"]
        )

    def play(self, until_s: float) -> None:
        scenario, begin_s = self._scenario, until_s - _STEP_S
        if not self._life_s[0] <= begin_s < self._life_s[1]:
            return
        self._faults = [fault for fault in scenario.faults if fault.start <= until_s and begin_s < fault.stop]
        arrivals = self._traffic.uniform(
            begin_s, until_s, self._traffic.poisson(scenario.requests_per_s(begin_s) * _STEP_S)
        )
        for arrival_s in np.sort(arrivals).tolist():
            prompt = min(self._traffic.gamma(2, scenario.prompt_tokens(begin_s) / 2), 8000) // 1 + 16
            self._waiting.append([arrival_s, 0, prompt, self._traffic.geometric(1 / 120)])
        while self._running or self._waiting:
            self._now_s = max(self._now_s, 0 if self._running else self._waiting[0][0])
            if self._now_s >= until_s:
                break
            self._iterate(*self._schedule())
        for row, slowness in enumerate(self._size_of("thermal", begin_s).tolist()):
            values = [1980 / (1 + slowness), 0x20 if slowness > 0 else 0, 88 if slowness else 60]
            names = np.arange(len(_NAMES) - 3, len(_NAMES))
            start_ns = np.full(3, scenario.start_ns + int(begin_s * 1e9))
            self.rows[row].append(
                Events.of(_NAMES, start_ns=start_ns, name=names, kind=Kind.SAMPLE, value=values)
            )

    def _schedule(self) -> tuple[int, int, int]:
        """The next iteration's decodes, prompt tokens and context."""
        decodes, prefill, context = len(self._running), 0, sum(length for length, _ in self._running)
        self._running = [(length + 1, left - 1) for length, left in self._running if left > 1]
        while self._waiting and self._waiting[0][0] <= self._now_s and decodes + prefill < _BUDGET:
            if len(self._running) >= _MOST_RUNNING:
                break
            request = self._waiting[0]
            chunk = int(min(request[2] - request[1], _BUDGET - decodes - prefill))
            request[1] += chunk
            prefill, context = prefill + chunk, context + int(request[1])
            if request[1] == request[2]:
                self._running.append((int(request[2]), int(self._waiting.popleft()[3])))
        return decodes, prefill, context

    def _size_of(self, cause: str, second: float) -> Floats:
        return sizes(self._faults, cause, int(second), self._ranks)

    def _iterate(self, decodes: int, prefill: int, context: int) -> None:
        scenario, second = self._scenario, self._now_s
        size = {fault.cause: self._size_of(fault.cause, second) for fault in self._faults}
        most = dict.fromkeys(SERVER_CAUSES, 0.0) | {cause: float(own.max()) for cause, own in size.items()}
        kernels = self._kernels if prefill else np.delete(self._kernels, 1)
        graph = not prefill and decodes <= _GRAPH_SIZES[-1]
        if graph and not most["launch"]:
            tokens = int(_GRAPH_SIZES[_GRAPH_SIZES.searchsorted(decodes)])
        else:
            tokens = decodes + prefill
        tiles = max(-(-tokens // 64) / 2, 1)
        cost = {
            name: ns * (1 if name == "gemm_logits" else tiles) / scenario.gpus
            for name, ns in _WEIGHTS_NS.items()
        }
        cost |= {
            "attention": 8e3 + context * (16 + prefill / 25) / scenario.gpus,
            "all_reduce": 9e3 + 60 * tokens,
        }
        usual_ns = np.array([cost.get(name, 3e3 + 25 * tokens) for name in kernels.tolist()])
        host_ns, gap_ns = (350e3 + 6e3 * decodes) * self._noise.lognormal(0, 0.1), 1200 if graph else 14e3
        whole_ns = usual_ns.sum() + gap_ns * len(kernels) + host_ns
        mlp, comm = kernels == "gemm_mlp", kernels == "all_reduce"

        # Each fault is sized to make the iteration longer by about its share.
        usual_ns[mlp] += most["kernel"] * whole_ns / mlp.sum()
        usual_ns[comm] += most["network"] * whole_ns / max(comm.sum(), 1)
        gap_ns += most["launch"] * whole_ns / len(kernels)
        host_ns += most["host"] * whole_ns + (self._noise.random() < whole_ns / 0.4e9) * most["pause"] * 0.4e9
        healthy = 0.0 * self._ranks
        slowness = 1 + 1.1 * (size.get("thermal", healthy) + size.get("device", healthy))
        took_ns = (
            usual_ns
            * np.where(comm, 1, self._silicon * slowness[:, None])
            * self._noise.lognormal(0, 0.02, (len(slowness), len(kernels)))
        )
        behind_ns = np.zeros(len(slowness))
        for place in np.flatnonzero(comm).tolist():  # the early ranks wait in it
            arrived_ns = took_ns[:, :place].sum(1) + behind_ns
            took_ns[:, place] += arrived_ns.max() - arrived_ns
        start_ns = second * 1e9 + host_ns + np.cumsum(took_ns + gap_ns, 1) - took_ns - gap_ns
        self._now_s = float((start_ns + took_ns).max()) / 1e9
        self.busy_ns.append((second, (self._now_s - second) * 1e9, whole_ns))

        renamed = {"gemm_mlp": "gemm_mlp_fallback"} if most["kernel"] > 0 else {}
        names = [_NAMES.index(renamed.get(name, name)) for name in kernels.tolist()]
        has_fixed_grid = np.isin(kernels, [*_WEIGHTS_NS, "attention", "all_reduce"])
        grid = np.where(has_fixed_grid, 108, tokens) if scenario.grids else 0
        declared = {
            "step": self._iterations,
            "tokens": decodes + prefill,
            "context": context,
            "prefill": prefill,
        }
        self._iterations += 1
        for rows, own_start_ns, own_ns in zip(self.rows, start_ns.astype(np.int64), took_ns, strict=True):
            columns = {"name": names, "duration_ns": own_ns, "kind": comm, "grid": grid, "stream": 7}
            columns |= declared if scenario.declared else {}
            rows.append(Events.of(_NAMES, start_ns=scenario.start_ns + own_start_ns, **columns))
