"""The CuPy workloads and their parts, through `run` and the collector, with a stand-in for CuPy."""

import ast
from functools import reduce
from pathlib import Path

import pytest

from benchmarks.gpu_check.parts import doctor, histograms, long_graphs, stalls, tracing, visible_devices
from benchmarks.gpu_check.workloads import known_work, spin
from tests.collectors.cupti.double import includes


def failed(verdicts):
    verdicts = list(verdicts)
    assert any(verdict.status == "ok" for verdict in verdicts)
    return [verdict.text for verdict in verdicts if verdict.status == "FAILED"]


def test_known_work_passes(on_doubles):
    assert failed(tracing.run(on_doubles("fake_cupy"), launches=True)) == []


def test_missing_kernels_fail(on_doubles):
    texts = failed(tracing.run(on_doubles("fake_cupy", FAKE_LOSES_EVERY="4000"), launches=False))
    assert texts[:2] == ["9,998 of 10,000 kernels in steps", "5,998 of 6,000 kernels from 2 threads at once"]


def test_stalls_are_outstanding_and_rests_are_not(on_doubles):
    assert failed(stalls.run(on_doubles("fake_cupy", DOUBLE_TIMED="at-end"))) == []


def test_the_visible_gpu_is_the_source(on_doubles, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    session = on_doubles("fake_cupy")
    session.machine = session.run("machine.describe", traced=False).result
    del session.machine["gpus"][4:]
    assert session.machine["gpus"][3]["uuid"] == "03030303-0303-0303-0303-030303030303"
    assert failed(visible_devices.run(session)) == []


def test_long_graphs_fail_on_a_leak_alone(on_doubles):
    session = on_doubles("fake_cupy", FAKE_LEAK_BYTES=str(2**27))
    assert failed(long_graphs.run(session, 30_000)) == ["GPU memory grew by 256 MiB after the first 10,000"]


def test_the_doctor_s_and_the_histograms_answers_are_read(on_doubles):
    session = on_doubles("fake_cupy")
    assert [text.partition(":")[0] for text in failed(doctor.run(session))] in ([], ["CuPy"])
    assert failed(histograms.run(session, "numpy", 2**14)) == []


@pytest.mark.parametrize("module", [known_work, spin])
def test_the_real_cupy_has_every_name_that_is_used(module):
    includes()
    import cupy

    known = {"cupy": cupy, "runtime": cupy.cuda.runtime, "stream": cupy.cuda.Stream, "graph": cupy.cuda.Graph}
    nodes = ast.walk(ast.parse(Path(module.__file__).read_text()))
    used = [ast.unparse(node).split(".") for node in nodes if isinstance(node, ast.Attribute)]
    assert [reduce(getattr, names, known[first]) for first, *names in used if first in known]


def test_the_kernels_compile_with_the_headers_that_cupy_finds():
    includes()
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(spin.SOURCE, "workload.cu", (), ())
    nvrtc.compileProgram(program, [*assemble_cupy_compiler_options(()), "-arch=sm_90"])
    assert all(name.encode() in nvrtc.getCUBIN(program) for name in spin.NAMES)
