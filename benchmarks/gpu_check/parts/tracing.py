"""Kernels, steps, threads, copies and graphs, against a program that knows what it launched."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.recording import named
from benchmarks.gpu_check.session import Session
from benchmarks.gpu_check.workloads import known_work as known
from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, Events


def run(session: Session, *, launches: bool) -> Iterator[Verdict]:
    job = session.run("known_work.mixed", variables={"JITTERSCOPE_LAUNCHES": str(int(launches))})
    yield nothing_lost(job)
    yield from judge(job.recording.events(), launches=launches)


def judge(events: Events, *, launches: bool) -> Iterator[Verdict]:
    in_step, in_thread, in_graph = (named(events, name) for name in ("in_step", "in_thread", "in_graph"))
    for rows, due, what in (
        (in_step, known.STEPS * known.KERNELS_A_STEP, "in steps"),
        (in_thread, known.THREADS * known.KERNELS_A_THREAD, f"from {known.THREADS} threads at once"),
        (in_graph, known.GRAPH_LAUNCHES * known.GRAPH_KERNELS, "in a replayed graph"),
    ):
        yield expect(len(rows) == due, f"{len(rows):,} of {due:,} kernels {what}")
    for rows, first, each, what in (
        (in_step, 0, known.KERNELS_A_STEP, "kernels"),
        (in_graph, known.STEPS + 1, known.GRAPH_KERNELS, "kernels of the graph"),
    ):
        wrong = int((rows.step != first + np.arange(len(rows)) // each).sum())
        yield expect(len(rows) and not wrong, f"{wrong:,} {what} are outside the step that launched them")
    median_ns = np.median(in_step.duration_ns) if len(in_step) else 0
    yield expect(
        0.95 < median_ns / known.KERNEL_NS < 1.15,
        f"kernels that spin for {known.KERNEL_NS / 1000:.0f} µs took {median_ns / 1000:.1f} µs",
    )
    copies = events[events.are(Kind.COPY) & (events.value == known.COPY_BYTES)]
    for way in ("HtoD", "DtoD", "DtoH"):
        count = sum(way in copies.names[name] for name in copies.name)
        yield expect(count == known.COPIES, f"{count} of {known.COPIES} {way} copies, with their size")
    if launches:
        timed = (in_step.launch_ns != NO_TIME) & (in_step.launch_ns < in_step.start_ns + 10**6)
        yield expect(timed.any() and timed.all(), f"{timed.sum():,} kernels have the time of their launch")


PARTS = (
    Part("tracing", "Known work", partial(run, launches=False), needs=("cupy",)),
    Part("launches", "Known work, with --launches", partial(run, launches=True), needs=("cupy",)),
)
