"""Times three kinds of job whenever it is asked to, so that several processes can take turns on one GPU."""

import statistics
from contextlib import nullcontext

import torch

from benchmarks.gpu_check.workloads import answer, questions
from benchmarks.gpu_check.workloads.model import LARGE, SMALL, Training
from benchmarks.gpu_check.workloads.profiled import profiler


def take_turns(profiled: bool) -> None:
    jobs = {"compute-bound": Training(LARGE), "launch-bound": Training(SMALL), "graph": Training(SMALL)}
    if profiled:
        with profiler():  # before CUDA 12.6, graphs that are made before CUPTI starts can crash under it
            jobs["launch-bound"].step()
    jobs["graph"].capture()
    for training in jobs.values():
        training.train(0, 5)
    torch.cuda.empty_cache()
    for question in questions():
        with profiler() if profiled else nullcontext():
            times_s = jobs[question["job"]].train(question["seconds"], 4)
        torch.cuda.empty_cache()  # leaves room for the other processes
        # The mean, as a flush stalls few steps. The first step follows a rest.
        answer(statistics.mean(times_s[1:]))
