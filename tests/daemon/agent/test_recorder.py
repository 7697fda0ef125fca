from jitterscope.collectors.files import load
from jitterscope.daemon.agent.recorder import Recorder
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Batch
from jitterscope.events.source import Source
from jitterscope.events.table import Events


def test_a_recording_keeps_hosts_replicas_communicators_and_declared_work(tmp_path):
    labelled = Events.of(
        ["gemm", "ncclDevKernel_AllReduce", "00ab"],
        start_ns=[10, 20],
        duration_ns=5,
        name=[0, 1],
        kind=[Kind.COMPUTE, Kind.COLLECTIVE],
        step=0,
        communicator=[-1, 2],
        tokens=8,
        context=2**40,
        prefill=0,
    )
    plain = Events.of(["gemm"], start_ns=[30], duration_ns=5, step=1)
    source, recorder = Source("j", "r", 0, "n1", replica="pod-a"), Recorder(tmp_path / "trace.parquet")
    for events in (labelled, plain):
        recorder.send(Batch(source, "c", 0, 0, 0, events))
    recorder.close()
    [capture] = load([tmp_path / "trace.parquet"]).captures
    events = capture.events
    assert (capture.source.host, capture.source.replica) == ("n1", "pod-a")
    assert [events.names[name] if name >= 0 else None for name in events.communicator] == [None, "00ab", None]
    declared = [events.optional(column).tolist() for column in ("tokens", "context", "prefill")]
    assert declared == [[8, 8, -1], [2**40, 2**40, -1], [0, 0, -1]]
