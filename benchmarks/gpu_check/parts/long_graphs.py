"""A long run of CUDA graphs. Others have seen GPU memory grow by 1 GiB, and times go bad, after 25M kernels."""

from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.parts.common import nothing_lost
from benchmarks.gpu_check.session import Session

MOST_GROWTH_BYTES = 128 * 2**20
_TO_END_S = 6


def run(session: Session, kernels: int = 30_000_000) -> Iterator[Verdict]:
    job = session.run(
        "known_work.long_graphs", kept_bytes=10**6, kernels_due=kernels, limit_s=session.left_s - _TO_END_S
    )
    result, recording = job.result, job.recording
    launched, first = result["launched"], result["memory"][0]
    short = f"; time ran out before {kernels:,}, so try --only long-graphs" * (launched < kernels)
    yield expect(not short, f"{launched:,} kernels were launched{short}")
    for place, key in (("GPU", "gpu_bytes"), ("host", "host_bytes")):
        growth = max(sample[key] for sample in result["memory"]) - first[key]
        yield expect(
            growth < MOST_GROWTH_BYTES,
            f"{place} memory grew by {growth / 2**20:,.0f} MiB after the first {first['kernels']:,}",
        )
    yield nothing_lost(job)
    yield expect(recording.kernels == launched, f"{launched - recording.kernels:,} are missing")
    off_s = abs(recording.last_start_ns - result["end_ns"]) / 1e9
    yield expect(
        off_s < 1 and recording.longest_ns < 10**9,
        f"the last began within {off_s:.3f} s of the host's clock, "
        f"and the longest took {recording.longest_ns / 1000:,.0f} µs",
    )


PART = Part("long-graphs", "30M kernels in CUDA graphs", run, 240, needs=("cupy",))
