"""From a fault in a simulated job to an alert and the dashboards, through the real programs."""

import json
import math
import re
import subprocess
import time
from contextlib import closing
from itertools import islice

import pytest
import yaml
from kafka import KafkaProducer

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from tests.command import COMMAND
from tests.daemon.kafka.workers import worker
from tests.daemon.serving import api, call, embedded, send, until
from tests.deploy.monitoring import ROOT, RULES, free_port, monitoring, running
from tests.needs import program

BOARDS = {path.stem: json.loads(path.read_text()) for path in (ROOT / "helm" / "dashboards").glob("*.json")}
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, agent = tmp_path_factory.mktemp("monitoring"), f"127.0.0.1:{free_port()}"
    with embedded(folder / "data") as daemon:
        command = [*COMMAND, "agent", "--to", daemon.url, "--listen", agent, "--ring-dir", folder / "rings"]
        with (
            running(command, folder / "agent.log", f"http://{agent}/healthz"),
            monitoring(folder, daemon.url.removeprefix("http://"), agent) as stack,
        ):
            stack.url = daemon.url
            yield stack


def simulate(stack, job, fault):
    """The cluster, and a function that sends its next seconds."""
    cluster = Cluster(Scenario(job, faults=(fault,), layers=2))
    feed = live(cluster, 1e9)
    return cluster, lambda seconds: send(
        stack.url, [one for _, some in islice(feed, seconds) for one in some]
    )


def delivered(stack, job, status):
    return [one for one in stack.delivered if (one["labels"].get("job_name"), one["status"]) == (job, status)]


def with_variables(expr, job="shown"):
    """As Grafana would, with one job chosen and all else at "All"."""
    values = {"job_name": job, "__rate_interval": "5m", "__range": "1h"}
    return re.sub(r"\$(\w+)", lambda name: values.get(name[1], ".*"), expr)


def test_a_fault_is_delivered_with_what_to_drain_and_resolves_on_recovery(stack):
    cluster, go = simulate(stack, "train", Fault("thermal", (5,), 0.3, start=60, stop=130))
    go(6)
    (alert, *_) = until(lambda: delivered(stack, "train", "firing"))
    gpu = cluster.sources[5].gpu
    expected = {
        "alertname": "JitterscopeStraggler",
        "rank": "5",
        "cause": "thermal",
        "host": "node-1",
        "UUID": gpu,
    }
    assert expected.items() <= alert["labels"].items()
    summary = rf"Drain {gpu} on node-1: rank 5 makes each step of train [23]\d.*% slower. Cause: thermal."
    assert re.fullmatch(summary, alert["annotations"]["summary"])
    (finding,) = api(stack.url, "findings?job=train")
    assert alert["annotations"]["finding_url"] == f"{stack.url}/?job=train&finding={finding['id']}"
    runbook, _, anchor = alert["annotations"]["runbook_url"].partition("#")
    assert runbook == f"{stack.url}/runbook" and f'<h3 id="{anchor}">'.encode() in call(runbook)[2]
    assert not delivered(stack, "train", "resolved")
    go(5)
    assert until(lambda: delivered(stack, "train", "resolved"))[0]["fingerprint"] == alert["fingerprint"]
    assert {one["labels"]["alertname"] for one in stack.delivered} <= {
        "JitterscopeStraggler",
        "JitterscopeDown",
    }


def test_a_hang_is_delivered_with_the_rank_that_never_entered_the_collective(stack):
    _, go = simulate(stack, "stuck", Fault("hang", (2,), 300, start=40, stop=41))
    go(70)
    (alert, *_) = until(lambda: delivered(stack, "stuck", "firing"))
    assert (alert["labels"]["alertname"], alert["labels"]["rank"]) == ("JitterscopeHang", "2")


def test_every_query_of_every_dashboard_returns_data(stack):
    _, go = simulate(stack, "shown", Fault("power", (1,), 0.3, start=60))
    server = live(Fleet(ServerScenario("served", replicas=2, faults=(Fault("kernel", (1,), 0.3, 18),))), 1e9)
    for seconds in (2, 3, 2):
        go(seconds)
        send(stack.url, [one for _, some in islice(server, 4 * seconds) for one in some])
        scraped = f'timestamp(jitterscope_kernels_total{{job_name="shown"}}) > {time.time()}'
        until(lambda scraped=scraped: stack.query(scraped))
    for job in ("shown", "served"):  # their last batches may still wait to be joined
        until(lambda job=job: stack.query(f'jitterscope_finding_open{{job_name="{job}"}}'))
    assert BOARDS.keys() >= {"cluster", "job", "kernels", "servers", "health"}
    for name, board in BOARDS.items():
        job = "served" if name == "servers" else "shown"
        queries = [target for panel in board["panels"] for target in panel.get("targets", ())]
        for query in queries + board["annotations"].get("list", []):
            series = stack.query(with_variables(query["expr"], job))
            assert series and all(math.isfinite(float(one["value"][1])) for one in series), (name, query)
            for label in re.findall(r"{{(\w+)}}", query.get("legendFormat", "")):
                assert all(label in one["metric"] for one in series), (name, query)
        for variable in board["templating"]["list"][1:]:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert label in stack.query(with_variables(selector, job))[0]["metric"]
    (alert, *_) = until(lambda: delivered(stack, "served", "firing"))
    assert alert["labels"]["alertname"] == "JitterscopeSlowReplica"
    assert re.match(r"Take replica .+ of served on pod-1 out of rotation", alert["annotations"]["summary"])


def lint(url):
    metrics = call(f"{url}/metrics")[2]
    done = subprocess.run([program("promtool"), "check", "metrics"], input=metrics, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    exported = set(re.findall(r"# TYPE jitterscope_(\w+)", metrics.decode()))
    documented = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "metrics.md").read_text(), re.MULTILINE))
    assert exported - documented == set()


def test_promtool_passes_the_metrics(stack):
    simulate(stack, "linted", Fault("device", (1,), 0.3, start=60))[1](6)
    lint(stack.url)


def test_a_worker_s_lag_and_dead_letters_reach_their_panels_and_the_alert(access, tmp_path):
    lag, letters = (
        with_variables(panel["targets"][0]["expr"]).removesuffix(" or vector(0)")
        for panel in BOARDS["health"]["panels"]
        if panel["title"] in ("Lag", "Dead letters")
    )
    with (
        worker(access, partitions=1) as daemon,
        monitoring(tmp_path, daemon.url.removeprefix("http://")) as stack,
        closing(KafkaProducer(**access.client_options())) as producer,
    ):
        assert until(lambda: stack.query(letters))[0]["value"][1] == "0"
        producer.send(f"{access.prefix}-events", b"no batch").get(60)
        until(lambda: float(stack.query(letters)[0]["value"][1]) > 0)
        (alert, *_) = until(lambda: [one for one in stack.delivered if "reason" in one["labels"]])
        assert (alert["labels"]["alertname"], alert["labels"]["reason"]) == (
            "JitterscopeDeadLetters",
            "malformed",
        )
        assert stack.query(lag)
        lint(daemon.url)


def test_promtool_passes_the_unit_tests_of_every_rule():
    tests = ROOT / "tests" / "deploy" / "rules_test.yaml"
    done = subprocess.run([program("promtool"), "test", "rules", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = [
        check for test in yaml.safe_load(tests.read_text())["tests"] for check in test["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == {a["alert"] for a in ALERTS}


def test_every_alert_has_a_runbook_entry():
    runbook = (ROOT / "daemon" / "web" / "runbook.md").read_text()
    for alert in ALERTS:
        assert f"\n### {alert['alert']}\n" in runbook
        assert alert["annotations"]["runbook_url"].endswith(f"#{alert['alert'].lower()}")


def test_panels_have_units_and_use_only_their_dashboard_s_variables():
    for board in BOARDS.values():
        known = {variable["name"] for variable in board["templating"]["list"]}
        assert set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(board))) <= known
        assert all(
            panel["fieldConfig"]["defaults"]["unit"] for panel in board["panels"] if "targets" in panel
        )
        assert set(re.findall(r"/d/([\w-]+)", json.dumps(board))) <= {one["uid"] for one in BOARDS.values()}


def test_no_link_carries_several_values_into_a_variable_that_takes_one():
    takes_many = {
        board["uid"]: {one["name"]: bool(one.get("multi")) for one in board["templating"]["list"]}
        for board in BOARDS.values()
    }
    carried = set()
    for board in BOARDS.values():
        targets = [re.match(r"/d/([\w-]+)", link["url"])[1] for link in board["links"]]
        assert {board["uid"], *targets} == takes_many.keys()
        for link, target in zip(board["links"], targets, strict=True):
            assert not link["includeVars"]
            for name in re.findall(r"\$\{(\w+):", link["url"]):
                assert takes_many[target][name] or not takes_many[board["uid"]][name]
                carried.add((board["uid"], target, name))
    assert ("jitterscope-job", "jitterscope-kernels", "job_name") in carried
