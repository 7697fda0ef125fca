"""What one simulated step runs under: everyday noise, a healthy job's habits, and the faults."""

import numpy as np

from jitterscope.collectors.routing.loads import by_rank
from jitterscope.collectors.simulator.program import ATTENTION, Program
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.events.table import Floats

FULL_MHZ = 1980
_THROTTLES = {"thermal": (0x20, 89), "power": (0x4, 68), "clock": (0, 56)}  # clock reason, temperature
_PAUSED_STEPS = 0.25
_EVEN_TOKENS = 4096


class Conditions:
    """Arrays have a row for each rank."""

    def __init__(
        self,
        scenario: Scenario,
        program: Program,
        step: int,
        noise: np.random.Generator,
        chance: np.random.Generator,
    ) -> None:
        self._program, self._compute_ns, ranks = program, scenario.compute_ns, scenario.ranks
        ones = np.ones(ranks)
        self.slow = np.ones((ranks, len(program.name)))
        self.work = ones * (noise.uniform(0.6, 1.4) if scenario.varied_lengths else 1)
        self.loader_ns = 0.015 * scenario.compute_ns * noise.lognormal(0, 0.15, ranks)
        self.loader_ns *= 0.05 if scenario.period_ns else 1  # a paced job only has to wake up
        self.checkpoint_ns, self.logging_ns = 0.0, 0 * ones
        self.copy_ns = 0.01 * scenario.compute_ns * ones
        self.launch_ns = 0.2 * scenario.compute_ns / len(program.name) * ones
        self.transfer_ns = 0.3 * scenario.compute_ns
        self.overlapped = True
        self.stalls: dict[int, tuple[Floats, bool]] = {}
        """Before which kernel the host stalls, for how long, and whether in the allocator."""
        self.hang: tuple[tuple[int, ...], float] | None = None
        self.mhz, self.temperature_c = FULL_MHZ * ones, noise.normal(61, 1, ranks)
        self.clock_reasons, self.processes = 0 * ones, ones.copy()
        self.tokens = np.full((scenario.layers, ranks), _EVEN_TOKENS)
        """By layer and expert."""
        if scenario.routing is not None:
            self.tokens = scenario.routing[step % len(scenario.routing), : scenario.layers].copy()

        hiccup, unlucky = noise.random() < 0.01, noise.integers(ranks)
        self.loader_ns[unlucky] += 0.4 * scenario.compute_ns if hiccup else 0
        if step < scenario.warm_up:
            self.slow *= 1 + 2 * (1 - step / scenario.warm_up)
        if scenario.checkpoint_every and (step + 1) % scenario.checkpoint_every == 0:
            self.checkpoint_ns = 5 * scenario.compute_ns
        for fault in scenario.faults:
            if size := fault.size_at(step):
                self._strike(fault, size, chance)
        if scenario.dispatches:
            loads, routed = by_rank(self.tokens, ranks), program.expert_layer >= 0
            self.slow[:, routed] *= (loads / loads.mean(1, keepdims=True))[program.expert_layer[routed]].T

    def slowness(self) -> Floats:
        slowness: Floats = self.slow * (1 + self._program.follows_clock * (FULL_MHZ / self.mhz[:, None] - 1))
        return slowness

    def _strike(self, fault: Fault, size: float, chance: np.random.Generator) -> None:
        program, struck = self._program, np.zeros(len(self.work), bool)
        struck[list(fault.ranks) or slice(None)] = True
        size *= 1.1  # of compute, which is most of a step
        lost_ns, kernels = size * self._compute_ns, len(program.name)
        match fault.cause:
            case "thermal" | "power" | "clock":
                self.mhz[struck] /= 1 + size / np.average(program.follows_clock, weights=program.duration_ns)
                self.clock_reasons[struck], self.temperature_c[struck] = _THROTTLES[fault.cause]
            case "device" | "contention":
                self.slow[struck] *= 1 + size
                self.processes[struck] += fault.cause == "contention"
            case "kernel":
                slowed = program.name == program.names.index(ATTENTION)
                self.slow[np.ix_(struck, slowed)] *= 1 + lost_ns / program.duration_ns[slowed].sum()
            case "workload":
                self.work[struck] *= 1 + size
            case "input":
                self.loader_ns[struck] += lost_ns * chance.uniform(0.9, 1.1, struck.sum())
            case "host":
                self.logging_ns[struck] += lost_ns * chance.uniform(0.9, 1.1, struck.sum())
            case "launch":
                self.launch_ns[struck] = (self._compute_ns + lost_ns) / kernels * 0.85
            case "pause":
                place = int(chance.integers(1, kernels))
                if chance.random() < _PAUSED_STEPS:
                    self.stalls[place] = (struck * lost_ns / _PAUSED_STEPS, False)
            case "allocator":
                self.stalls |= dict.fromkeys((kernels // 5, 2 * kernels // 5), (struck * lost_ns / 2, True))
            case "copy":
                self.copy_ns[struck] += lost_ns
            case "network":
                # Backward hides most of the transfer until the link, not the GPU, sets the pace.
                self.transfer_ns = max(0.58 * self._compute_ns + lost_ns, self.transfer_ns)
            case "overlap":
                self.overlapped = False
            case "experts":
                ranks, layers = len(struck), len(self.tokens)
                hot = struck[None] if fault.ranks else np.eye(ranks, dtype=bool)[np.arange(layers) % ranks]
                load = 1 + lost_ns / program.duration_ns[program.expert_layer >= 0].sum()
                share = min(load * hot[0].mean(), 0.95)
                weight = (
                    np.where(hot, share / hot[0].sum(), (1 - share) / max(ranks - hot[0].sum(), 1)) * ranks
                )
                weight = weight.repeat(self.tokens.shape[1] // ranks, 1)
                self.tokens = np.rint(self.tokens * weight).astype(np.int64)
            case "hang":
                self.hang = (fault.ranks, fault.size * 1e9)
            case _:
                raise ValueError(f"no such fault: {fault.cause}")
