"""`--stats cupy` against numpy."""

from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.session import Session


def run(session: Session, backend: str = "cupy", events: int = 2**21) -> Iterator[Verdict]:
    for one in session.run("histograms.compare", traced=False, backend=backend, events=events).result:
        rates = f"numpy {one['numpy_rate'] / 1e6:.1f} M/s, {backend} {one['rate'] / 1e6:.1f} M/s"
        yield expect(one["same"], f"the same integers at {one['batch']:,} events a batch: {rates}")


PART = Part("histograms", "Statistics on the GPU", run, needs=("cupy",))
