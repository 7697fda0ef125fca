import re
from itertools import islice, pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families

from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.pipeline import Pipeline, PipelineScenario
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.daemon.history.embedded import RecordedCore
from jitterscope.daemon.hosting.host import Reading
from jitterscope.daemon.metrics.families import family
from jitterscope.daemon.metrics.jobs import kernel_label, unjudged_label
from jitterscope.daemon.metrics.scrape import Metrics
from jitterscope.events.records import Heartbeat, Tick
from jitterscope.events.table import Events
from jitterscope.processors.core import Core
from jitterscope.processors.drops import DropReason
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.views import Unjudged
from tests.daemon.samples import NAMES, job_batches, many_names


def fed(batches, core=None):
    core = core or RecordedCore.load(Core(Settings()).save(), Settings())
    for batch in batches:
        core.feed(batch)
    return core


def scrape(core, kernel_series=None):
    kernels = {key: tally.kernels for key, tally in core.stage1.tallies().items()}
    text = (
        Metrics(None, kernel_series)
        .render(Reading(core.stage2.jobs(), core.stage2.findings(), kernels, core.stage2.blamed()), True)
        .decode()
    )
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def values(samples, name, by, **labels):
    return {
        sample.labels[by]: sample.value
        for sample in samples
        if sample.name == f"jitterscope_{name}" and labels.items() <= sample.labels.items()
    }


def test_5000_names_on_256_ranks_give_under_10000_series():
    samples = scrape(fed(many_names(5000, 256, steps=1)))
    assert len(values(samples, "kernels_total", "rank")) == 256
    assert len(values(samples, "kernel_duration_seconds_sum", "kernel")) > 10
    assert len(samples) == len({(one.name, *one.labels.items()) for one in samples}) < 10_000


def test_kernel_counters_never_fall_as_the_heaviest_names_change():
    core, batches, scrapes = fed([]), many_names(300, 1, steps=40), []
    while some := list(islice(batches, 2)):
        scrapes.append(values(scrape(fed(some, core)), "kernel_duration_seconds_sum", "kernel"))
    assert scrapes[1].keys() - scrapes[-1].keys()
    for before, after in pairwise(scrapes):
        assert all(after[name] >= before[name] for name in before.keys() & after.keys())


def test_names_that_shorten_alike_keep_labels_of_their_own():
    names = ["", "f", "f<1>", "f<2>", "f(int)", "x" * 5000, "x" * 5001, "f\n"]
    labels = {kernel_label(name) for name in names}
    assert len(labels) == len(names) and all(0 < len(label) < 70 for label in labels)


def test_a_slow_rank_shows_in_skew_quantiles_and_blame():
    samples = scrape(fed(job_batches(slow_rank=2)[:-4]))
    own = {"0": 0.040, "1": 0.040, "2": 0.064, "3": 0.040}
    assert values(samples, "rank_own_seconds", "rank") == pytest.approx(own, rel=0.01)
    assert values(samples, "rank_skew_ratio", "run") == pytest.approx({"1": 0.6}, abs=0.02)
    quantiles = values(samples, "kernel_duration_seconds", "quantile", kernel="gemm")
    assert quantiles == pytest.approx({"0.5": 0.030, "0.99": 0.048}, rel=0.03)
    lost = sum(values(samples, "lost_gpu_seconds_total", "cause").values())
    blamed = {"GPU-0000": 0, "GPU-0001": 0, "GPU-0002": lost, "GPU-0003": 0}
    assert lost > 0 and values(samples, "blamed_gpu_seconds_total", "UUID") == pytest.approx(blamed)
    assert values(samples, "blamed_gpu_seconds_total", "host", UUID="GPU-0002") == {
        "node1": pytest.approx(lost)
    }


def test_of_a_rank_s_gpus_only_the_slow_one_is_to_be_drained():
    batches = [replace(one, source=replace(one.source, rank=0)) for one in job_batches(slow_rank=2)[:-4]]
    assert values(scrape(fed(batches)), "finding_open", "UUID") == {"GPU-0002": 1}


def test_silence_is_counted_by_host_and_then_the_job_s_series_go():
    core = fed([Tick(0), *job_batches()[:-4], *(Tick(s * SECOND) for s in range(1, 130))])
    assert values(scrape(core), "silent_sources", "host") == {"node0": 2, "node1": 2}
    fed((Tick(s * SECOND) for s in range(130, 1900)), core)
    assert [sample for sample in scrape(core) if "job_name" in sample.labels] == []


def test_a_source_that_says_why_it_stopped_is_not_silent():
    batches = job_batches()[:-4]
    lasts = list({one.source.rank: one for one in batches}.values())
    assert values(scrape(fed(batches)), "run_unjudged", "reason") == {}
    for last, why in zip(lasts, ["other_profiler", "other_profiler", "a stranger's text"], strict=False):
        beat = Heartbeat(int(last.events.end_ns.max()), stopped=why)
        batches.append(replace(last, first=last.stop, events=last.events[:0], heartbeat=beat))
    samples = scrape(fed([Tick(0), *batches, *(Tick(s * SECOND) for s in range(1, 130))]))
    assert values(samples, "stopped_sources", "reason") == {"other_profiler": 2, "other": 1}
    assert values(samples, "silent_sources", "host") == {"node1": 1}
    assert values(samples, "run_unjudged", "reason") == {"stopped": 1}


def test_every_reason_that_the_core_gives_for_not_judging_has_a_label():
    assert "other" not in map(unjudged_label, Unjudged)
    assert unjudged_label(f"{Unjudged.STOPPED} (profiler)") == "stopped"


def test_every_reason_to_skip_is_documented():
    text = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    assert set(DropReason) <= set(re.findall(r"\w+", text.partition("of `skipped_total`")[2]))


def test_a_slow_link_s_series_says_which_part_it_is():
    pipeline, core = Pipeline(PipelineScenario(faults=(Fault("nic", (9,), 4, 40),))), fed([])
    for _, batches in live(pipeline, 2e9):
        fed(batches, core)
        if len(pipeline.ends_ns) > 64:
            break
    (labels,) = [one.labels for one in scrape(core) if one.name == "jitterscope_finding_open"]
    due = {"kind": "straggler", "cause": "network", "link": "nic", "rank": "9", "job_kind": ""}
    assert due.items() <= labels.items()


def test_a_server_s_figures_are_by_replica_though_its_ranks_repeat():
    fleet = Fleet(ServerScenario(replicas=2, gpus=2, declared=True, faults=(Fault("device", (3,), 0.3, 18),)))
    fleet.sources = [replace(one, rank=one.rank % 2, gpu=str(one.rank % 2)) for one in fleet.sources]
    batches = [one for _, some in islice(live(fleet, 1e9), 30) for one in some]
    batches = [replace(one, capture=f"{one.source.host}/{one.capture}") for one in batches]
    samples = scrape(fed(batches))
    costs = values(samples, "replica_cost_ratio", "replica_name", phase="all")
    assert costs == pytest.approx({"pod-0": 1, "pod-1": 1.3}, abs=0.06)
    (blamed,) = [one.labels for one in samples if one.name == "jitterscope_finding_open"]
    due = {"rank": "1", "host": "pod-1", "replica_name": "pod-1", "job_kind": "server"}
    assert due.items() <= blamed.items()
    played = fleet.replicas[0].busy_ns
    truths = {"iterations": len(played), "iteration_seconds": sum(ns for _, ns, _ in played) / 1e9}
    for name, truth in truths.items():
        rows = [one for one in samples if one.name == f"jitterscope_replica_{name}_total"]
        own = [one.value for one in rows if one.labels["replica_name"] == "pod-0"]
        assert len(own) <= 16 and sum(own) == pytest.approx(truth, rel=0.12)
    busy = sum(ns for second, ns, _ in played if 21 <= second < 29) / 8e9
    shares = values(samples, "gpu_busy_ratio", "rank", replica_name="pod-0")
    assert shares == pytest.approx({"0": busy, "1": busy}, abs=0.1)
    events = Events.join([one.events for one in batches[::4]])
    firsts = events[np.unique(events.step, return_index=True)[1][1:]]
    tokens = np.bincount((firsts.start_ns - fleet.scenario.start_ns) // SECOND, firsts.tokens)
    rate = values(samples, "replica_tokens_per_second", "replica_name")["pod-0"]
    assert any(rate == pytest.approx(tokens[end - 8 : end].mean(), rel=0.02) for end in (28, 29))


@pytest.mark.parametrize(("most", "names"), [(0, set()), (1, {"gemm"}), (3, set(NAMES))])
def test_the_user_chooses_how_many_kernels_have_series(most, names):
    samples = scrape(fed(job_batches()), most)
    assert {one.labels["kernel"] for one in samples if "kernel" in one.labels} == names
    assert sum(values(samples, "kernels_total", "rank").values()) == 1440


def test_a_family_is_written_as_prometheus_client_would():
    rows = {('a"\\\n{0}é', 3): 0.25, ("", 0): 7}
    theirs = GaugeMetricFamily("jitterscope_x", "Help.", labels=["job_name", "UUID"])
    for key, value in rows.items():
        theirs.add_metric(list(map(str, key)), value)
    expected = generate_latest(SimpleNamespace(collect=lambda: [theirs])).decode()
    assert family("x", "Help.", "job_name UUID", rows | {("absent", 1): None}).text == expected
