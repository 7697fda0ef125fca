import os
import sys
from contextlib import ExitStack, closing

import pytest

from benchmarks.gpu_check.session import Session
from tests.collectors.cupti.fixtures import double
from tests.collectors.telemetry.double import build_nvml

__all__ = ["double"]


@pytest.fixture
def on_doubles(double, tmp_path):
    """Makes a session whose workloads are run by a module of this folder, over the doubles."""
    build_nvml(tmp_path)
    found = {
        "LD_LIBRARY_PATH": f"{double.folder}:{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '/lib')}",
        "JITTERSCOPE_CUPTI": str(double.folder / "libcupti.so"),
    }

    def make(module, python=sys.executable, **variables):
        session = Session([python, "-m", f"tests.gpu_check.{module}"], found | variables)
        session.machine = {"gpus": [{"kills_long_kernels": False}], "modules": ["cupy", "torch", "jax"]}
        return stack.enter_context(closing(session))

    with ExitStack() as stack:
        yield make
