"""PyTorch programs that torch.profiler records."""

from concurrent.futures import ThreadPoolExecutor

import torch

from benchmarks.gpu_check.workloads.model import DEVICE, SMALL, Training


def profiler() -> torch.profiler.profile:
    """Of the GPU alone, which costs least."""
    kinds = torch.profiler.ProfilerActivity
    return torch.profiler.profile(activities=[kinds.CUDA if DEVICE == "cuda" else kinds.CPU])


def fixed_program(trace: str | None) -> None:
    """The same work in every run. With `trace`, torch.profiler records all of it into that file."""
    if trace is None:
        _fixed_work()
        return
    with profiler() as profile:
        _fixed_work()
    profile.export_chrome_trace(trace)


def _fixed_work() -> None:
    training = Training(SMALL)
    training.train(0, 10)

    def multiply(_: int) -> None:
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            for _ in range(200):
                training.table * 2
        stream.synchronize()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(multiply, range(2)))
    pinned = torch.zeros(training.table.shape, pin_memory=DEVICE == "cuda")
    for _ in range(5):
        pinned.to(DEVICE, non_blocking=True).clone().cpu()
    training.capture()
    training.train(0, 10)
    torch.cuda.synchronize()


def profiler_mid_job(trace: str, before_s: float, after_s: float) -> None:
    """With the default activities, as most users start it."""
    training = Training(SMALL)
    training.train(before_s, 20)
    with torch.profiler.profile() as profile:
        training.train(0, 10)
    profile.export_chrome_trace(trace)
    training.train(after_s)
