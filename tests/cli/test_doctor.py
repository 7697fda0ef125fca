import json
import subprocess

from tests.collectors.cupti.double import cc
from tests.collectors.cupti.fixtures import built
from tests.collectors.cupti.rings import drained
from tests.collectors.telemetry.double import build_nvml
from tests.command import jitterscope


def report(environment, *arguments):
    done = jitterscope("doctor", "--json", *arguments, env=environment)
    assert done.returncode == 0
    found = json.loads(done.stdout)
    return found["can_collect"], {one["name"]: (one["works"], one["detail"]) for one in found["checks"]}


def gpu_node(double, folder, **variables):
    build_nvml(folder)
    environment = double.environment(JITTERSCOPE_RING_DIR=folder, **variables)
    environment["LD_LIBRARY_PATH"] = f"{double.folder}:{folder}:{environment.get('LD_LIBRARY_PATH', '/lib')}"
    return environment


def test_a_working_node(tmp_path, tmp_path_factory):
    can_collect, checks = report(gpu_node(built(tmp_path_factory), tmp_path))
    assert can_collect and checks["driver"] == (True, "CUDA 13.0, with 8 GPUs")
    assert checks["telemetry"][1].startswith("NVML gives sm_mhz") and not checks["agent"][0]
    assert checks["loops"] == (True, "the inner loops are compiled")


def test_it_says_why_the_collector_stands_down(tmp_path, tmp_path_factory):
    can_collect, checks = report(
        gpu_node(built(tmp_path_factory), tmp_path, DOUBLE_UNDER_NSIGHT=1), "--to", "ftp://x"
    )
    assert (
        not can_collect and checks["collector"][1].startswith("another profiler") and not checks["daemon"][0]
    )


def test_it_outlives_a_cupti_that_crashes(tmp_path, tmp_path_factory):
    (tmp_path / "crash.c").write_text("int cuptiGetVersion(int *version) { __builtin_trap(); }")
    cc("-shared", "-fPIC", tmp_path / "crash.c", "-o", tmp_path / "libcupti.so")
    done = jitterscope(
        "doctor",
        env=built(tmp_path_factory).environment(JITTERSCOPE_CUPTI=tmp_path / "libcupti.so"),
        cwd=tmp_path,
    )
    assert done.returncode == 0 and "it crashed" in done.stdout and "cannot collect" in done.stdout


def test_its_shell_lines_put_the_collector_into_a_program(tmp_path, tmp_path_factory):
    double = built(tmp_path_factory)
    lines = jitterscope("doctor", "--env", "--ring-dir", "a b", env=double.environment(), cwd=tmp_path).stdout
    (elsewhere := tmp_path / "elsewhere").mkdir()
    program = ["sh", "-c", lines + double.command[0]]
    subprocess.run(program, input=b"init\nname k\nburst 3", env={}, cwd=elsewhere, check=True)
    assert len(drained(tmp_path / "a b")[0].events) == 3
