import subprocess
import sys

import pytest

from jitterscope.events.kinds import Kind
from tests.collectors.cupti.fixtures import built
from tests.collectors.cupti.rings import column, drained

PROGRAM = """
import ctypes, sys
from jitterscope.collectors.hooks.step import step

driver, name = ctypes.CDLL(sys.argv[1]), b"k"
with step():
    driver.cuInit(0)
    driver.double_kernel(name)
for number in (None, None, 10, None, 3):
    with step(number), step():
        driver.double_kernel(name)
try:
    with step():
        raise KeyError
except KeyError:
    with step():
        driver.double_kernel(name)
"""


@pytest.mark.parametrize(
    ("arguments", "job"),
    [(["-u", "-X", "utf8", "train.py"], "train.py"), (["-m", "train"], "train"), (["-c", PROGRAM], None)],
)
def test_steps_reach_the_ring_under_the_scripts_name(tmp_path, tmp_path_factory, arguments, job):
    double = built(tmp_path_factory)
    (tmp_path / "train.py").write_text(PROGRAM)
    command = [sys.executable, *arguments, double.folder / "libcuda.so.1"]
    subprocess.run(command, env=double.environment(tmp_path / "rings"), cwd=tmp_path, check=True)
    [ring] = drained(tmp_path / "rings")
    assert column(ring.events[ring.events.kind == Kind.COMPUTE], "step") == [-1, 1, 2, 10, 11, 12, 14]
    assert ring.source.job == job if job else ring.source.job.startswith("python")


def test_declared_work_reaches_each_kernel_of_its_step(tmp_path, tmp_path_factory):
    double = built(tmp_path_factory)
    program = """
import ctypes, sys, jitterscope
driver, name = ctypes.CDLL(sys.argv[1]), b"k"
driver.cuInit(0)
for tokens, context in [(8, 2**40), (0, None), (None, None), (2**31, -4), (7.0, "many"), (float("nan"), 2**70)]:
    with jitterscope.step(tokens=tokens, context=context):
        driver.double_kernel(name)
"""
    command = [sys.executable, "-c", program, double.folder / "libcuda.so.1"]
    subprocess.run(command, env=double.environment(tmp_path), check=True)
    events = drained(tmp_path)[0].events
    assert column(events, "step") == [0, 1, 2, 3, 4, 5]
    assert column(events, "tokens") == [8, 0, -1, -1, 7, -1]
    assert (column(events, "context"), events.prefill) == ([2**40, *[-1] * 5], None)


@pytest.mark.parametrize("injection", ["", "/not/there.so", "libc.so.6"])
def test_with_no_collector_it_does_nothing_and_imports_nothing_heavy(injection):
    program = (
        "import sys; from jitterscope.collectors.hooks.step import step\n"
        "with step(): print(sorted({'numpy', 'msgspec', 'click', 'pyarrow'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env={"CUDA_INJECTION64_PATH": injection}, capture_output=True
    )
    assert (done.stdout, done.stderr) == (b"[]\n", b"")
