"""Whether a source names the right GPU when CUDA numbers them differently from NVML."""

import os
from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.session import Session


def run(session: Session) -> Iterator[Verdict]:
    gpus = session.machine["gpus"]
    # The last of those that the check was given becomes the job's GPU 0.
    given = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[: len(gpus)][-1]
    chosen = given or f"GPU-{gpus[-1]['uuid']}"
    hidden = session.start("machine.gpus", variables={"CUDA_VISIBLE_DEVICES": ""})
    job = session.run("known_work.brief", variables={"CUDA_VISIBLE_DEVICES": chosen})
    yield nothing_lost(job)
    seen = sorted(source.gpu for source in job.recording.sources)
    right = [name.partition("-")[2] for name in seen] == [gpus[-1]["uuid"]]
    yield expect(right, f"with only {chosen} visible, of {len(gpus)}, the source is on {', '.join(seen)}")
    yield expect(
        not hidden.finish().recording.sources, "with none visible, a program runs on and is no source"
    )


PART = Part("visible-devices", "CUDA_VISIBLE_DEVICES", run, needs=("cupy",))
