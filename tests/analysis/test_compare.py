"""A comparison of simulated jobs, whose fault holds for only some of the steps."""

import pytest

from jitterscope.analysis.compare import compare
from jitterscope.analysis.comparison.sample import Sample
from jitterscope.collectors.files import Recording
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.processors.settings import Settings
from tests.jobs import simulate


def sample(*faults, seed=2, **scenario):
    _, captures = simulate(*faults, steps=100, layers=2, compute_ns=200e6, seed=seed, **scenario)
    return Sample.of(Recording("job", "1", captures, {}, [], {}), Settings())


def compared(*faults, **scenario):
    return compare(sample(seed=1, **scenario), sample(*faults, **scenario), Settings())


@pytest.mark.parametrize("share", [53, 60, 100])
def test_the_evidence_is_of_the_slow_steps_however_late_they_begin(share):
    result, throughout = (compared(Fault("thermal", (2,), 0.3, start)) for start in (100 - share, 0))
    assert (result.verdict, result.cause, result.ranks) == ("regression", "thermal", [2])
    assert result.ledger["thermal"] > 0.95 * sum(result.ledger.values())
    assert result.evidence["sm_mhz"] == pytest.approx(throughout.evidence["sm_mhz"], rel=0.01)
    assert result.kernels[0].change_ns == pytest.approx(throughout.kernels[0].change_ns, rel=0.05)


def test_a_fault_in_a_minority_of_steps_gets_no_blame_from_a_median_that_has_not_moved():
    result = compared(Fault("thermal", (2,), 0.6, 70))
    assert (result.verdict, result.cause, result.ledger) == ("inconclusive", None, {})
    assert "the mean is up by" in result.summary


def test_a_fault_in_two_steps_of_three_is_explained_in_full():
    result = compared(*(Fault("input", (1,), 0.4, step, step + 2) for step in range(0, 100, 3)))
    assert (result.cause, result.ranks) == ("input", [1])
    assert result.ledger["input"] > 0.95 * sum(result.ledger.values())


def test_pauses_among_steps_of_varied_work_are_not_taken_for_more_work():
    result = compared(Fault("pause", (2,), 0.3), varied_lengths=True)
    assert (result.cause, result.ranks) == ("pause", [2])
