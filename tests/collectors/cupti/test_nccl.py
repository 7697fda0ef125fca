"""The NCCL profiler plugin. double/nccl.c plays NCCL's calls."""

import shutil

import pytest

from jitterscope.events.kinds import Kind
from tests.collectors.cupti.double import SECOND, T0, until, work
from tests.collectors.cupti.rings import batches_of, drained, live_ring

BEGIN = [f"at {T0}", "init", "name gemm", work(T0 - 5, T0)]
ON = {"JITTERSCOPE_NCCL": 1}
WORLD, PAIR = "00000000000000ab", "00000000000000ab:1-2"
NEVER = T0 + 999 * SECOND


def labels(ring):
    events = ring.events[ring.events.are(Kind.COLLECTIVE, Kind.P2P)]
    events = events[events.start_ns.argsort(kind="stable")]
    names = [events.names[name] if name >= 0 else None for name in events.optional("communicator")]
    return list(zip(names, events.value.tolist(), strict=True))


def unfinished(job, ring, second=1):
    """As the daemon gets them, from a heartbeat that began after all that the job has done."""
    for now_ns in (T0 + second * SECOND - 1, T0 + second * SECOND):
        job.do(f"at {now_ns}")
        until(lambda now_ns=now_ns: ring.state().time_ns == now_ns)
    operations = batches_of(ring)[-1].heartbeat.unfinished
    return operations and [(one.communicator, one.name, one.number, one.peer) for one in operations]


GROUPS = [  # how, operations, and each kernel's communicator and bytes
    ("inline", "AllReduce,1000,ncclFloat32", [(WORLD, 4000)]),
    ("inline", "ReduceScatter,10,ncclBfloat16 AllGather,7,ncclFloat8e4m3", [(WORLD, 10 * 2 * 4 + 7)]),
    ("inline", "AllReduce,1,ncclInt64 | Broadcast,5,ncclInt8", [(WORLD, 8), (WORLD, 5)]),
    ("inline", "AllReduce,9,Unknown", [(WORLD, 0)]),
    ("inline", "Send,6,ncclFloat16,2", [(PAIR, 12)]),
    ("inline", "Send,6,ncclInt8,2 Recv,9,ncclInt8,2", [(PAIR, 9)]),
    ("inline", "Send,6,ncclInt8,2 Recv,6,ncclInt8,0", [(None, 6)]),
    (
        "inline",
        " ".join(f"{way},3,ncclInt8,{peer}" for peer in range(4) for way in ("Send", "Recv")),
        [(WORLD, 12)],
    ),
    ("captured", "AllReduce,77,ncclInt8", []),
    ("failed", "AllReduce,78,ncclInt8", []),
    ("early", "AllReduce,21,ncclInt8", [(WORLD, 21)]),
    ("late", "Recv,22,ncclInt8,0", [("00000000000000ab:0-1", 22)]),
    ("late", "AllReduce,1,ncclInt8 | AllReduce,2,ncclInt8", [(None, 0), (None, 0)]),
]


@pytest.mark.parametrize("correlation", [0, 2**32 - 9])
def test_each_kernel_gets_its_communicator_and_bytes_or_none(sanitized, tmp_path, correlation):
    nccl = sanitized.nccl()
    script = [f"correlation {correlation}", *BEGIN, f"{nccl} create 0 0xab 4 1 0"]
    for index, (how, operations, _) in enumerate(GROUPS):
        script += [f"{nccl} group 0 {how} {T0 + 10 * index} {T0 + 999} {operations}", work(T0, T0 + 5)]
    assert (
        sanitized.run(tmp_path, [*script, f"{nccl} destroy 0", f"at {T0 + 999}"], **ON)
        == "plugin jitterscope\n"
    )
    [ring] = drained(tmp_path)
    assert labels(ring) == [label for _, _, kernels in GROUPS for label in kernels]
    others = ring.events[ring.events.are(Kind.COMPUTE)]
    assert (set(others.communicator), set(others.value), ring.events.peer, ring.lost) == ({-1}, {0}, None, {})


def test_both_ends_of_a_send_give_it_one_name(double, tmp_path):
    nccl = double.nccl()
    for rank, operation in ((1, "Send,6,ncclInt8,2"), (2, "Recv,6,ncclInt8,1")):
        script = [*BEGIN, f"{nccl} create 0 0xab 4 {rank} 0", f"{nccl} group 0 inline {T0} {T0} {operation}"]
        double.run(tmp_path, script, RANK=rank, **ON)
    assert [labels(ring) for ring in drained(tmp_path)] == [[(PAIR, 6)]] * 2


def test_threads_that_launch_on_two_gpus_at_once_keep_their_own_labels(sanitized, tmp_path):
    nccl = sanitized.nccl()
    script = ["init", f"{nccl} create 0 1 2 0 0", f"{nccl} create 1 2 2 0 1", f"{nccl} race 3000"]
    sanitized.run(tmp_path, script, **ON)
    for number, ring in zip((1, 2), drained(tmp_path), strict=True):
        # The double's kernels take no time, so a flush can bring one back before NCCL has said what it is.
        found = labels(ring)
        named = [(size, label) for size, label in enumerate(found, 1) if label != (None, 0)]
        assert len(found) == 3000 and len(named) > 2500
        assert all(label == (f"{number:016x}", size) for size, label in named)


def test_heartbeats_list_what_was_launched_and_has_not_finished(sanitized, tmp_path):
    nccl = sanitized.nccl()
    with sanitized.start(tmp_path, **ON) as job:
        job.do(*BEGIN)
        with live_ring(tmp_path) as ring:
            assert unfinished(job, ring, 1) is None
            job.do(f"{nccl} create 0 0xab 4 1 0", f"{nccl} create 1 0xcd 2 0 3")
            job.do(*[f"{nccl} group 0 inline {T0} {T0} AllReduce,1,ncclInt8 Send,1,ncclInt8,2"] * 2)
            job.do(f"{nccl} group 0 captured {T0} {T0} AllReduce,1,ncclInt8")
            job.do(f"{nccl} group 0 failed {T0} {T0} Send,1,ncclInt8,3")
            until(lambda: unfinished(job, ring, 3) == ())
            job.do(f"{nccl} group 0 inline {T0} {NEVER} AllGather,1,ncclInt8")
            job.do(f"{nccl} group 1 inline {T0} {NEVER} AllReduce,1,ncclInt8")
            job.do(f"{nccl} group 0 late {T0} {NEVER} Recv,1,ncclInt8,2")
            assert unfinished(job, ring, 90) == [(WORLD, "AllGather", 2, -1), (PAIR, "Recv", 2, -1)]
            until(lambda: unfinished(job, ring, 1000) == ())


def test_what_has_finished_in_a_kept_buffer_is_not_listed(double, tmp_path):
    nccl = double.nccl()
    with double.start(tmp_path, DOUBLE_TIMED="at-end", **ON) as job:
        job.do(*BEGIN, f"{nccl} create 0 0xab 4 1 0")
        with live_ring(tmp_path) as ring:
            for end_ns in (T0 + 5, T0 + 9, NEVER):
                job.do(f"{nccl} group 0 inline {T0} {end_ns} AllReduce,1,ncclInt8")
            until(lambda: unfinished(job, ring) == [(WORLD, "AllReduce", 2, -1)])


def test_a_full_list_still_has_the_latest_launch_on_each_communicator(double, tmp_path):
    nccl = double.nccl()
    with double.start(tmp_path, **ON) as job:
        job.do(*BEGIN, f"{nccl} create 0 0xab 4 1 0")
        with live_ring(tmp_path) as ring:
            job.do(*[f"{nccl} group 0 inline {T0} {NEVER} AllReduce,1,ncclInt8"] * 100)
            job.do(f"{nccl} group 0 inline {T0} {NEVER} Send,1,ncclInt8,2")
            expected = [(WORLD, "AllReduce", number, -1) for number in [*range(62), 99]]
            assert unfinished(job, ring) == [*expected, (PAIR, "Send", 0, -1)]


def test_it_is_off_unless_asked_for(double, tmp_path):
    nccl = double.nccl()
    script = [*BEGIN, f"{nccl} create 0 0xab 4 1 0", f"{nccl} group 0 inline {T0} {T0} AllReduce,1,ncclInt8"]
    assert double.run(tmp_path, [*script, "sleep 250"]) == ""
    [ring] = drained(tmp_path)
    assert (labels(ring), ring.batches[-1].heartbeat.unfinished) == ([(None, 0)], None)


def test_nccl_runs_on_with_the_plugin_named_and_the_collector_off(sanitized, tmp_path):
    nccl = sanitized.nccl()
    script = [
        *BEGIN,
        f"{nccl} create 0 1 2 0 0",
        f"{nccl} group 0 inline 1 2 Send,1,ncclInt8,1",
        f"{nccl} destroy 0",
    ]
    ours = sanitized.folder / "libjitterscope.so"
    said = sanitized.run(tmp_path, script, NCCL_PROFILER_PLUGIN=ours, JITTERSCOPE_DISABLE=1)
    assert (said, drained(tmp_path)) == ("plugin jitterscope\n", [])


@pytest.mark.parametrize(
    ("file", "variables", "setting"),
    [
        ("libmine.so", {"NCCL_PROFILER_PLUGIN": "libmine.so"}, ""),
        ("libmine.so", {"NCCL_PROFILER_PLUGIN": "none"}, ""),
        ("libmine.so", {}, "NCCL_PROFILER_PLUGIN=libmine.so"),
        ("libnccl-profiler.so", {}, ""),
        ("libnccl-net.so", {}, ""),
        ("libnccl-net-ofi.so", {"NCCL_NET_PLUGIN": "absent,ofi"}, ""),
        ("libfast.so", {}, "NCCL_NET_PLUGIN=libfast.so"),
    ],
)
def test_it_never_displaces_another_plugin(sanitized, tmp_path, file, variables, setting):
    other = sanitized.library("libother.so", "nccl.c", "-DOTHER_PLUGIN", sanitized.folder / "libcuda.so.1")
    shutil.copy(other, tmp_path / file)
    (tmp_path / ".nccl.conf").write_text(f"NCCL_DEBUG=WARN\n{setting}\n")
    script = [*BEGIN, f"{sanitized.nccl()} create 0 1 2 0 0"]
    variables = variables | {"HOME": tmp_path, "LD_LIBRARY_PATH": tmp_path}
    ours, theirs = sanitized.run(tmp_path / "rings", script, **variables, **ON).split("\n", 1)
    assert "not labelling NCCL's kernels" in ours
    assert theirs == sanitized.run(tmp_path / "rings", script, **variables, JITTERSCOPE_DISABLE=1)


def test_a_network_plugin_with_no_profiler_is_no_obstacle(double, tmp_path):
    shutil.copy(double.folder / "libcuda.so.1", tmp_path / "libnccl-net.so")
    script = [*BEGIN, f"{double.nccl()} create 0 1 2 0 0"]
    assert double.run(tmp_path / "rings", script, LD_LIBRARY_PATH=tmp_path, **ON) == "plugin jitterscope\n"
