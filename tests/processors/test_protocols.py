"""The checks that every step metric and every detector must pass, and that the deciding numbers stand together."""

import ast
from dataclasses import fields
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pytest

from jitterscope.processors import state
from jitterscope.processors.align.rows import NEW
from jitterscope.processors.baseline.metrics import AnyMetric, WholeStep
from jitterscope.processors.baseline.noise import Noise
from jitterscope.processors.baseline.stragglers import skew
from jitterscope.processors.detect.detectors import LEVEL_SHIFT, SPIKES, LossSeries
from jitterscope.processors.thresholds import Thresholds
from tests.processors.test_causes import sample, typical

ROOT = Path(__file__).parents[2]
GATE = 0.1


@pytest.fixture(params=get_args(AnyMetric), ids=lambda kind: kind.__name__)
def metric(request):
    return WholeStep.of(sample().rounds) if request.param is WholeStep else request.param()


def test_a_metric_grows_with_slower_kernels_and_holds_its_own_part(metric):
    usual, slow = (metric.read(each.rounds[5], typical()) for each in (sample(), sample("device")))
    assert slow.time / usual.time == pytest.approx(1.31, abs=0.04)
    assert (usual.own <= usual.time).all() and usual.time * usual.unit_ns == pytest.approx(44e6, rel=0.15)


def test_a_metric_knows_nothing_of_a_source_that_is_absent_and_survives_saving(metric):
    order = np.array([3, NEW, 0])
    moved = state.load(state.dump(metric.arranged(order)), AnyMetric)
    time = moved.read(sample().rounds[5].arranged(order), typical()).time
    assert (
        np.isnan(time[1])
        and time[[0, 2]].tolist() == metric.read(sample().rounds[5], typical()).time[[3, 0]].tolist()
    )


# Each detector with the pattern that it is for, whose size is 1.
PATTERNS = pytest.mark.parametrize(
    ("detector", "pattern"),
    [(LEVEL_SHIFT, [1.0]), (SPIKES, [4, 0, 0, 4, 0, 0, 0, 0, 0, 4, 0, 0])],
    ids=["level", "spikes"],
)


def series_of(pattern, size, seed):
    rng = np.random.default_rng(seed)
    losses = rng.normal(0, 0.01, 200)
    losses[100:] += size * np.resize(pattern, 100)
    return [LossSeries(losses[:end], Noise.of(rng.normal(0, 0.01, 100), GATE), GATE) for end in range(1, 201)]


@PATTERNS
@pytest.mark.parametrize("size", [0, 0.07, -0.3])
def test_a_detector_is_quiet_under_the_gate(detector, pattern, size):
    assert not any(detector.age(series) for series in series_of(pattern, size, 1))


@PATTERNS
def test_a_detector_finds_the_onset_the_size_and_the_end(detector, pattern):
    every = series_of(pattern, 0.3, 2)
    first = next(series for series in every if detector.age(series))
    assert len(first.losses) - detector.age(first) == 100 and len(first.losses) < 140
    slow = every[-1].losses[100:]
    assert detector.size(slow) == pytest.approx(0.3, abs=0.02)
    later = first._replace(losses=np.concatenate([slow, every[99].losses]))
    assert 96 <= detector.lasted(later, slow.max()) <= 100
    assert 4 <= detector.quiet_rounds(later, int((slow > GATE).sum()), 100) <= 100


def test_skew_is_against_peers_and_not_against_other_stages():
    assert skew(np.array([100.0, 100, 125, 100, 150, 150]), np.array([0, 0, 0, 0, 1, 1])) == 0.25


def test_the_numbers_that_decide_are_few_used_and_have_origins():
    text = "".join(path.read_text() for path in (ROOT / "processors").rglob("*.py"))
    hints = get_type_hints(Thresholds, include_extras=True)
    assert len(hints) < 60
    for field in fields(Thresholds):
        assert f"THRESHOLDS.{field.name}" in text and all(get_args(hints[field.name])[1])


@pytest.mark.parametrize("folder", ["align", "baseline", "detect", "attribute", "incidents", "jobs"])
def test_no_fraction_but_a_half_stands_outside_that_table(folder):
    for path in (ROOT / "processors" / folder).rglob("*.py"):
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)]
        assert {node.value for node in nodes if isinstance(node.value, float)} <= {0, 1e-300, 0.5, 1}, path
