"""What every host must do. A transport joins by adding its starter to `STARTERS`.

The tests wait for what they expect, as a host may acknowledge a batch before its core has seen it.
"""

import json
import random
from contextlib import contextmanager
from itertools import islice

import msgspec
import pytest

from jitterscope.collectors.simulator.feeds import last_batch, live
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.events import codec
from jitterscope.events.records import Accept, Tick
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.kafka.workers import worker
from tests.daemon.samples import job_batches
from tests.daemon.serving import api, call, embedded, post, samples, send, total, until

KERNELS = 4 * 120 * 3
SLOW = job_batches(slow_rank=2)


def embedded_starter(request):
    folder = request.getfixturevalue("tmp_path")

    @contextmanager
    def start():
        with embedded(folder) as daemon:
            yield daemon.url

    return start


def kafka_starter(request):
    access = request.getfixturevalue("access")

    @contextmanager
    def start():
        with worker(access) as daemon:
            yield daemon.url

    return start


STARTERS = {"embedded": embedded_starter, "kafka": kafka_starter}


@pytest.fixture(params=STARTERS)
def start(request):
    """`with start() as url` runs a daemon. Each start takes up the state of the one before."""
    return STARTERS[request.param](request)


@pytest.fixture
def url(start):
    with start() as url:
        yield url


def without_a_host(batches):
    core = Core(Settings())
    for batch in batches:
        core.feed(batch)
    return json.loads(msgspec.json.encode(core.stage2.findings()))


def settles_on(url, findings):
    assert findings
    until(lambda: api(url, "findings") == findings)


def open_finding(url):
    send(url, SLOW[:-4])
    (finding,) = expected = without_a_host(SLOW[:-4])
    settles_on(url, expected)
    assert (finding["state"], finding["kind"], finding["ranks"]) == ("open", "straggler", [2])
    return finding


def accept(url, finding_id, **headers):
    return call(f"{url}/api/v1/findings/{finding_id}/accept", method="POST", **headers)


def test_a_new_daemon_is_ready_and_empty(url):
    assert [call(url + route)[0] for route in ("/", "/healthz", "/readyz", "/nowhere")] == [
        200,
        200,
        200,
        404,
    ]
    assert api(url, "findings") == api(url, "jobs") == []
    assert total(url, "ready") == 1


def test_sending_twice_and_cut_anew_counts_once(url):
    send(url, SLOW + job_batches(slow_rank=2, size=77))
    until(lambda: total(url, "skipped_total", reason="duplicate") == KERNELS)
    counts = {
        sample.labels["rank"]: sample.value for sample in samples(url, "kernels_total", job_name="train")
    }
    assert counts == {"0": 360, "1": 360, "2": 360, "3": 360}
    settles_on(url, without_a_host(SLOW))


def test_restarts_change_no_finding_and_no_count(start):
    for part in (SLOW[:5], SLOW[5:18], SLOW[17:]):
        with start() as url:
            send(url, part)
    with start() as url:
        until(lambda: total(url) == KERNELS)
        settles_on(url, without_a_host(SLOW))


def test_an_open_finding_is_a_metric_that_says_what_to_drain(url):
    finding = open_finding(url)
    (sample,) = until(lambda: samples(url, "finding_open"))
    expected = {"job_name": "train", "kind": "straggler", "rank": "2", "host": "node1", "UUID": "GPU-0002"}
    assert (expected | {"finding": finding["id"], "cause": finding["cause"]}).items() <= sample.labels.items()
    assert total(url, "step_baseline_seconds") == pytest.approx(0.045, rel=0.03)
    assert total(url, "step_seconds") == pytest.approx(0.069, rel=0.03)
    assert total(url, "finding_slowdown_ratio") == pytest.approx(24 / 45, rel=0.05)
    send(url, SLOW[-4:])
    until(lambda: not samples(url, "finding_open"))
    assert total(url, "lost_gpu_seconds_total") == pytest.approx(4 * 60 * 0.024, rel=0.1)
    assert total(url, "breakdown_seconds_total", rank="0", part="compute") == pytest.approx(4.8, rel=0.01)


def test_a_server_s_slow_replica_is_the_same_finding_in_every_host(url):
    fleet = Fleet(ServerScenario(replicas=2, layers=1, faults=(Fault("thermal", (1,), 0.3, 18),)))
    batches = [one for _, some in islice(live(fleet, 1e9), 26) for one in some]
    batches += [last_batch(one) for one in batches[-2:]]
    send(url, batches)
    (finding,) = expected = without_a_host(batches)
    assert (finding["cause"], finding["hosts"]) == ("thermal", ["pod-1"])
    settles_on(url, expected)


def test_jobs_show_their_history_only_when_asked(url):
    send(url, SLOW)
    (job,) = until(lambda: api(url, "jobs"))
    assert (job["job"], job["runs"][0]["history"]) == ("train", [])
    assert until(lambda: api(url, "jobs?history=true")[0]["runs"][0]["history"])


def test_the_page_draws_the_history_of_the_job_that_it_shows(url):
    send(url, SLOW + job_batches("other"))
    until(lambda: [bool(job["runs"][0]["history"]) for job in api(url, "jobs?history=true")] == [True, True])
    page, unknown = (json.loads(call(f"{url}/page.json?job={name}")[2]) for name in ("other", "none"))
    assert (page["title"], len(page["jobs"])) == ("other", 3)
    assert "Chart" in [block["type"] for block in page["blocks"]]
    assert unknown["blocks"][0]["subtitle"] == "There is no such job."


def test_an_accepted_finding_stays_accepted(start):
    with start() as url:
        finding = open_finding(url)
        assert accept(url, finding["id"], Origin="http://elsewhere.invalid")[0] == 415
        assert accept(url, "unknown")[0] == 404
        for _ in range(2):
            status, _, body = accept(url, finding["id"])
            assert (status, json.loads(body)["state"]) == (200, "accepted")
    with start() as url:
        assert [one["state"] for one in until(lambda: api(url, "findings"))] == ["accepted"]
        assert not samples(url, "finding_open")


def test_a_closed_finding_cannot_be_accepted(url):
    send(url, SLOW)
    until(lambda: [one["state"] for one in api(url, "findings")] == ["ended"])
    assert accept(url, api(url, "findings")[0]["id"])[0] == 409


def test_a_bad_request_gets_a_4xx_and_changes_nothing(url):
    good, rng = codec.encode(SLOW[0]), random.Random(0)
    bad = [b"", b"{}", good[:-1], good + b"\0", rng.randbytes(500), good[:4] + b"\x09\0" + good[6:]]
    bad += [codec.encode(Tick(2**61)), codec.encode(Accept("train", "x"))]
    assert [post(url, data)[0] for data in bad] == [400] * len(bad)
    assert post(url, good, Content_Type="text/plain")[0] == 415
    assert post(url, bytes(8 * 2**20 + 1))[0] == 413
    assert (total(url), api(url, "jobs")) == (0, [])
    assert total(url, "writes_total", result="malformed") == len(bad) + 1
    assert total(url, "writes_total", result="too_large") == 1


def test_a_job_name_stays_text(url):
    name = 'a"} 1\n\\n<b>\x1b[2Jé'
    send(url, job_batches(name, ranks=1, steps=5))
    until(lambda: total(url, job_name=name) == 15)
    assert until(lambda: api(url, "jobs"))[0]["job"] == name
