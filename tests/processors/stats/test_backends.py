"""One suite for numpy, for the CUDA source built for the host, and for CuPy where there is a GPU."""

import ctypes
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterscope.analysis.analyze import analyze
from jitterscope.collectors.files import load
from jitterscope.events.errors import InputError
from jitterscope.processors.measure.stats import cuda
from jitterscope.processors.measure.stats.backend import NumpyAccumulator
from jitterscope.processors.measure.stats.cells import Cells
from jitterscope.processors.measure.stats.selection import choose
from jitterscope.processors.settings import Settings
from tests.collectors.cupti.double import cc, includes
from tests.command import jitterscope


class Host:
    def __init__(self, folder):
        source, library = Path(__file__).with_name("host.cpp"), folder / "cells.so"
        flags = ["-O2", "-shared", "-fPIC", "-pthread", f"-I{Path(cuda.__file__).parent}", *cuda.OPTIONS]
        cc(*flags, source, "-o", library, compiler="g++")
        self._launch = ctypes.CDLL(library).launch

    zeros = staticmethod(partial(np.zeros, dtype=np.int64))
    upload = download = staticmethod(np.array)

    def launch(self, kernel, *arguments):
        assert arguments[0] > 0, "CUDA refuses an empty grid"
        words = [one if isinstance(one, int) else one.ctypes.data for one in arguments]
        self._launch(kernel.encode(), (ctypes.c_uint64 * 5)(*words))


@pytest.fixture(scope="module", params=["numpy", "cuda on the host", "cupy"])
def backend(request, tmp_path_factory):
    if request.param == "cuda on the host":
        return partial(cuda.DeviceAccumulator, Host(tmp_path_factory.mktemp("host")))
    try:
        return choose(request.param)
    except InputError as error:
        if "cannot run on this GPU" in str(error):
            raise
        pytest.skip(f"needs a GPU: {error}")


def rows_of(cells):
    return list(zip(*(getattr(cells, field).tolist() for field in Cells.__struct_fields__), strict=True))


def by_hand(pairs):
    """With Python's integers alone."""
    found = {}
    for shape, ns in pairs:
        top = ns.bit_length() - 1
        mantissa = (ns << 15 >> top) - 2**15 if ns else 0
        bucket = top * 32 + (mantissa >> 10) + 1 if ns else 0
        found.setdefault(shape << 11 | bucket, []).append((ns, mantissa % 1024))
    columns = {key: tuple(zip(*rows, strict=True)) for key, rows in sorted(found.items())}
    return [
        (key, len(ns), sum(ns), min(ns), max(ns), sum(fine), sum(one * one for one in fine))
        for key, (ns, fine) in columns.items()
    ]


def columns(pairs):
    return np.array(pairs, np.int64).reshape(-1, 2).T


PAIRS = st.lists(
    st.tuples(st.integers(0, 3) | st.integers(0, 2**48 - 1), st.integers(0, 70) | st.integers(0, 2**53 - 1)),
    max_size=60,
)


@given(held=PAIRS, parts=st.lists(PAIRS, max_size=6), look=st.booleans())
def test_cells_are_exact_however_the_rows_are_cut(backend, held, parts, look):
    accumulator = backend(Cells.of(*columns(held)) if held else Cells.empty())
    for part in parts:
        accumulator.add(*columns(part))
        if look:
            accumulator.cells()
    assert rows_of(accumulator.cells()) == by_hand([*held, *(pair for part in parts for pair in part)])


def test_it_grows_and_starts_afresh_when_cleared(backend):
    random, accumulator = np.random.default_rng(5), backend(Cells.empty())
    pairs = np.column_stack(
        [random.integers(0, 300, 90_000), random.lognormal(9, 1, 90_000).astype(np.int64)]
    )
    for part in np.split(pairs, [10, 100, 5000, 5001]):
        accumulator.add(*part.T)
    closed = accumulator.cells()
    accumulator.clear()
    assert rows_of(accumulator.cells()) == []
    accumulator.add(*columns([(1, 7)]))
    assert rows_of(accumulator.cells()) == by_hand([(1, 7)])
    assert rows_of(closed) == by_hand(pairs.tolist())


def test_a_recording_gives_the_same_analysis(backend, corpus):
    recording, settings = load([corpus / "kineto/recsys-2-of-128-ranks"]), Settings(window_ns=10**8)
    assert (
        analyze(recording, settings, backend).to_json()
        == analyze(recording, settings, NumpyAccumulator).to_json()
    )


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_nvrtc_compiles_the_source(architecture):
    includes()
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(cuda.source(), "cells.cu", (), ())
    nvrtc.compileProgram(program, [*cuda.OPTIONS, f"-arch=sm_{architecture}"])
    assert nvrtc.getProgramLog(program).strip("\0") == ""
    assert all(name in nvrtc.getCUBIN(program) for name in (b"add_rows", b"add_cells", b"pack"))


def test_with_no_device_the_command_exits_2_and_says_why(tmp_path, monkeypatch):
    includes()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = jitterscope("analyze", tmp_path, "--stats", "cupy")
    assert done.returncode == 2 and "needs a GPU, and there is none (cudaError" in done.stderr


def test_with_no_cupy_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match="extra `cupy`"):
        choose("cupy")
