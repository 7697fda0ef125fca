"""Training that is healthy at first, and then has one real fault."""

import gc
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch

from benchmarks.gpu_check.workloads import ANSWER, answer
from benchmarks.gpu_check.workloads.model import LARGE, SMALL, Training
from benchmarks.gpu_check.workloads.spin import Kernels

HEALTHY_STEPS, FAULTY_STEPS = 64, 96
"""At least so many, however slow the GPU."""
Begin = Callable[[float], object]
"""Starts a fault, given the seconds of a healthy step."""


def train(fault: str, healthy_s: float, faulty_s: float) -> dict:
    training = Training(SMALL if fault == "graphs-off" else LARGE)
    begin = _PREPARE[fault](training, faulty_s)
    training.compute()  # loads the libraries' kernels, before the first step
    healthy = training.train(healthy_s, HEALTHY_STEPS)
    begin(statistics.median(healthy))
    faulty = training.train(0, 3) if fault == "stuck-kernel" else training.train(faulty_s, FAULTY_STEPS)
    if fault == "gc":  # it stalls some steps only, which does not move the median
        before_s, after_s = statistics.mean(healthy[1:]), statistics.mean(faulty)
    else:  # the last third, as a second process takes a while to start
        before_s, after_s = statistics.median(healthy), statistics.median(faulty[-len(faulty) // 3 :])
    return {"onset_step": len(healthy), "healthy_s": before_s, "faulty_s": after_s}


def _slow_loader(training: Training, seconds: float) -> Begin:
    def begin(step_s: float) -> None:
        training.before_load = lambda: time.sleep(step_s / 2)

    return begin


def _collections(training: Training, seconds: float) -> Begin:
    """Full collections of a large heap, at a random layer of about one step in five."""
    heap, chance = [[] for _ in range(10**6)], random.Random(0)
    gc.collect()  # or the heap's growth would bring one about in a healthy step

    def collect(index: int) -> None:
        if index and chance.random() < 0.2 / (training.size.layers - 1):
            heap.append(gc.collect())

    return lambda step_s: setattr(training, "before_layer", collect)


def _second_process(training: Training, seconds: float) -> Begin:
    untraced = {name: value for name, value in os.environ.items() if not name.endswith("_INJECTION64_PATH")}
    command = [*sys.orig_argv[:-2], "faults.neighbour", json.dumps({"seconds": seconds + 30})]
    other = subprocess.Popen(command, env=untraced, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if not any(ANSWER in line for line in other.stdout):
        raise RuntimeError("the second process did not start")
    return lambda step_s: print(file=other.stdin, flush=True)


def neighbour(seconds: float) -> None:
    """Does not touch the GPU until it is told to. It ends when its parent does."""
    parent = os.getppid()
    answer("ready")
    if sys.stdin.readline():
        training, end_s = Training(LARGE), time.monotonic() + seconds
        while os.getppid() == parent and time.monotonic() < end_s:
            training.step()
    os._exit(0)  # nobody reads its answer


def _empty_cache(training: Training, seconds: float) -> Begin:
    return lambda step_s: setattr(training, "before_load", torch.cuda.empty_cache)


def _tf32_off(training: Training, seconds: float) -> Begin:
    return lambda step_s: torch.set_float32_matmul_precision("highest")


def _graphs_off(training: Training, seconds: float) -> Begin:
    training.capture()
    return lambda step_s: setattr(training, "graph", None)


def _stuck_kernel(training: Training, seconds: float) -> Begin:
    """CuPy and PyTorch share the default stream, so the next step waits behind it."""
    kernels = Kernels()
    return lambda step_s: kernels.launch("long_one", seconds * 1e9)


_PREPARE = {
    "healthy": lambda training, seconds: lambda step_s: None,
    "slow-loader": _slow_loader,
    "gc": _collections,
    "second-process": _second_process,
    "empty-cache": _empty_cache,
    "tf32-off": _tf32_off,
    "graphs-off": _graphs_off,
    "stuck-kernel": _stuck_kernel,
}
