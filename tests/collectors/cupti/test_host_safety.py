"""Whatever happens, the job runs on."""

import os
import resource
import shutil
import stat
import subprocess

import pytest

from jitterscope.collectors.cupti.ring import Phase
from tests.collectors.cupti.double import T0, until
from tests.collectors.cupti.rings import batches_of, drained, live_ring

WORK = ["init", "name k", "push step", "burst 100", "pop"]


@pytest.mark.parametrize(
    ("variables", "reason", "stopped"),
    [
        ({"JITTERSCOPE_DISABLE": 1}, "", None),
        ({"JITTERSCOPE_CUPTI": "/no/libcupti.so"}, "found no libcupti", "no_cupti"),
        ({"JITTERSCOPE_CUPTI": "libm.so.6"}, "libm.so.6 is no working CUPTI", "no_cupti"),
        ({"DOUBLE_UNDER_NSIGHT": 1}, "another profiler", "other_profiler"),
        ({"JAX_ENABLE_PGLE": "true"}, "JAX_ENABLE_PGLE", "other_profiler"),
        ({"DOUBLE_OLD_DRIVER": 1}, "CUPTI_ERROR_NOT_INITIALIZED", "refused"),
        ({"DOUBLE_UNPRIVILEGED": 1}, "refused to trace kernels", "refused"),
        ({"JITTERSCOPE_RING_DIR": "/dev/null/rings"}, "cannot write rings in /dev/null/rings", None),
    ],
)
def test_it_does_not_start_and_says_why(sanitized, tmp_path, variables, reason, stopped):
    said = sanitized.run(tmp_path, [*WORK, "exit 3"], status=3, **variables)
    assert reason in said and said.count("\n") == bool(reason)
    told = [(len(ring.events), ring.batches[-1].heartbeat.stopped) for ring in drained(tmp_path)]
    assert told == [(0, stopped)] * bool(stopped)


def test_a_process_that_uses_no_gpu_is_no_source(double, tmp_path):
    double.run(tmp_path, ["init", "sleep 150"], DOUBLE_UNDER_NSIGHT=1)
    assert not list(tmp_path.iterdir())


def test_a_cupti_that_the_job_has_loaded_comes_first(double, tmp_path):
    double.run(tmp_path, WORK, LD_PRELOAD=double.folder / "libcupti.so", JITTERSCOPE_CUPTI="libm.so.6")
    assert len(drained(tmp_path)[0].events) == 100


def test_a_limit_on_file_size_does_not_kill_the_job(double, tmp_path):
    done = subprocess.run(
        double.command,
        input="\n".join(WORK),
        env=double.environment(tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "cannot make a ring of 8 MB" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_closed_stderr_does_not_kill_the_job(double, tmp_path):
    read, write = os.pipe()
    os.close(read)
    environment = double.environment(tmp_path, DOUBLE_UNDER_NSIGHT=1)
    assert subprocess.run(double.command, input=b"init", env=environment, stderr=write).returncode == 0
    os.close(write)


def test_a_full_ring_drops_counts_and_goes_on_once_it_is_read(sanitized, tmp_path):
    with sanitized.start(tmp_path, JITTERSCOPE_RING_MB=1) as job:
        job.do("init", "name k", "burst 20000")
        with live_ring(tmp_path) as ring:
            until(lambda: ring.state().head + ring.state().lost["ring_full"] >= 20000)
            batches = batches_of(ring)
        job.do("burst 5000")
    [rest] = drained(tmp_path)
    assert len(rest.events) >= 5000 and rest.lost["ring_full"] > 7000
    assert sum(len(batch.events) for batch in batches) + len(rest.events) + rest.lost["ring_full"] == 25000


def test_children_neither_flush_nor_end_the_ring(sanitized, tmp_path):
    with sanitized.start(tmp_path) as job:
        job.do(*WORK)
        with live_ring(tmp_path) as ring:
            job.do(*["burst 100", "fork"] * 5)
            assert ring.alive() and ring.state().phase == Phase.LIVE
    assert len(drained(tmp_path)[0].events) == 600


def test_a_child_that_outlives_the_job_does_not_keep_it_alive(double, tmp_path):
    with double.start(tmp_path) as job:
        job.do(*WORK)
        with live_ring(tmp_path) as ring:
            job.do("fork 1")
            job.process.kill()
            until(lambda: not ring.alive())


def test_exit_does_not_wait_for_ever_on_a_stuck_flush(double, tmp_path):
    double.run(tmp_path, [f"at {T0}", "block 1", *WORK, "exit 4"], status=4)


def test_rings_are_private_unless_the_folder_names_a_group(double, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o3777)
    for folder, mode in ((tmp_path / "new", 0o600), (tmp_path / "shared", 0o660)):
        double.run(folder, WORK, API_KEY="hunter2", RANK=5)
        [path] = folder.iterdir()
        assert (
            stat.S_IMODE(path.stat().st_mode) == mode
            and stat.S_IMODE(folder.stat().st_mode) & 0o1777 == 0o1777
        )
        assert b"RANK=5" in path.read_bytes() and b"hunter2" not in path.read_bytes()


def test_rings_that_nobody_removes_never_take_all_the_memory(double, tmp_path):
    with (tmp_path / "old.ring").open("wb") as sparse:
        sparse.truncate(shutil.disk_usage(tmp_path).total * 2 // 3)
    assert "is an agent running?" in double.run(tmp_path, WORK)
    (tmp_path / "old.ring").unlink()
    assert not list(tmp_path.iterdir())
