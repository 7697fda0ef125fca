"""A job's own profiler works as it does with no collector. double/profilers.c plays each one's calls."""

import subprocess

import pytest

from tests.collectors.cupti.double import HERE, MEMCPY, NATIVE, REAL_CUPTI, SECOND, cc, includes, until, work
from tests.collectors.cupti.rings import drained, live_ring

LIBRARIES = {  # the file, and how it is built
    "torch.profiler": ("libkineto.so", "-DKINETO", "-Wl,-z,now,-z,relro"),
    "torch.profiler, bound lazily": ("libkineto-lazy.so", "-DKINETO", "-Wl,-z,lazy"),
    "torch.profiler, with no PLT": ("libkineto-got.so", "-DKINETO", "-fno-plt"),
    "JAX": ("libxla.so", "-DXLA"),
    "nvidia-resiliency-ext": ("nvrx_cupti_module.so", "-DRESILIENCY"),
}
ALONE = "pool limit 250\n9000 kernels, 0 other records, 0 foreign buffers, 0 off its clock\n"


def profiler(double, name):
    file, *flags = LIBRARIES[name]
    linked = [double.folder / "libcupti.so"] * (name != "JAX")
    return f"call {double.library(file, 'profilers.c', *flags, *linked)}"


def profiled(call):
    copy = work(5, 9, 64, 1, 2, 3, kind=MEMCPY)
    return [f"{call} start", "burst 4000", copy, f"{call} flush", "burst 5000", f"{call} stop"]


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_profiler_that_starts_mid_job_gets_what_it_gets_alone(sanitized, tmp_path, name):
    call = profiler(sanitized, name)
    # nvidia-resiliency-ext loads its module only when it is used. The wall clock has been set since the start.
    script = [call] * (name != "nvidia-resiliency-ext") + ["init", "name k", "wall 3600", "burst 700"]
    script += [*profiled(call), "burst 5", "sleep 250"]
    assert sanitized.run(tmp_path, script, JITTERSCOPE_DISABLE=1) == ALONE
    ours, theirs = sanitized.run(tmp_path, script).split("\n", 1)
    assert "the job has started a profiler of its own" in ours and theirs == ALONE
    [ring] = drained(tmp_path)
    assert (len(ring.events), ring.lost, ring.batches[-1].heartbeat.stopped) == (700, {}, "other_profiler")


@pytest.mark.parametrize("name", ["torch.profiler", "JAX", "nvidia-resiliency-ext"])
def test_a_profiler_that_starts_before_cuda_is_left_alone(sanitized, tmp_path, name):
    start, *rest = profiled(profiler(sanitized, name))
    ours, theirs = sanitized.run(tmp_path, [start, "init", "name k", *rest]).split("\n", 1)
    assert "not collecting" in ours and theirs == ALONE
    [ring] = drained(tmp_path)
    assert (len(ring.events), ring.batches[-1].heartbeat.stopped) == (0, "other_profiler")


def test_after_giving_way_heartbeats_go_on_and_unfinished_work_is_counted_and_no_hang(sanitized, tmp_path):
    call = profiler(sanitized, "torch.profiler")
    with sanitized.start(tmp_path) as job:
        job.do(call, "init", "name k", "burst 1", "push open")
        with live_ring(tmp_path) as ring:
            job.do(work(1, 2**62))
            until(lambda: ring.state().outstanding_ns)
            job.do(f"{call} start")
            until(lambda: ring.state().stopped)
            told_ns = ring.state().time_ns
            until(lambda: ring.state().time_ns > told_ns)
            first = ring.state()
            until(lambda: ring.state().time_ns > first.time_ns + SECOND // 4)
            last = ring.state()
    assert (last.stopped, last.outstanding_ns, last.lost["untimed"]) == ("other_profiler", 0, 1)
    assert (last.watermark_ns, last.head) == (first.watermark_ns, first.head)


def test_a_buffer_of_ours_is_safe_in_the_pool_of_a_profiler_that_started_unnoticed(sanitized, tmp_path):
    built = sanitized.library("libpool.so", "profilers.c", "-DRESILIENCY", sanitized.folder / "libcupti.so")
    call = f"call {built}"
    script = [
        f"{call} look_up",
        "init",
        "name k",
        "block 1",
        "sleep 150",
        "burst 1",
        f"{call} start_unnoticed",
    ]
    said = sanitized.run(tmp_path, [*script, "block 0", f"{call} flush", "burst 9000", f"{call} stop"])
    assert "other records, 0 foreign buffers" not in said and "foreign buffers" in said


def test_cuptis_pool_in_gpu_memory_is_bounded_while_we_trace(double, tmp_path):
    assert double.run(tmp_path, ["init", f"{profiler(double, 'JAX')} print_pool_limit"]) == "pool limit 32\n"


@pytest.mark.parametrize("cuda", [12, 13])
def test_calls_into_nvidias_own_library_are_intercepted(cuda, tmp_path):
    includes(cuda)
    library, client = REAL_CUPTI[cuda], tmp_path / "client"
    sources = [HERE / "real_client.c", NATIVE / "intercept.c", NATIVE / "process.c"]
    linking = [library, f"-Wl,-z,now,-rpath,{library.parent}", "-ldl"]
    cc("-shared", "-fPIC", f"-I{NATIVE}", *sources, *linking, "-o", f"{client}.so")
    cc(f"{client}.so", "-o", client)
    done = subprocess.run([client, library], capture_output=True, text=True)
    assert done.stderr == "whole 1, same answers 1, notices 3\n"
