from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterscope.processors.attribute.change import Change, Circumstances
from jitterscope.processors.attribute.clock_law import queue
from jitterscope.processors.attribute.clocks import claim_fall
from jitterscope.processors.summary import StepField

TIME = st.floats(0, 100)


@given(st.lists(st.tuples(TIME, TIME, st.floats(0, 1)), min_size=1, max_size=12))
def test_the_queue_equals_its_layers_played_one_by_one(layers):
    host_at, gpu_at, waits = 0.0, 0.0, []
    for host, gpu, overlap in layers:
        host_at += host
        start = max(gpu_at, host_at - overlap * min(host, gpu))
        waits.append(start - gpu_at)
        gpu_at = start + gpu
    latency, bubbles = queue(*np.array(layers).T)
    assert latency == pytest.approx(gpu_at, abs=1e-9) and bubbles == pytest.approx(waits, abs=1e-9)


def typical_change(before_mhz, after_mhz, growth, share):
    """One shape of 100 ns, and the SM's and the memory's clock."""
    before, after = (
        defaultdict(lambda: np.nan, zip((StepField.SM_MHZ, StepField.MEM_MHZ), clocks, strict=True))
        for clocks in (before_mhz, after_mhz)
    )
    change = Change.__new__(Change)
    change.before, change.after, change.circumstances = before, after, Circumstances(clock_share=share)
    change.usual_ns, change.slower_ns = np.array([100.0]), np.array([100.0 * growth])
    return change


@pytest.mark.parametrize(
    ("after_mhz", "growth", "share", "claimed"),
    [
        ((500, 1000), 0.7, 1, 70),
        ((500, 1000), 3, 1, 120),
        ((500, 1000), 3, 0.5, 60),
        ((1000, 500), 0.9, 0.5, 90),
        ((500, 625), 0.8, 0.5, 80),
    ],
    ids=["all", "more than a clock can", "a learned share", "memory", "both clocks"],
)
def test_the_ledger_lays_on_the_clocks_what_the_law_allows(after_mhz, growth, share, claimed):
    assert claim_fall(typical_change((1000, 1000), after_mhz, growth, share), "").ns == pytest.approx(claimed)
