"""Step times as real jobs have them, and the small inputs that were made after public bug reports."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.step_times import findings_of
from jitterscope.analysis.analyze import analyze
from jitterscope.collectors.files import load
from jitterscope.collectors.simulator.scenario import Fault
from tests.command import jitterscope
from tests.jobs import MS, back_to_back, capture, findings, simulate, verdicts
from tests.needs import FIELD
from tests.processors.test_steps import STEP


def noisy(steps=300, seed=0):
    return 100 * MS * np.random.default_rng(seed).lognormal(0, 0.01, steps)


def slowed(times_ns, by):
    return times_ns * (1 + by * (np.arange(len(times_ns)) >= len(times_ns) // 2))


def times(path):
    return pq.read_table(path)["duration_ns"].to_numpy()


def test_each_real_run_is_quiet_and_shows_a_slower_second_half(corpus):
    """Of the first 700 steps. `benchmarks.step_times` takes them all."""
    paths = sorted((corpus / "steps/nanogpt").glob("*.parquet"))
    assert len(paths) == 32
    for path in paths:
        (finding,) = findings_of(slowed(times(path)[:700], 0.15))
        assert finding.slowdown == pytest.approx(0.15, abs=0.03), path.name
        assert abs(finding.evidence["first_step"] - 350) <= 1, path.name


def test_a_noisy_real_run_has_no_finding_under_the_gate(corpus):
    (finding,) = findings_of(times(corpus / "steps/megatron/nemotron-gb200.parquet"))
    assert finding.slowdown > 0.5


def test_the_slow_hour_of_a_real_run_is_found(corpus):
    (finding,) = findings_of(times(corpus / "steps/megatron/deepseek-h100.parquet")[5000:6500])
    assert (finding.evidence["first_step"], finding.state) == (985, "recovered")
    assert finding.slowdown == pytest.approx(0.41, abs=0.02)


@pytest.mark.parametrize(
    "long", [[0], [3], [7], [11], [14], [2, 9], slice(1, None, 4), slice(5, None, 10)], ids=str
)
def test_long_steps_among_the_first_spoil_no_baseline(long):
    times_ns = noisy()
    times_ns[long] *= 7 if isinstance(long, list) else 2
    assert findings_of(times_ns) == []
    (finding,) = findings_of(slowed(times_ns, 0.2))
    assert finding.slowdown == pytest.approx(0.2, abs=0.025)


def test_a_slowdown_that_fades_is_never_given_as_under_the_gate():
    times_ns = noisy(900)
    times_ns[100:110] *= 1.3
    times_ns[110:] *= 1.085
    (finding,) = findings_of(times_ns)
    assert finding.slowdown >= 0.1


def test_a_gpu_that_is_barely_slower_is_not_blamed_for_another_fault():
    (finding,) = findings(
        simulate(Fault("device", (1,), 0.015, 50), Fault("input", (1,), 0.15, 50), steps=90)[1]
    )
    assert "device" not in finding.ledger and "Drain" not in finding.advice


def test_a_periodic_stall_is_a_checkpoint_unless_it_is_under_a_loader_range():
    stalls = [Fault("input", (), 6, step, step + 1) for step in range(64, 200, 8)]
    assert verdicts(findings(simulate(*stalls, steps=200, layers=1)[1])) == [("jitter", "input", [], "ended")]
    assert findings(simulate(*stalls, steps=200, layers=1, host_calls=False)[1]) == []


@pytest.mark.parametrize("steps_before", [40, 500])
def test_an_unmarked_job_is_judged_through_a_change_of_its_kernel_mix(steps_before):
    unfused = [("eager_add", MS), ("eager_mul", MS), ("eager_copy", MS)]
    eager = [each for kernel in STEP for each in (unfused if kernel[1] == MS else [kernel])]
    (finding,) = findings([capture(back_to_back(STEP * steps_before + eager * 150))])
    assert finding.slowdown == pytest.approx(16 / 64, abs=0.01)


@pytest.mark.parametrize("name", ["loader-every-8", "eager-fallback", "blocking-logger"])
def test_a_reported_case_gives_its_answer(name):
    folder = FIELD
    expected = json.loads((folder / "expected.json").read_text())[name]
    command, *paths, _ = expected["args"]
    done = jitterscope(command, *(folder / path for path in paths), "--json")
    result = json.loads(done.stdout)
    ((found, wanted),) = zip(
        result.get("findings", [result]), expected.get("findings", [expected]), strict=True
    )
    assert (done.returncode, found["ranks"]) == (expected["exit"], wanted["ranks"])
    assert found["cause"] in wanted.get("causes", ["host"])
    assert wanted["slowdown"][0] <= found["slowdown"] <= wanted["slowdown"][1]


def test_ranks_whose_waits_went_unrecorded_are_not_shown_as_slow(corpus):
    run = analyze(load([corpus / "tables/pipeline-slow-worker"])).view.runs[0]
    own = np.median([point.own_ns for point in run.history[:12]], 0), [one.own_ns for one in run.sources]
    for own_ns in own:
        ratios = np.array(own_ns) / [source.usual_own_ns for source in run.sources]
        assert ratios[0] > 1.8 and ratios[1:].max() < 1.1
