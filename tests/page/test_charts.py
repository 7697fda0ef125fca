"""The live page's charts must agree with its findings, and give their values to anyone."""

import pytest
from selenium.webdriver import Keys

from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events.capture import Capture, batches
from jitterscope.events.source import Source
from tests.browser import emulate
from tests.daemon.samples import job_batches, rank_events
from tests.daemon.serving import send, until
from tests.jobs import simulate
from tests.page.jobs import Pipelined, Running
from tests.page.reader import number


def test_one_straggler_among_256_ranks_is_seen_in_both_themes(page, url):
    send(url, job_batches("wide", ranks=256, steps=80, slow_rank=193, size=240))
    page.open(f"{url}/?job=wide")
    ranks = page.plot("Ranks")
    for _ in range(2):
        assert page.hottest(ranks) == [pytest.approx(0.75, abs=0.03), pytest.approx(193 / 256, abs=0.02)]
        page.one("#theme").click()
    assert "rank 193 (node96, GPU-0193): +" in page.point(ranks, 0.9, 194 / 256)
    assert page.rows("Ranks")[0][0] == "193"


def test_a_mark_lies_where_the_steps_slow_down_whatever_the_clocks_say(page, url):
    fault = Fault("thermal", (5,), start=70, stop=100)
    cluster, captures = simulate(fault, job="skewed", ranks=8, skew_ns=600 * 10**9)
    assert abs(cluster.origin_ns[5] - cluster.origin_ns[0]) > 60 * 10**9
    send(url, batches(captures))
    page.open(f"{url}/?job=skewed")
    mark, plot = page.one(".mark").rect, page.one(".u-over").rect
    steps = [139 * (x - plot["x"]) / plot["width"] for x in (mark["x"], mark["x"] + mark["width"])]
    assert steps == pytest.approx([70, 100], abs=2)


def test_a_fault_in_the_last_40_of_7800_steps_is_drawn(page, url):
    captures = [
        Capture.of(Source("long", "1", rank, roster=2), f"long/{rank}", events[:23400])
        for rank, events in enumerate(rank_events(ranks=2, steps=2 * 7760, slow_rank=1))
    ]
    send(url, batches(captures))
    page.open(f"{url}/?job=long")
    ranks = page.plot("Ranks")
    assert page.hottest(ranks) == [pytest.approx(0.997, abs=0.003), pytest.approx(0.75, abs=0.1)]
    for _ in range(8):
        ranks.send_keys(Keys.END, "+")
    assert number("step #,", page.point(ranks, 0.999, 0.75)) == 7798
    assert number(r"rank 1: #%", page.readout(ranks)) == pytest.approx(60, abs=3)


@pytest.mark.parametrize(
    ("job", "fault"), [("regressed", Fault("clock", (), 0.4, 50)), ("born-slow", Fault("device", (0,), 0.4))]
)
def test_the_heat_map_is_against_healthy_times_however_long_a_fault_lasts(page, url, job, fault):
    send(url, batches(simulate(fault, job=job, steps=400, layers=2)[1]))
    page.open(f"{url}/?job={job}")
    assert number(r"rank 0 .*: #%", page.point(page.plot("Ranks"), 0.9, 0.1)) == pytest.approx(42, abs=8)


def test_jitter_is_not_shown_as_no_change(page, url):
    job = Running(url, "jittery", *(Fault("device", (1,), 0.8, step, step + 1) for step in range(60, 200, 4)))
    (finding,) = job.run(90).findings()
    page.open(job.address)
    assert finding["kind"] == "jitter" and f"jitter adds {finding['slowdown']:.0%}" in page.texts(".tile")[0]


def test_a_paced_job_is_not_drawn_against_a_baseline_of_its_gpu_time(page, url):
    job = Running(
        url, "paced", Fault("device", (0,), 0.5, 50), ranks=2, compute_ns=100e6, period_ns=500e6
    ).run(50)
    (finding,) = job.findings()
    page.open(job.address)
    assert f"paced; GPU time {finding['slowdown']:+.0%}" in page.texts(".tile")[0]
    assert "+5" in page.point(page.plot("Ranks"), 0.9, 0.25) or "+4" in page.readout(page.plot("Ranks"))
    assert "period: 500 ms" in page.point(page.plot("Period"), 0.9)
    assert "input" not in page.text("main") and page.rows("Ranks")[0][-1] == "71%"


def test_a_slow_link_is_named_and_marked_at_its_first_step(page, url):
    page.open(Pipelined(url, "nic", Fault("nic", (9,), 4, 40)).run(10).address)
    assert "network (nic)" in page.text("nav [title=nic]") and page.rows("Ranks")[0][0] == "9"
    assert "the NIC of rank 9 on node-2 is slow" in page.text(".summary")
    mark, plot = page.one(".mark").rect, page.one(".u-over").rect
    said = page.point(page.plot("Step time"), (mark["x"] + 4 - plot["x"]) / plot["width"])
    assert number("step #,", said) == pytest.approx(40, abs=1) and said.endswith("network (nic), rank 9")


def test_a_hang_shows_its_cause_and_what_the_others_wait_in(page, url):
    job = Pipelined(url, "wedged", Fault("hang-device", (11,), 500, 20)).run(90)
    until(job.findings)
    emulate(page.driver, 390)
    page.open(job.address)
    assert (
        page.texts(".badge") == ["OPEN", "HANG", "DEVICE"]
        and page.text(".mark-label") == "hang (device), rank 11"
    )
    assert any(line.startswith("rank 10 in ncclDevKernel_AllReduce") for line in page.texts("dd p"))
    assert page.rows("Ranks")[0][0] == "11" and page.flaws_on_a_phone() == []


def test_values_are_reached_by_keys_and_by_a_tap(page, url):
    send(url, job_batches("keys", slow_rank=1))
    emulate(page.driver, 390)
    page.open(f"{url}/?job=keys")
    times, ranks = page.plot("Step time"), page.plot("Ranks")
    times.send_keys(Keys.HOME, Keys.RIGHT, Keys.RIGHT)
    assert page.readout(times).startswith("step 2,")
    assert number("step: # ms", page.readout(times)) == pytest.approx(45, rel=0.02)
    ranks.send_keys(Keys.END, Keys.DOWN)
    assert number(r"rank 1 .*: #%", page.readout(ranks)) == pytest.approx(60, abs=3)
    assert number("step: # ms", page.tap(times, 0.8)) == pytest.approx(69, rel=0.02)


def test_a_zoom_holds_for_both_plots_and_through_a_refresh(page, url):
    job = Running(url, "zoomed").run(45)
    page.open(job.address)
    times, ranks = page.plot("Step time"), page.plot("Ranks")
    ends = [number("step #,", page.point(times, across)) for across in (0.2, 0.4)]
    page.drag(times, 0.2, 0.4)
    job.run(20)
    page.refresh()
    assert [number("step #,", page.point(ranks, across)) for across in (0.01, 0.99)] == pytest.approx(
        ends, abs=1
    )
    page.press("Newest")
    newest = number("step #,", page.point(ranks, 0.999))
    job.run(20)
    page.refresh()
    assert number("step #,", page.point(ranks, 0.998)) == pytest.approx(newest + 20 / 0.45, abs=4)
