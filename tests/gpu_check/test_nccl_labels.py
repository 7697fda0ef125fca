"""The part's verdicts, on the collector with a double of NCCL."""

from types import SimpleNamespace

import pytest

from benchmarks.gpu_check.parts import nccl_labels
from benchmarks.gpu_check.recording import Recording
from benchmarks.gpu_check.workloads.collectives import ALL_REDUCES, ELEMENTS
from jitterscope.collectors.cupti.ring import Ring
from jitterscope.events import codec
from tests.collectors.cupti.double import SECOND, T0, until
from tests.collectors.cupti.rings import batches_of


@pytest.mark.parametrize(("plugin", "status"), [(1, "ok"), (0, "FAILED")])
def test_it_passes_only_with_the_plugin(double, tmp_path, plugin, status):
    nccl, recording = double.nccl(), Recording()

    def all_reduce(end_ns):
        return [f"{nccl} group {gpu} inline {T0} {end_ns} AllReduce,{ELEMENTS},ncclFloat32" for gpu in (0, 1)]

    def record(seconds):
        for now_ns in (T0 + seconds * SECOND - 1, T0 + seconds * SECOND):
            job.do(f"at {now_ns}")
            for path in tmp_path.glob("*.ring"):
                with Ring(path) as ring:
                    until(lambda ring=ring, now_ns=now_ns: ring.state().time_ns == now_ns)
                    for batch in batches_of(ring):
                        recording.add(codec.encode(batch))

    with double.start(tmp_path, JITTERSCOPE_NCCL=plugin) as job:
        job.do(f"at {T0}", "init", *(f"{nccl} create {gpu} 0xab 2 {gpu} {gpu}" for gpu in (0, 1)))
        job.do(*all_reduce(T0) * (ALL_REDUCES - 1))
        until(lambda: len(list(tmp_path.glob("*.ring"))) == 2)
        job.do(*all_reduce(T0 + 3 * SECOND))
        record(2)
        until(lambda: record(4) or recording.kernels == 2 * ALL_REDUCES)
        record(5)
    assert [verdict.status for verdict in nccl_labels.judge(recording)] == [status] * 4


def test_it_is_skipped_on_one_gpu():
    assert [verdict.status for verdict in nccl_labels.run(SimpleNamespace(machine={"gpus": [{}]}))] == [
        "skipped"
    ]
