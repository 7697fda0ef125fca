"""The collector's records against torch.profiler's, for two runs of one PyTorch program."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.parts.common import nothing_lost, profiler_events
from benchmarks.gpu_check.session import Session
from jitterscope.events.kinds import Kind


def run(session: Session) -> Iterator[Verdict]:
    trace = session.folder / "whole.json"
    profiled = session.start("profiled.fixed_program", traced=False, trace=str(trace))
    job = session.run("profiled.fixed_program", trace=None)
    yield nothing_lost(job)
    profiled.finish()

    events = job.recording.events()
    ours = Counter(events.names[name] for name in events.name[events.are_kernels])
    theirs = Counter(event["name"] for event in profiler_events(trace, "kernel"))
    session.keep("kernels", {"jitterscope": ours, "torch.profiler": theirs})
    yield expect(ours.total() == theirs.total(), f"torch.profiler has {theirs.total():,}")
    differing = sorted((ours - theirs) + (theirs - ours))
    example = f", such as {differing[0][:120]}" if differing else ""
    yield expect(not differing, f"of {len(ours | theirs)} names, {len(differing)} differ in count{example}")

    copies = events.value[events.are(Kind.COPY)].tolist()
    recorded = profiler_events(trace, "gpu_memcpy", "gpu_memset", "memcpy", "memset")
    sizes = [event["args"].get("bytes", 0) for event in recorded]
    yield expect(
        sorted(copies) == sorted(sizes),
        f"{len(copies):,} copies and sets of {sum(copies):,} bytes; "
        f"torch.profiler has {len(sizes):,} of {sum(sizes):,}",
    )


PART = Part("profiler-counts", "Counts against torch.profiler's", run, 60, needs=("torch",))
