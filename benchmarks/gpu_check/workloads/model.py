"""A small PyTorch model, with the sizes that make it bound by the GPU or by its launches."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

import jitterscope

DEVICE = os.environ.get("GPU_CHECK_DEVICE", "cuda")


class Size(NamedTuple):
    layers: int
    width: int
    batch: int


if DEVICE == "cuda":
    # LARGE has 3.3 TFLOP a step and needs about 4 GB. SMALL's kernels are shorter than their launches.
    LARGE, SMALL = Size(8, 2048, 16384), Size(24, 512, 1024)
else:
    LARGE, SMALL = Size(4, 256, 512), Size(6, 64, 64)


class Training:
    """It updates its weights itself, as importing torch.optim takes seconds."""

    def __init__(self, size: Size) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        torch.set_float32_matmul_precision("high")
        self.size = size
        self.layers = [torch.nn.Linear(size.width, size.width, device=DEVICE) for _ in range(size.layers)]
        self.weights = [weight for layer in self.layers for weight in layer.parameters()]
        self.table = torch.randn(size.batch, size.width, device=DEVICE)
        self.rows = torch.arange(size.batch, device=DEVICE)
        self.loss = torch.zeros((), device=DEVICE)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.before_load: Callable[[], object] = lambda: None
        self.before_layer: Callable[[int], object] = lambda index: None
        self._host_rows = torch.randperm(size.batch)

    def compute(self) -> None:
        values = self.table[self.rows]
        for index, layer in enumerate(self.layers):
            self.before_layer(index)
            values = values + torch.nn.functional.gelu(layer(values)) / self.size.layers
        loss = values.square().mean()
        gradients = torch.autograd.grad(loss, self.weights)
        with torch.no_grad():
            torch._foreach_add_(self.weights, gradients, alpha=-1e-4)
            self.loss.copy_(loss)

    def capture(self) -> None:
        """From now on each step replays a CUDA graph."""
        side = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            for _ in range(3):
                self.compute()
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.compute()

    def step(self) -> float:
        """Loads a batch, trains on it and reads the loss. Returns the seconds that it took."""
        begin_s = time.perf_counter()
        with jitterscope.step():
            self.before_load()
            self.rows.copy_(self._host_rows)
            if self.graph:
                self.graph.replay()
            else:
                self.compute()
            self.loss.item()
        return time.perf_counter() - begin_s

    def train(self, seconds: float, least_steps: int = 1) -> list[float]:
        end_s, times_s = time.monotonic() + seconds, []
        while time.monotonic() < end_s or len(times_s) < least_steps:
            times_s.append(self.step())
        return times_s
