"""From a real fault in a PyTorch job, through `run` and `serve` with their defaults, to a finding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.gpu_check.part import Part, Verdict, expect, note
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.recording import Recording, named
from benchmarks.gpu_check.session import Session

CLEAR_SLOWDOWN = 0.12
"""The gate is 10%. Of a fault that costs less than this, no finding is due."""


@dataclass(frozen=True)
class Fault:
    name: str
    title: str
    kinds: tuple[str, ...]
    causes: tuple[str, ...]
    seconds: float = 3
    launches: bool = False
    healthy_s: float = 3.5
    """By default long enough for the baseline to have telemetry, which is sampled once a second."""


FAULTS = (
    Fault("healthy", "Healthy training", (), (), seconds=5),
    Fault("slow-loader", "A slow loader", ("regression",), ("input",)),
    Fault("gc", "Garbage collections", ("jitter",), ("pause",), seconds=6),
    Fault("second-process", "A second process on the GPU", ("regression",), ("contention",), seconds=6),
    Fault("empty-cache", "empty_cache() in each step", ("regression",), ("allocator",), launches=True),
    # Other kernels do the same products, which the records cannot tell from more work.
    Fault("tf32-off", "TF32 turned off", ("regression",), ("workload", "kernel")),
    Fault("graphs-off", "CUDA graphs turned off", ("regression",), ("launch",), healthy_s=1.5),
    Fault("stuck-kernel", "A stuck kernel", ("hang",), ("device",), seconds=65),
)


def run(session: Session, fault: Fault) -> Iterator[Verdict]:
    if "hang" in fault.kinds and session.machine["gpus"][0]["kills_long_kernels"]:
        yield Verdict("skipped", "this GPU drives a display, and its driver kills long kernels")
        return
    daemon = session.serve()
    job = session.run(
        "faults.train",
        daemon=daemon,
        variables={"JITTERSCOPE_LAUNCHES": str(int(fault.launches))},
        fault=fault.name,
        healthy_s=fault.healthy_s,
        faulty_s=fault.seconds,
    )
    yield nothing_lost(job)
    daemon.wait_until_judged()
    findings, jobs = daemon.get("findings"), daemon.get("jobs")
    session.keep("daemon", {"truth": job.result, "findings": findings, "jobs": jobs})
    judged = sum(run["steps"] for one in jobs for run in one["runs"])
    yield expect(judged > job.result["onset_step"] / 2, f"the daemon judged {judged:,} steps")
    yield from judge(fault, job.result, findings, job.recording)


def judge(fault: Fault, truth: dict, findings: list[dict], recording: Recording) -> Iterator[Verdict]:
    slowdown = truth["faulty_s"] / truth["healthy_s"] - 1
    due = f"{' or '.join(fault.kinds)} by {' or '.join(fault.causes)}" if fault.kinds else "no finding"
    change = f"a step went from {truth['healthy_s'] * 1000:.1f} to {truth['faulty_s'] * 1000:.1f} ms ({slowdown:+.0%})"
    if "hang" in fault.kinds:
        change = f"a kernel ran for {fault.seconds:.0f} s"
    yield note(f"truth: {due}; at step {truth['onset_step']} {change}")
    for finding in findings:
        yield note(f"found: {finding['kind']} by {finding['cause']}; {finding['summary']}")
    if not fault.kinds:
        yield expect(not findings, f"{len(findings)} findings")
        return
    if slowdown < CLEAR_SLOWDOWN and "hang" not in fault.kinds:
        yield Verdict("skipped", "the fault costs too little on this machine for a finding to be due")
        return

    # The fault begins once the last healthy step has ended, so after that step began.
    onset_ns = recording.step_starts_ns[truth["onset_step"] - 1]
    later = [finding for finding in findings if finding["detected_ns"] > onset_ns]
    yield expect(len(later) == len(findings), f"{len(findings) - len(later)} findings before the fault")
    yield expect(len(later) == 1, f"{len(later)} after it")
    if not later:
        return
    finding = max(later, key=lambda one: one["lost_ns"])
    yield expect(
        finding["kind"] in fault.kinds, f"its kind, after {(finding['detected_ns'] - onset_ns) / 1e9:.1f} s"
    )
    if "contention" in fault.causes and not len(named(recording.events(), "processes")):
        untested = finding["evidence"].get("untested", ())
        yield expect(
            "contention" in untested,
            "the host's processes are hidden here, and it lists contention as untested",
        )
    else:
        yield expect(finding["cause"] in fault.causes, "its cause")
    if "hang" not in fault.kinds:
        close = abs((1 + finding["slowdown"]) / (1 + slowdown) - 1) < 0.2
        yield expect(close, f"its size, {finding['slowdown']:+.0%}")


PARTS = tuple(
    Part(
        fault.name,
        fault.title,
        partial(run, fault=fault),
        fault.seconds + 45,
        needs=("torch", "cupy") if "hang" in fault.kinds else ("torch",),
    )
    for fault in FAULTS
)
