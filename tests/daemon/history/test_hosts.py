"""The history through real processes and commands, in both modes."""

import gzip
import json
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.daemon.history import routes
from jitterscope.events.capture import batches
from jitterscope.processors import stage2
from tests.command import jitterscope
from tests.daemon.history.hook import SECRET, hook, states
from tests.daemon.history.samples import finding, opened, put
from tests.daemon.samples import job_batches
from tests.daemon.serving import api, call, embedded, samples, send, serve_process, total, until
from tests.daemon.test_hosts import start, url, without_a_host
from tests.daemon.test_store import opened as store
from tests.daemon.test_store import write
from tests.jobs import simulate, write_table
from tests.processors.test_servers import serve

__all__ = ["start", "url"]
SLOW = job_batches("red/train", slow_rank=2)


@pytest.fixture(params=["embedded", "kafka"])
def killed(request, tmp_path):
    """`with killed(*options) as daemon` runs `serve`, and ends it with kill -9."""
    mode = []
    if request.param == "kafka":
        access = request.getfixturevalue("access")
        mode = ["--kafka", access.brokers, "--kafka-prefix", access.prefix, "--kafka-partitions", 2]

    @contextmanager
    def run(*options):
        with serve_process(tmp_path / "data", *mode, *options) as daemon:
            until(lambda: call(f"{daemon.url}/readyz")[0] == 200)
            yield daemon

    return run


def rows(url, query):
    return json.loads(call(f"{url}/api/v1/losses?{query}")[2])["rows"]


def test_findings_runs_traces_and_posts_are_exact_through_a_kill(killed, tmp_path):
    with hook(tmp_path) as slack:
        options = [
            "--webhook-file",
            slack.file,
            "--webhook-after",
            "0s",
            "--public-url",
            "https://gpu.example/",
        ]
        with killed(*options) as daemon:
            send(daemon.url, SLOW[:-4])
            (found,) = until(lambda: api(daemon.url, "findings"))
            route = f"/api/v1/findings/{found['id']}/trace"
            status, _, trace = call(daemon.url + route)
            assert status == 200, trace
            until(lambda: total(daemon.url, "webhook_posts_total", result="ok"))
            time.sleep(0.5)  # a kill between a post and its record would repeat the post
        with killed(*options) as daemon:
            send(daemon.url, SLOW)
            until(
                lambda: (
                    len(slack.posts) >= 2 and api(daemon.url, "runs?job=red/train")[-1]["state"] == "ended"
                )
            )
            (expected,) = without_a_host(SLOW)
            assert api(daemon.url, "findings") == [expected] == [slack.posts[1]["finding"]]
            assert [(run["gpus"], run["steps"] // 10) for run in api(daemon.url, "runs")] == [(4, 11)]
            cost = {"findings": 1, "jobs": 1, "lost_gpu_ns": expected["lost_gpu_ns"]}
            for by, key in [("team", "red"), ("host", "node1"), ("gpu", "GPU-0002")]:
                assert rows(daemon.url, f"by={by}&since=1h") == [{"key": key, **cost}]
            (blamed,) = until(
                lambda: samples(daemon.url, "blamed_gpu_seconds_total", host="node1", UUID="GPU-0002")
            )
            until(lambda: total(daemon.url, blamed.name[12:], host="node1") == cost["lost_gpu_ns"] / 1e9)

            out = tmp_path / "trace.json"
            assert (
                jitterscope("findings", "trace", found["id"], "-o", out, "--from", daemon.url).returncode == 0
            )
            assert SECRET not in daemon.messages()
    assert states(slack) == ["open", "ended"]
    assert slack.posts[0]["text"].endswith(f"\nhttps://gpu.example/?job=red%2Ftrain&finding={found['id']}")
    before, after = (
        [one for one in json.loads(text)["traceEvents"] if one.get("cat") == "kernel"]
        for text in (gzip.decompress(trace), out.read_bytes())
    )
    assert before == after and 2 * 3 * 20 <= len(after) <= 2 * 3 * 40
    (again,) = json.loads(jitterscope("analyze", out, "--json").stdout)["findings"]
    assert (again["ranks"], again["hosts"]) == ([2], ["node1"])


def test_more_findings_than_the_core_holds_are_kept(url, monkeypatch):
    monkeypatch.setattr(stage2, "MOST_FINDINGS", 2)
    template = job_batches(ranks=2, steps=40, slow_rank=1, size=1000)
    count = 5
    for run in map(str, range(count)):
        renamed = [(one, msgspec.structs.replace(one.source, run=run)) for one in template]
        send(url, [msgspec.structs.replace(one, source=source, capture=run) for one, source in renamed])
    until(lambda: len(api(url, "findings?state=ended")) == len(api(url, "runs?job=train")) == count)
    assert rows(url, "by=job")[0]["findings"] == count
    assert len(api(url, "runs?job=train&limit=3")) == 3


def test_a_trace_that_a_kill_interrupted_is_gathered_after_it(tmp_path):
    with store(tmp_path) as before:
        for part in (SLOW[:10], SLOW[10:14], SLOW[14:]):
            before.snapshot()
            write(before, part)
    for _ in range(2):  # its logs are no longer needed for a replay
        store(tmp_path).thing.close()
    with embedded(tmp_path) as daemon:
        (found,) = api(daemon.url, "findings")
        assert call(f"{daemon.url}/api/v1/findings/{found['id']}/trace")[0] == 200
        assert until(lambda: total(daemon.url, "traces_total", result="whole")) == 1


def test_what_release_0_1_0_stored_is_taken_in(tmp_path):
    data = shutil.copytree(Path(__file__).parents[2] / "stored/0.1.0/data", tmp_path / "data")
    with embedded(data) as daemon:
        found = api(daemon.url, "findings")
        assert len(found) == rows(daemon.url, "by=cause")[0]["findings"] > 0
        assert {(one["job"], one["run"]) for one in found} <= {
            (one["job"], one["run"]) for one in api(daemon.url, "runs")
        }


def test_a_long_answer_is_streamed_and_paged(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "_PAGE", 4)
    with opened(tmp_path) as history:
        put(history, *(finding(f"{number:02}", job="a b&c\x1b", hosts=["[b]n"]) for number in range(12)))
    with embedded(tmp_path) as daemon:
        url, whole = daemon.url, [f"{number:02}" for number in range(12)]
        assert [one["id"] for one in api(url, "findings")] == whole
        first = json.loads(
            jitterscope("findings", "--from", url, "--job", "a b&c\x1b", "--limit", 9, "--json").stdout
        )
        rest = json.loads(call(f"{url}/api/v1/findings?limit=9&after={first['next']}")[2])
        assert ([one["id"] for one in first["findings"] + rest["findings"]], rest["next"]) == (whole, None)
        assert jitterscope("losses", "--by", "host", "--from", url).stdout.split()[-5:] == [
            "[b]n",
            "1.2",
            "µs",
            "12",
            "1",
        ]

        bad = jitterscope("findings", "--from", url, "--since", "last week")
        assert (bad.returncode, "'last week' is no span" in bad.stderr) == (2, True)
        for route, status in [
            ("losses?by=rack", 400),
            ("findings/none/trace", 404),
            ("findings/00/trace", 404),
        ]:
            assert call(f"{url}/api/v1/{route}")[0] == status


def test_stored_runs_compare_as_their_recordings_do(tmp_path):
    folders = [
        write_table(simulate(*faults, seed=seed, steps=100)[1], tmp_path / str(seed))
        for seed, faults in enumerate([[], [Fault("kernel", (), 0.05)]])
    ]
    with embedded(tmp_path / "data") as daemon:
        url = daemon.url
        jitterscope("send", folders[0], "--job", "j", "--to", url, env={"JITTERSCOPE_LABEL": "monday"})
        jitterscope("send", folders[1], "--job", "j", "--to", url, "--label", "tuesday")
        base, new = api(url, "runs?job=j")
        assert (base["label"], new["label"], api(url, "findings")) == ("monday", "tuesday", [])
        assert "tuesday" in jitterscope("runs", "j", "--from", url).stdout.splitlines()[2]

        stored = jitterscope(
            "compare", "--from", url, "--job", "j", base["run"], "tuesday", "--gate", "2%", "--json"
        )
        missing = jitterscope("compare", "--from", url, "--job", "j", "monday", "friday")
    assert (missing.returncode, "'friday'" in missing.stderr) == (2, True)
    ours, theirs = map(
        json.loads, (stored.stdout, jitterscope("compare", *folders, "--gate", "2%", "--json").stdout)
    )
    assert (stored.returncode, ours["verdict"], ours["cause"]) == (1, "regression", "kernel")
    assert ours["slowdown"] == pytest.approx(theirs["slowdown"], abs=0.005)
    assert ours["kernels"][0]["name"] == theirs["kernels"][0]["name"]


def test_a_servers_runs_compare_by_like_work_and_its_finding_has_a_trace(tmp_path):
    runs = {
        "calm": serve(replicas=2, seconds=24),
        "rush": serve(replicas=2, seconds=24, seed=1, requests_per_s=lambda second: 20),
        "slow": serve(Fault("device", (1,), 0.3, 18), replicas=2, seconds=60, seed=2),
    }
    with embedded(tmp_path / "data") as daemon:
        for name, (_, captures) in runs.items():
            named = [
                (one, msgspec.structs.replace(one.source, job="llm", run=name)) for one in batches(captures)
            ]
            send(
                daemon.url,
                [msgspec.structs.replace(one, source=to, capture=name + one.capture) for one, to in named],
            )
        calm, *_ = api(daemon.url, "runs?job=llm")
        rush, slow = (
            json.loads(
                jitterscope("compare", "--from", daemon.url, "--job", "llm", "calm", name, "--json").stdout
            )
            for name in ("rush", "slow")
        )
        (found,) = api(daemon.url, "findings")
        jitterscope("findings", "trace", found["id"], "-o", tmp_path / "trace.json.gz", "--from", daemon.url)
    assert (calm["steps_by"], calm["step_ns"]) == ("iterations", rush["base"]["p50_ns"])
    assert 0.5 < sum(kernel["ns_per_step"] for kernel in calm["kernels"]) / calm["step_ns"] < 1.5
    assert (rush["verdict"], slow["verdict"], slow["ranks"]) == ("same", "regression", [1])
    traced = json.loads(jitterscope("analyze", tmp_path / "trace.json.gz", "--json").stdout)
    assert [source["rank"] for source in traced["sources"]] == [0, 1]
    assert [one["ranks"] for one in traced["findings"]] == [[1]]
