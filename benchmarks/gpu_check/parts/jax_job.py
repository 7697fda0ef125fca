"""A JAX program, which loads a CUPTI of its own and launches through CUDA graphs."""

from collections.abc import Iterator

import numpy as np

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.session import Session
from benchmarks.gpu_check.workloads.jax_steps import STEPS


def run(session: Session) -> Iterator[Verdict]:
    job = session.run("jax_steps.train")
    result = job.result
    if result["backend"] != "gpu":
        yield Verdict("skipped", f"this JAX runs on the {result['backend']}")
        return
    yield nothing_lost(job)
    first, last = result["first_loss"], result["last_loss"]
    yield expect(last < first, f"the loss fell from {first:.3g} to {last:.3g}")
    events = job.recording.events()
    counts = np.bincount(events.step[events.are_kernels & (events.step >= 0)], minlength=STEPS)
    yield expect(
        len(counts) == STEPS and counts.min() == counts.max() > 0,
        f"each of {STEPS} equal steps has from {counts.min()} to {counts.max()} kernels",
    )


PART = Part("jax", "JAX", run, 60, needs=("jax",))
