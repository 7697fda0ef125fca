"""What several parts ask of a traced job."""

import json
from pathlib import Path

from benchmarks.gpu_check.job import Job, WorkloadError
from benchmarks.gpu_check.part import Verdict, expect


def nothing_lost(job: Job) -> Verdict:
    """Raises WorkloadError if nothing was recorded, as no other verdict would then mean anything."""
    recording, said = job.recording, "".join(f"; {message}" for message in job.messages)
    if not recording.kernels:
        raise WorkloadError(f"no kernel of {job.name} was recorded{said}")
    stopped = f", and then tracing stopped ({recording.stopped})" * bool(recording.stopped)
    return expect(
        not (recording.late or recording.dropped or stopped),
        f"{recording.kernels:,} kernels, with {recording.late:,} late and {recording.dropped:,} lost{stopped}{said}",
    )


def profiler_events(trace: Path, *categories: str) -> list[dict]:
    """From a trace of torch.profiler, read without jitterscope's own reader."""
    events = json.loads(trace.read_text(errors="replace"), strict=False)["traceEvents"]
    return [event for event in events if event.get("cat", "").lower() in categories]
