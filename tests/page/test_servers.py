"""An inference server, live and in the reports."""

import re

import pytest

from jitterscope.collectors.simulator.feeds import record
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.events.capture import batches
from tests.browser import emulate
from tests.command import jitterscope
from tests.daemon.serving import api, send, until
from tests.jobs import write_table
from tests.page.jobs import Serving
from tests.page.reader import number

OF_TRAINING = re.compile(r"\bsteps?\b|loader|\binput\b", re.IGNORECASE)


def test_a_slow_replica_stands_out_and_traffic_does_not(page, url):
    def rush(second):
        return 12 if 12 < second < 22 else 2

    server = Serving(url, "chat", Fault("thermal", (1,), 0.5, 28), replicas=3, requests_per_s=rush).run(45)
    (finding,) = server.findings()
    page.open(server.address)
    percent = 100 * finding["slowdown"]
    assert number("usual\n#%", page.text(".tiles")) == pytest.approx(percent, abs=8)
    slowest, *others = page.rows("Replicas")
    assert slowest[0] == "rank 1 on pod-1" and len(others) == 2
    assert [number("#%", cell) for cell in slowest[2:5]] == pytest.approx([percent] * 3, abs=12)
    assert all(abs(number("#%", row[2])) < 5 for row in others)
    assert page.hottest(page.plot("Replicas")) == pytest.approx([0.82, 0.5], abs=0.08)
    assert page.texts(".row-label.bad") == ["pod-1"]
    quiet, busy = (number("second: #", page.point(page.plot("Tokens"), s / 44)) for s in (8, 19))
    assert busy > 2 * quiet
    assert number("slowest replica: #%", page.point(page.plot("Cost"), 19 / 44)) == pytest.approx(100, abs=8)
    assert {row[0] for row in page.rows("Time by batch size")} == {"prefill", "decode"}
    assert [0 < number("#%", row[2]) <= 100 for row in page.rows("How busy")] == [True] * 3
    assert OF_TRAINING.findall(page.text("main")) == []


def test_a_replica_that_was_slow_from_its_start_is_not_shown_as_usual(page, url):
    server = Serving(url, "upgraded", Fault("device", (2,), 0.5), replicas=4).run(30)
    (finding,) = server.findings()
    page.open(server.address)
    assert number("#%", page.rows("Replicas")[0][2]) == pytest.approx(100 * finding["slowdown"], abs=8)


def test_each_run_of_a_server_has_its_own_kernels(page, url):
    for run in ("old", "new"):
        send(url, batches(record(Fleet(ServerScenario("redeployed", run)), 4 * 8)))
    until(lambda: [run["state"] for run in api(url, "runs?job=redeployed")] == ["ended"] * 2)
    page.open(f"{url}/?job=redeployed")
    assert "in an iteration of this run" in page.text("main") and OF_TRAINING.findall(page.text("main")) == []


def test_the_reports_of_a_server_speak_of_equal_work(page, tmp_path):
    for name, faults in (("base", ()), ("new", (Fault("device", (0,), 0.4, 6),))):
        write_table(record(Fleet(ServerScenario(faults=faults)), 4 * 24), tmp_path / name)
    emulate(page.driver, 390)
    for words, said in (("analyze base", "Time by batch size"), ("compare base new", "Change at equal work")):
        jitterscope(*words.split(), "--html", "report.html", cwd=tmp_path)
        page.open(tmp_path / "report.html")
        assert said in page.text() and OF_TRAINING.findall(page.text()) == []
        assert page.flaws_on_a_phone() == []
    assert "Kernels that changed, per iteration" in page.texts("h2")
