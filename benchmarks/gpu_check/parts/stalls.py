"""Whether heartbeats tell a running kernel from an idle GPU, which `hang` rests on. Also telemetry."""

from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.recording import Recording, named
from benchmarks.gpu_check.session import Session
from jitterscope.events.kinds import GAUGES
from jitterscope.events.records import Heartbeat

STALL_S, IDLE_S = 3.0, 2.0
_SETTLE_NS = 3 * 10**8


def run(session: Session) -> Iterator[Verdict]:
    if session.machine["gpus"][0]["kills_long_kernels"]:
        yield Verdict("skipped", "this GPU drives a display, and its driver kills long kernels")
        return
    job = session.run("known_work.stalls", stall_s=STALL_S, idle_s=IDLE_S)
    yield nothing_lost(job)
    yield from judge(job.recording)


def judge(recording: Recording) -> Iterator[Verdict]:
    events, beats = recording.events(), recording.heartbeats
    stalls = (("long_one", "in_step", "a kernel"), ("long_in_graph", "in_graph", "a kernel inside a graph"))
    for step, (name, before, what) in enumerate(stalls, 1):
        rows = named(events, name)
        length_s = rows.duration_ns.sum() / 1e9
        yield expect(abs(length_s / STALL_S - 1) < 0.01, f"{what} of {STALL_S:.0f} s took {length_s:.3f} s")
        if not len(rows):
            continue
        start_ns, end_ns = rows.start_ns[0], rows.end_ns[0]
        during = [beat.outstanding_ns / 1e9 for beat in beats if start_ns < beat.time_ns < end_ns]
        longest_s = max(during, default=0)
        yield expect(
            longest_s > STALL_S / 2, f"{len(during)} heartbeats showed it outstanding, for {longest_s:.1f} s"
        )
        middle = [beat for beat in beats if start_ns + 10**9 < beat.time_ns < end_ns - _SETTLE_NS]
        yield _stands_at(middle, (name, before, step))
        idle = [beat for beat in beats if _SETTLE_NS < beat.time_ns - end_ns < IDLE_S * 1e9]
        wrong = sum(bool(beat.outstanding_ns) for beat in idle)
        yield expect(
            idle and not wrong, f"{wrong} of {len(idle)} showed work outstanding in the rest after it"
        )
        resting = [
            beat for beat in idle if 2 * _SETTLE_NS < beat.time_ns - end_ns < IDLE_S * 1e9 - _SETTLE_NS
        ]
        yield _stands_at(resting, ("", name if step == 1 else before, step))
    seen = [gauge for gauge in GAUGES if len(named(events, gauge))]
    yield expect("sm_mhz" in seen, f"telemetry that joins the kernels: {', '.join(seen) or 'none'}")


def _stands_at(beats: list[Heartbeat], due: tuple[str, str, int]) -> Verdict:
    told = {(beat.running, beat.last_kernel, beat.step) for beat in beats}
    return expect(told == {due}, f"running, last kernel and step were {sorted(told)}; due is {due}")


PART = Part("stalls", "Stalls, alone and inside a graph", run, needs=("cupy",))
