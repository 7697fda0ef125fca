from itertools import islice

import pytest
from prometheus_client.parser import text_string_to_metric_families

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.daemon.metrics.deadlines import Deadlines
from jitterscope.events.capture import batches as batches_of
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.serving import send, serve_process, total, until
from tests.jobs import MS, run, simulate


def scrape(deadlines, core):
    families = text_string_to_metric_families(
        "".join(one.text for one in deadlines.families([core.stage2.job("simulated")]))
    )
    return {
        (sample.name, *sample.labels.values()): sample.value for each in families for sample in each.samples
    }


def test_a_job_that_runs_flat_out_is_held_to_its_step():
    cluster, captures = simulate(steps=40, ranks=2)
    core, step_s = run(captures), (cluster.ends_ns[-1] - cluster.ends_ns[-11]) / 10e9
    assert scrape(Deadlines({"simulated": 30 * MS, "absent": 5 * MS}), core) == {
        ("jitterscope_deadline_seconds", "simulated"): 0.03,
        ("jitterscope_deadline_seconds", "absent"): 0.005,
        ("jitterscope_deadline_margin_seconds", "simulated", "1"): pytest.approx(0.03 - step_s, abs=0.001),
    }
    assert scrape(Deadlines({}), core) == {}


def test_a_paced_job_is_held_to_its_recent_gpu_time_and_not_its_period():
    slower = Fault("device", (), 0.5, start=200)
    cluster = Cluster(Scenario(ranks=1, layers=2, compute_ns=10 * MS, period_ns=40 * MS, faults=(slower,)))
    core, deadlines, margins = Core(Settings()), Deadlines({"simulated": 14 * MS}), []
    for _, batches in islice(live(cluster, 1e9), 15):
        for batch in batches:
            core.feed(batch)
        margins.append(scrape(deadlines, core).get(("jitterscope_deadline_margin_seconds", "simulated", "1")))
        assert (
            scrape(deadlines, core).get(("jitterscope_deadline_margin_seconds", "simulated", "1"))
            == margins[-1]
        )
    assert margins[6] == pytest.approx(0.004, abs=0.0006)
    assert margins[-1] == pytest.approx(-0.001, abs=0.0006)


def test_serve_exports_the_margin_to_the_deadline_that_it_is_given(tmp_path):
    with serve_process(tmp_path / "data", "--deadline", "simulated=1s") as daemon:
        send(daemon.url, batches_of(simulate(steps=20, ranks=1, compute_ns=200 * MS)[1]))
        margin_s = until(lambda: total(daemon.url, "deadline_margin_seconds", job_name="simulated"))
    assert margin_s == pytest.approx(0.795, abs=0.01)
