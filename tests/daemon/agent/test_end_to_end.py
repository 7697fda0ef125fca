"""A replaying C program, the collector, its ring, `agent` and `serve`."""

import json
import os
import signal
import socket
from dataclasses import replace

import pytest

from jitterscope.analysis.analyze import analyze
from jitterscope.collectors.files import load
from jitterscope.events.capture import Capture
from jitterscope.processors.settings import Settings
from tests.collectors.cupti.recording import script
from tests.collectors.cupti.rings import drained
from tests.collectors.telemetry.double import build_nvml
from tests.command import jitterscope
from tests.daemon.agent.live import (
    agent_process,
    check_replay_equals_analyze,
    check_replayed_hang,
    replayed_hang,
)
from tests.daemon.serving import call, serve_process, total, until


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    build_nvml(folder)
    environment = os.environ | {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '/lib')}"}
    with (
        serve_process(folder / "data") as daemon,
        agent_process(folder / "rings", "--to", daemon.url, env=environment) as agent,
    ):
        yield folder / "rings", daemon.url, agent


@pytest.mark.parametrize(
    "recording", ["kineto/recsys-2-of-128-ranks", "kineto/qwen-h100", "nsys/transformer-graphs"]
)
def test_a_replayed_recording_gives_the_figures_of_analyze(double, node, corpus, recording):
    check_replay_equals_analyze(double, *node[:2], corpus / recording)


def test_every_figure_of_analyze_survives_the_ring(double, tmp_path, corpus):
    """The daemon's API shows only some of them."""
    recording = load([corpus / "kineto/nanosecond-clock"])
    [capture] = recording.captures
    double.run(tmp_path, script(capture.events), JITTERSCOPE_LAUNCHES=1)
    live = replace(recording, captures=[Capture.of(capture.source, "ring", drained(tmp_path)[0].events)])
    got, due = (json.loads(analyze(one, Settings()).to_json()) for one in (live, recording))
    for part in ("operators", "longest_gaps"):  # from PyTorch's operators, which the script does not replay
        del got[part], due[part]
    assert got == due


def test_a_replayed_hang_blames_the_rank_that_never_came(double, node):
    rings, url, agent = node
    check_replayed_hang(double, rings, url)
    assert total(agent.url, "agent_telemetry_total", result="taken") > 0
    assert total(agent.url, "agent_kernels_total") >= 160
    assert (call(f"{agent.url}/healthz")[0], call(f"{agent.url}/")[0]) == (200, 404)


def test_nothing_is_lost_or_doubled_by_an_absent_daemon_or_a_killed_agent(double, tmp_path):
    rings = tmp_path / "rings"
    with socket.socket() as spare, double.start(rings, JITTERSCOPE_RING_MB=32) as job:
        spare.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{spare.getsockname()[1]}"
        job.do("init", "name a", "name b", "burst 5000")
        with agent_process(rings, "--to", address) as agent:
            until(lambda: total(agent.url, "agent_send_failures_total", reason="unreachable"))
            assert total(agent.url, "agent_sending") == 0 and "wait in their rings" in agent.messages()
            spare.close()
            with serve_process(tmp_path / "data", listen=address) as daemon:
                until(lambda: total(daemon.url) == 5000)
                # The daemon takes a batch in only after the agent that sent it has died.
                daemon.send_signal(signal.SIGSTOP)
                job.do("burst 30000", "sleep 600")
                agent.kill()
                agent.wait()
                daemon.send_signal(signal.SIGCONT)
                with agent_process(rings, "--to", address) as second:
                    job.do("burst 30000")
                    until(lambda: total(daemon.url) > 35000)
                    second.terminate()
                    assert second.wait() == 0
                job.do("burst 1000")
                job.process.stdin.close()
                job.process.wait()
                assert jitterscope("agent", "--once", "--ring-dir", rings, "--to", address).returncode == 0
                until(lambda: total(daemon.url, "sources", state="ended"))
                assert total(daemon.url) == 66000
                assert not any(
                    total(daemon.url, "skipped_total", reason=why) for why in ("lost", "dropped", "late")
                )
    assert not list(rings.iterdir())


def test_an_agent_that_is_told_to_stop_first_ships_the_jobs_that_have_ended(double, tmp_path):
    """As a sidecar must. It is held still until then, so that only its last turns can find the ring."""
    rings = tmp_path / "rings"
    with serve_process(tmp_path / "data") as daemon, agent_process(rings, "--to", daemon.url) as agent:
        agent.send_signal(signal.SIGSTOP)
        os.waitpid(agent.pid, os.WUNTRACED)
        double.run(rings, ["init", "name k", "burst 400000"], JITTERSCOPE_RING_MB=40)
        agent.terminate()
        agent.send_signal(signal.SIGCONT)
        assert agent.wait() == 0 and not list(rings.iterdir())
        until(lambda: total(daemon.url, "sources", state="ended"))
        assert total(daemon.url) == 400000


@pytest.mark.parametrize(("level", "is_logged"), [("info", True), ("warning", False)])
def test_the_log_level_sets_what_the_agent_says(double, node, tmp_path, level, is_logged):
    double.run(tmp_path, ["init", "name k", "burst 5"], JITTERSCOPE_JOB=level)
    done = jitterscope("agent", "--once", "--to", node[1], "--ring-dir", tmp_path, "--log-level", level)
    assert (done.returncode, "watching job" in done.stderr) == (0, is_logged)


def test_a_rank_that_is_stuck_in_a_kernel_is_named_with_it(double, node):
    finding = replayed_hang(double, *node[:2], "stuck-in-kernel", in_kernel=True)
    assert (finding["cause"], finding["ranks"]) == ("device", [2])
    assert {"stuck_in": "gemm", "last_kernel": "norm", "step": 20}.items() <= finding["evidence"].items()
