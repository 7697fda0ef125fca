"""A job that starts torch.profiler must get its whole profile, and must not look idle or hung afterwards."""

import time
from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect, note
from benchmarks.gpu_check.parts.common import profiler_events
from benchmarks.gpu_check.session import Session


def run(session: Session) -> Iterator[Verdict]:
    alone, beside = session.folder / "alone.json", session.folder / "beside.json"
    reference = session.start(
        "profiled.profiler_mid_job", traced=False, trace=str(alone), before_s=0, after_s=0
    )
    daemon = session.serve()
    reference.finish()  # first, as a second process on the GPU would be a finding
    job = session.start("profiled.profiler_mid_job", daemon=daemon, trace=str(beside), before_s=1, after_s=3)
    states = []
    while job.running and session.left_s > 0:
        states += [(one["state"], one.get("reason")) for run in daemon.runs() for one in run["sources"]]
        time.sleep(0.2)
    job.finish()

    due, got = (len(profiler_events(trace, "kernel")) for trace in (alone, beside))
    yield expect(due and got == due, f"the profile has {got:,} kernels, and {due:,} with no collector")
    yield expect(job.recording.kernels, f"the collector had recorded {job.recording.kernels:,} kernels")
    said = [message for message in job.messages if "stopped tracing" in message]
    yield expect(len(said) == 1, f"it gave way with {len(said)} message: {' | '.join(said)}")
    yield expect(job.recording.stopped, f"its heartbeats say why: {job.recording.stopped or 'no'}")
    shown = ", then ".join(f"{state} ({why})" if why else state for state, why in dict.fromkeys(states))
    yield expect(any(state == "silent" and why for state, why in states), f"the daemon showed it as {shown}")
    findings = daemon.get("findings")
    yield expect(all(finding["kind"] != "hang" for finding in findings), "it was not taken for hung")
    for finding in findings:  # a launch-bound job on a busy host may really slow down
        yield note(f"found: {finding['summary']}")


PART = Part("profiler-mid-job", "torch.profiler started mid-job", run, 60, needs=("torch",))
