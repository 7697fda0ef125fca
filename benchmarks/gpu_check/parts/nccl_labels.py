"""The NCCL plugin's labels and unfinished operations, against a program that knows what it sent."""

from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.recording import Recording
from benchmarks.gpu_check.session import Session
from benchmarks.gpu_check.workloads.collectives import ALL_REDUCES, ELEMENTS
from jitterscope.events.kinds import Kind


def run(session: Session) -> Iterator[Verdict]:
    if len(session.machine["gpus"]) < 2:
        yield Verdict("skipped", "it needs two GPUs")
        return
    job = session.run("collectives.all_reduces", variables={"JITTERSCOPE_NCCL": "1"})
    yield nothing_lost(job)
    if job.result < [2, 28]:
        yield Verdict("skipped", f"NCCL {job.result[0]}.{job.result[1]} is older than the plugin's 2.28")
        return
    yield from judge(job.recording)


def judge(recording: Recording) -> Iterator[Verdict]:
    events = recording.events()
    kernels, due = events[events.are(Kind.COLLECTIVE)], 2 * ALL_REDUCES
    codes = kernels.optional("communicator")
    names = {events.names[code] for code in codes if code >= 0}
    labelled = int(((codes >= 0) & (kernels.value == 4 * ELEMENTS)).sum())
    yield expect(
        labelled == len(kernels) == due, f"{labelled} of {due} all-reduces have a communicator and their size"
    )
    yield expect(len(names) == 1, f"both GPUs give the communicator one name: {', '.join(sorted(names))}")
    listed = [beat.unfinished for beat in recording.heartbeats if beat.unfinished is not None]
    seen = {(one.name, one.number) for operations in listed for one in operations}
    yield expect(
        ("AllReduce", ALL_REDUCES - 1) in seen, "a heartbeat lists the all-reduce that was kept waiting"
    )
    yield expect(listed and not listed[-1], "the last heartbeat lists nothing as unfinished")


PART = Part("nccl-labels", "NCCL's kernels, with --nccl", run, needs=("torch",))
