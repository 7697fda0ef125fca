"""Stands in for the PyTorch workloads: the double of the driver replays recordings from real GPUs.

Training is ResNet-50, step by step, with 4 loader workers while healthy and with none for the slow loader.
"""

import gzip
import json
import os
import statistics
import subprocess
import sys
import time
from itertools import cycle, islice, pairwise
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.gpu_check.workloads import answer
from jitterscope.collectors.files import load
from jitterscope.events.table import NO_TIME, Events
from tests.collectors.cupti.double import SECOND, T0, work
from tests.collectors.cupti.recording import script
from tests.needs import CORPUS

HEALTHY_STEPS, FAULTY_STEPS = 40, 30


def whole_steps(workers):
    """Each as its rows from time 0, and its length. A capture's edges cut its first and last step."""
    for capture in load([CORPUS / f"kineto/resnet50-loader-{workers}-workers"]).captures:
        events = capture.events[capture.events.are_work]
        steps = [events[events.step == step] for step in np.unique(events.step)]
        for rows, following in pairwise(steps[1:]):
            yield rows, int(following.start_ns.min() - rows.start_ns.min())


def end_to_end(steps):
    parts, at_ns = [], T0
    for number, (rows, length_ns) in enumerate(steps):
        moved = {"start_ns": rows.start_ns - rows.start_ns.min() + at_ns, "step": np.full(len(rows), number)}
        parts.append(msgspec.structs.replace(rows, **moved, launch_ns=np.full(len(rows), NO_TIME)))
        at_ns += length_ns
    return Events.join(parts)


def replay(lines):
    text = "".join(f"{line}\n" for line in lines)
    subprocess.run([os.environ["REPLAY"]], input=text, text=True, check=True)


def train(fault, healthy_s, faulty_s):
    healthy = list(islice(cycle(whole_steps(4)), HEALTHY_STEPS))
    faulty = list(islice(cycle(whole_steps(0 if fault == "slow-loader" else 4)), FAULTY_STEPS))
    events = end_to_end(healthy if fault == "stuck-kernel" else healthy + faulty)
    lines, end_ns = script(events), int(events.end_ns.max())
    if fault == "stuck-kernel":
        lines += ["sleep 300", work(end_ns, end_ns + faulty_s * SECOND)]
        # The collector takes a jump of over 2 s between its flushes for a suspension.
        for second in np.linspace(0.1, faulty_s - 0.1, 34).tolist():
            lines += [f"at {end_ns + int(second * SECOND)}", "sleep 1000" if second > 62 else "sleep 150"]
        lines.append(f"at {end_ns + faulty_s * SECOND}")
    replay(lines)
    before_s, after_s = (statistics.median(ns for _, ns in steps) / 1e9 for steps in (healthy, faulty))
    return {"onset_step": HEALTHY_STEPS, "healthy_s": before_s, "faulty_s": after_s}


def fixed_program(trace):
    """The recording itself is torch.profiler's trace."""
    path = CORPUS / os.environ["PROFILED" if trace else "TRACED"]
    if trace:
        Path(trace).write_bytes(gzip.decompress(path.read_bytes()))
    else:
        replay(script(load([path]).captures[0].events))


def misbehave(how):
    print("last words", flush=True)
    time.sleep(600) if how == "hang" else os.abort()


if __name__ == "__main__":
    answer(globals()[sys.argv[1].split(".")[1]](**json.loads(sys.argv[2])))
