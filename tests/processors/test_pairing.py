"""Found steps are paired across ranks by their lengths."""

import numpy as np
import pytest

from jitterscope.processors.align.pairing import shift


@pytest.mark.parametrize("seed", range(20))
def test_a_slowdown_does_not_pair_one_ranks_last_steps_with_anothers_first(seed):
    """Ranks that cut their steps at different places share the slowdown, and none of the noise."""
    level = np.where((np.arange(72) >= 30) & (np.arange(72) < 52), 330.0, 240.0)
    reference, own = level + np.random.default_rng(seed).normal(0, 1, (2, 72))
    assert abs(shift(reference, own) or 0) <= 1


def test_a_short_overlap_counts_if_its_noise_agrees():
    lengths = np.random.default_rng(0).normal(240, 2, 132)
    assert shift(lengths[:72], lengths[60:]) == 60
