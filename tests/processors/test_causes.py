"""The checks that every cause must pass, and further ones if the simulator has a fault of its name."""

import re
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pytest

from jitterscope.analysis.comparison.sample import Sample
from jitterscope.collectors.files import Recording
from jitterscope.collectors.simulator import scenario
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.processors.attribute.attribution import circumstances
from jitterscope.processors.attribute.change import Change, Circumstances
from jitterscope.processors.attribute.ledger import CAUSES, explain
from jitterscope.processors.attribute.links import slow_links
from jitterscope.processors.baseline import regression
from jitterscope.processors.baseline.profile import Profile
from jitterscope.processors.settings import Settings
from jitterscope.processors.summary import StepField
from tests.jobs import simulate

every_cause = pytest.mark.parametrize("cause", CAUSES, ids=lambda cause: cause.name)
every_simulated_cause = pytest.mark.parametrize(
    "cause", [cause for cause in CAUSES if cause.name in scenario.CAUSES], ids=lambda cause: cause.name
)
FOUR_RANKS = Circumstances(sources=4)


@cache
def sample(fault=None, size=0.3, **options):
    faults = [Fault(fault, (), size)] if fault else []
    captures = simulate(*faults, steps=60 if fault == "pause" else 14, seed=5, **options)[1]
    return Sample.of(Recording("simulated", "1", captures, {}, [], {}), Settings())


def typical(*fault, **options):
    return Profile.of(sample(*fault, **options).rounds).typical()


def change_by(fault, **options):
    slow = sample(fault, **options)
    known = circumstances(slow.rounds, [0, 1, 2, 3], slow.roster, singled_out=False)
    usual, now = (Profile.of(each.rounds).transfers for each in (sample(**options), slow))
    links = slow_links(usual, now, slow.roster.sources, known.texts)
    return Change(
        typical(**options), typical(fault, **options), known._replace(spread_counts=False, links=links)
    )


def explained(change):
    return explain(change, change.growth(StepField.TIME))


def test_every_simulated_fault_has_its_cause_and_no_two_causes_share_a_name():
    names = [cause.name for cause in CAUSES]
    assert set(scenario.CAUSES) <= set(names) and len(set(names)) == len(names)


@every_cause
def test_it_claims_nothing_when_nothing_changed(cause):
    claim = cause.claim(Change(typical(), typical(), FOUR_RANKS))
    assert claim is None or abs(claim.ns) < 1


@every_simulated_cause
def test_it_takes_most_of_its_own_fault_and_little_of_any_other(cause):
    explanation = explained(change_by(cause.name))
    assert explanation.shares[cause.name] > 0.85
    assert sum(explanation.shares.values()) == pytest.approx(1)


@every_simulated_cause
def test_it_claims_nothing_of_a_recovery(cause):
    claim = cause.claim(Change(typical(cause.name), typical(), FOUR_RANKS))
    assert claim is None or claim.ns < 0.01 * typical()[StepField.TIME]


@every_simulated_cause
def test_it_gives_numbers_as_evidence_a_reason_and_advice_and_is_documented(cause):
    reason = explained(change_by(cause.name)).reasons[cause.name]
    assert any(isinstance(value, int | float) for value in reason.evidence.values())
    assert b"null" not in msgspec.json.encode(reason.evidence) and "nan" not in reason.because
    assert cause.advice.endswith(".")
    assert f"| `{cause.name}` |" in (Path(__file__).parents[2] / "docs/diagnosis.md").read_text()


# Without telemetry or host calls these cannot be seen, and read as the cause beside them.
HIDDEN = dict.fromkeys(("thermal", "power", "clock", "contention"), "device") | {
    "allocator": "pause",
    "host": "input",
    "experts": "unexplained",
}
BARE = {"telemetry": False, "host_calls": False}


def untested(explanation):
    names = {word for line in explanation.untested for word in re.findall(r"\w+", line.partition(":")[0])}
    return names - {"and"}


@every_simulated_cause
def test_with_bare_kernels_it_is_found_unless_it_needs_more_and_then_it_says_so(cause):
    explanation = explained(change_by(cause.name, **BARE))
    assert explanation.cause == HIDDEN.get(cause.name, cause.name)
    # Short gaps are taken for late launches, which only launch times can confirm.
    assert (cause.name in untested(explanation)) == (cause.name in {*HIDDEN, "launch"})


@every_simulated_cause
def test_with_full_records_it_does_not_call_itself_untested(cause):
    assert cause.name not in untested(explained(change_by(cause.name)))


@pytest.mark.parametrize(
    ("left_out", "due"),
    [
        ({}, set()),
        ({"telemetry": False}, {"thermal", "power", "clock", "contention"}),
        ({"host_calls": False}, {"allocator", "launch"}),
    ],
)
def test_only_the_causes_whose_records_are_missing_are_untested(left_out, due):
    assert untested(explained(change_by("device", **left_out))) == due


def test_the_network_is_untested_and_not_blamed_while_a_rank_is_unseen():
    explanation = explained(Change(typical(), typical("network"), FOUR_RANKS._replace(all_seen=False)))
    assert untested(explanation) == {"network"} and "network" not in explanation.shares


def test_a_small_fall_of_the_clock_does_not_take_the_blame_for_a_large_slowdown():
    throttled = typical("power", 0.03)
    both = msgspec.structs.replace(typical("device"), figures=typical("device").figures.copy())
    both.figures[[StepField.SM_MHZ, StepField.POWER_CAP]] = throttled.figures[
        [StepField.SM_MHZ, StepField.POWER_CAP]
    ]
    shares = explained(Change(typical(), both, FOUR_RANKS)).shares
    assert shares["device"] > 0.8 > 0.2 > shares["power"]


def test_the_share_of_time_that_follows_the_clock_is_learned_when_clocks_vary():
    rng = np.random.default_rng(0)
    mhz = np.repeat(rng.uniform(1400, 1980, 20), 10)
    slowness = (0.4 + 0.6 * np.median(mhz) / mhz) * rng.lognormal(0, 0.005, 200)
    assert regression.clock_share(mhz, slowness) == pytest.approx(0.6, abs=0.03)
    assert regression.clock_share(np.full(200, 1980.0), slowness) == 1
