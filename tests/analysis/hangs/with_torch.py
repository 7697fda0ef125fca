"""Hangs a real gloo job. `make test-torch` runs this, with TORCH_PYTHON set."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest


def run_job(folder, stuck):
    loopback = "lo" if sys.platform == "linux" else "lo0"
    env = os.environ | {"TORCH_FR_BUFFER_SIZE": "2000", "GLOO_SOCKET_IFNAME": loopback}
    command = [os.environ["TORCH_PYTHON"], Path(__file__).with_name("gloo_job.py")]
    with ExitStack() as stack:
        ranks = [subprocess.Popen([*command, str(rank), str(stuck), folder], env=env) for rank in range(3)]
        for process in ranks:
            stack.callback(process.kill)
        assert [process.wait(240) for process in ranks] == [0, 0, 0]
    return folder


def analyzed(folder):
    command = [Path(sys.executable).with_name("jitterscope"), "analyze", folder, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    return run_job(tmp_path_factory.mktemp("hung"), stuck=1)


@pytest.mark.parametrize("form", ["pickle", "json"])
@pytest.mark.parametrize("when", ["during", "after"])
def test_the_rank_that_left_out_an_all_reduce_is_named(hung, when, form):
    (finding,) = analyzed(hung / when / form)["findings"]
    assert (finding["kind"], finding["ranks"], finding["cause"]) == ("hang", [1], "host")
    if form == "pickle":
        assert any(frame.startswith("train_step (") for frame in finding["evidence"]["frames"])


def test_a_job_that_did_not_hang_has_no_finding(tmp_path):
    result = analyzed(run_job(tmp_path, stuck=-1) / "after" / "pickle")
    assert result["findings"] == []
    assert result["verdict"].startswith("No hang")
