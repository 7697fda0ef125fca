"""What the injected library writes, under AddressSanitizer and ThreadSanitizer."""

import numpy as np
import pytest

from jitterscope.events.kinds import Kind
from jitterscope.events.table import NO_TIME, unpack_dims
from tests.collectors.cupti.double import (
    GRAPH,
    HERE,
    MEMCPY,
    MEMSET,
    NATIVE,
    PEER_COPY,
    REAL_CUPTI,
    SECOND,
    T0,
    cc,
    includes,
    work,
)
from tests.collectors.cupti.fixtures import built
from tests.collectors.cupti.rings import column, drained, live_ring

BEGIN = [f"at {T0}", "init", "name _Z4gemmIfEvPT_", "name ncclDevKernel_AllReduce_Sum_f32"]
LATER = f"at {T0 + SECOND // 4}"


def kernel(offset, **options):
    return work(T0 + offset, T0 + offset + 5, **options)


def check_every_kind(double, folder, **variables):
    script = [
        *BEGIN,
        "push step 4",
        work(T0 + 10, T0 + 15, 2**31 - 1, 65535, 3, 32, 8, 4),
        work(T0 + 20, T0 + 26, name=1, stream=20),
        work(T0 + 30, T0 + 37, 2**33, 1, 2, 3, kind=MEMCPY),
        work(T0 + 40, T0 + 48, 512, 3, kind=MEMSET),
        work(T0 + 50, T0 + 59, 64, 10, 3, 3, kind=PEER_COPY),
        work(T0 + 60, T0 + 70, 12, kind=GRAPH),
        LATER,
    ]
    assert double.run(folder, script, JITTERSCOPE_WHOLE_GRAPHS=1, **variables) == ""
    [ring] = drained(folder)
    events = ring.events
    assert column(events, "name") == [
        "void gemm<float>(float*)",
        "ncclDevKernel_AllReduce_Sum_f32",
        "Memcpy HtoD (Pinned -> Device)",
        "Memset (Device)",
        "Memcpy PtoP (Device -> Device)",
        "CUDA graph 12",
    ]
    assert column(events, "kind") == [Kind.COMPUTE, Kind.COLLECTIVE, *[Kind.COPY] * 3, Kind.GRAPH]
    assert (events.start_ns - T0).tolist() == [10, 20, 30, 40, 50, 60]
    assert column(events, "duration_ns") == [5, 6, 7, 8, 9, 10]
    assert column(events, "value") == [0, 0, 2**33, 512, 64, 0]
    assert column(events, "stream") == [7, 20, 7, 7, 7, 7]
    assert column(events, "step") == [4] * 6
    assert column(events, "launch_ns") == [NO_TIME] * 6
    assert (unpack_dims(events.grid[0]), unpack_dims(events.block[0])) == ((2**31 - 1, 65535, 3), (32, 8, 4))
    assert ring.lost == {} and ring.batches[-1].ends_source


def test_every_kind_of_gpu_work_arrives_whole(sanitized, tmp_path):
    check_every_kind(sanitized, tmp_path)


@pytest.mark.parametrize("cuda", [12, 13])
def test_our_declarations_match_nvidias_headers(cuda):
    cc("-fsyntax-only", f"-I{NATIVE}", *includes(cuda), HERE / "abi.c")


@pytest.mark.parametrize("cuda", [12, 13])
def test_nvidias_own_library_walks_our_buffers(cuda, tmp_path, tmp_path_factory):
    double = built(tmp_path_factory, cuda)
    check_every_kind(double, tmp_path / "few", REAL_CUPTI=REAL_CUPTI[cuda])
    double.run(tmp_path / "many", [*BEGIN, "burst 30000"], REAL_CUPTI=REAL_CUPTI[cuda])
    [ring] = drained(tmp_path / "many")
    assert (len(ring.events), ring.lost) == (30000, {})


def test_a_graph_that_begins_on_the_host_belongs_to_the_gpu_where_it_ends(sanitized, tmp_path):
    graph = work(T0, T0 + 9, 12, 3, kind=GRAPH, device=2**31 - 1)
    sanitized.run(tmp_path, [*BEGIN, graph, LATER], JITTERSCOPE_WHOLE_GRAPHS=1)
    [ring] = drained(tmp_path)
    assert (ring.source.rank, column(ring.events, "name"), ring.lost) == (3, ["CUDA graph 12"], {})


def test_each_gpu_of_a_process_is_a_source(sanitized, tmp_path):
    sanitized.run(tmp_path, [*BEGIN, kernel(1, device=2), kernel(2, device=7), kernel(3, device=7), LATER])
    whole, instance = drained(tmp_path)
    assert (whole.source.rank, whole.source.gpu) == (2, "GPU-02020202-0202-0202-0202-020202020202")
    assert (instance.source.rank, instance.source.gpu) == (7, "MIG-ff070707-0707-0707-0707-070707070707")
    assert (len(whole.events), len(instance.events)) == (1, 2)
    assert (whole.source.job, whole.source.model) == ("replay", "Double H100")
    assert whole.source.run == instance.source.run


@pytest.mark.parametrize("correlation", [0, 2**32 - 5])
def test_work_belongs_to_the_step_that_launched_it_however_late_it_runs(sanitized, tmp_path, correlation):
    script = [*BEGIN, f"correlation {correlation}", kernel(900)]
    for name in ("ProfilerStep#7", "ProfilerStep#8", "ProfilerStep#0", "iteration 50", "ProfilerStep#20"):
        script += [f"push {name}", kernel(1000), "push ProfilerStep#99" * (name[0] == "P") or "push x", "pop"]
        script += ["pop", kernel(2000)]
    sanitized.run(tmp_path, [*script, LATER])
    events = drained(tmp_path)[0].events
    assert column(events[events.kind == Kind.COMPUTE], "step") == [-1, 7, 7, 8, 8, 9, 9, 9, 9, 20, 20]


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("step", 0),
        ("train_step 3", 3),
        ("Iteration: 7", 7),
        ("iter(12)", 12),
        ("scheduler.run_batch", 0),
        ("Optimizer.step#Adam.step", -1),
        ("step_size", -1),
        ("iterate", -1),
    ],
)
def test_which_ranges_mark_steps(double, tmp_path, name, step):
    double.run(tmp_path, [*BEGIN, f"push {name}", kernel(1), LATER])
    assert column(drained(tmp_path)[0].events, "step") == [step]


def test_the_switch_adds_launch_times_operators_and_allocations(sanitized, tmp_path):
    script = [*BEGIN, "push step", kernel(500), "push aten::mm, seq = 41, op_id = 7", f"at {T0 + 9}"]
    script += [kernel(600), "pop", f"allocate {T0 + 109}", LATER]
    sanitized.run(tmp_path, script, JITTERSCOPE_LAUNCHES=1)
    events = drained(tmp_path)[0].events
    kernels, calls = events[events.kind == Kind.COMPUTE], events[events.kind == Kind.ALLOCATOR]
    assert column(kernels, "launch_ns") == [T0, T0 + 9]
    assert column(kernels, "operator") == [None, "aten::mm"]
    assert (column(calls, "name"), column(calls, "duration_ns")) == (["cuMemAlloc_v2"], [100])


def test_nvtx_ranges_of_every_sort_and_domain_are_timed(sanitized, tmp_path):
    sanitized.run(tmp_path, ["push from before CUDA", *BEGIN, "pop", "ranges", kernel(1), LATER])
    events = drained(tmp_path)[0].events
    ranges = events[events.kind == Kind.RANGE]
    found = list(zip(column(ranges, "name"), column(ranges, "duration_ns"), strict=True))
    assert found == [("wide", 10), ("registered", 20), ("started", 20)]


def test_a_hundred_nccl_communicators_cost_no_step_mark(sanitized, tmp_path):
    """NCCL's package has no header with these calls, so the double makes them with NVTX's own payload header."""
    script = list(BEGIN)
    for number in range(100):
        script += ["communicator", f"push step {number}", kernel(number), "pop"]
    sanitized.run(tmp_path, [*script, LATER])
    [ring] = drained(tmp_path)
    kernels, ranges = (ring.events[ring.events.kind == kind] for kind in (Kind.COMPUTE, Kind.RANGE))
    assert (sorted(column(kernels, "step")), ring.lost) == (list(range(100)), {})
    assert (column(ranges, "name"), column(ranges, "duration_ns")) == (["ncclCommInitRank"] * 100, [10] * 100)


@pytest.mark.parametrize(("asked", "ranges"), [("", []), ("DALI2,TSL,DALI", ["fusion", "decode"])])
def test_a_librarys_domain_gives_only_step_marks_unless_it_is_asked_for(sanitized, tmp_path, asked, ranges):
    script = [*BEGIN, "domain TSL fusion", "domain DALI decode", "domain mine step 5", kernel(1), LATER]
    said = sanitized.run(tmp_path, script, JITTERSCOPE_NVTX_DOMAINS=asked)
    events = drained(tmp_path)[0].events
    assert said == "no annotation built\n" * (not asked)
    assert column(events[events.kind == Kind.RANGE], "name") == ranges
    assert column(events[events.kind == Kind.COMPUTE], "step") == [5]


def test_endless_names_leave_room_for_kernels(sanitized, tmp_path):
    made_up = [f"push {'_'.join(str(number))}\npop" for number in range(2000)]
    script = [
        *BEGIN,
        "push batch 12345",
        "pop",
        *made_up,
        *["push deep"] * 70,
        *["pop"] * 70,
        kernel(1),
        LATER,
    ]
    sanitized.run(tmp_path, script, JITTERSCOPE_RING_MB=1)
    [ring] = drained(tmp_path)
    assert {"batch #", "(too many names)", "void gemm<float>(float*)"} < set(ring.events.names)
    assert (len(ring.events), ring.lost) == (1 + 2000 + 64 + 1, {"ranges": 6})


def test_a_name_is_read_again_when_its_address_is_reused(sanitized, tmp_path):
    with sanitized.start(tmp_path) as job:
        job.do(*BEGIN, "burst 1")
        live_ring(tmp_path).close()
        job.do("rename other", "burst 1")
    assert column(drained(tmp_path)[0].events, "name") == ["void gemm<float>(float*)", "other"]


def test_what_cupti_loses_is_counted(sanitized, tmp_path):
    unfinished = work(T0, T0 + 99 * SECOND)
    sanitized.run(
        tmp_path, [*BEGIN, "drop 17", kernel(1), work(0, 0), kernel(2, device=64), unfinished, LATER]
    )
    [ring] = drained(tmp_path)
    assert (len(ring.events), ring.lost) == (1, {"in_cupti": 17, "untimed": 2, "unreadable": 1})
    assert ring.batches[-1].heartbeat.dropped == 20


def test_threads_launch_and_mark_at_once(sanitized, tmp_path):
    sanitized.run(
        tmp_path,
        ["init", "name a", "name b", "threads 3000", "sleep 120", "threads 3000"],
        JITTERSCOPE_LAUNCHES=1,
    )
    [ring] = drained(tmp_path)
    kernels = ring.events[ring.events.kind == Kind.COMPUTE]
    assert (np.bincount(kernels.name)[np.unique(kernels.name)].tolist(), ring.lost) == ([12000, 12000], {})
    assert (kernels.launch_ns != NO_TIME).all()
