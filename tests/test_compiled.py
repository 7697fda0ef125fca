"""The loops in C must return what their numpy references do, bit for bit."""

from types import SimpleNamespace
from unittest.mock import patch

import msgspec
import numpy as np
import pytest

from jitterscope import compiled
from jitterscope.collectors.files import load
from jitterscope.events.capture import Capture, batches
from jitterscope.events.kinds import Kind
from jitterscope.events.planes import TYPES, Column, first_outside, unpack_columns
from jitterscope.events.source import Source
from jitterscope.events.table import NO_TIME, Events
from jitterscope.processors import state
from jitterscope.processors.measure.shapes import kernel_rows
from jitterscope.processors.measure.stats.cells import Cells, sum_cells
from jitterscope.processors.measure.stats.histograms import (
    Histograms,
    merge_buckets,
    name_stats,
    sum_buckets,
    sum_names,
)
from jitterscope.processors.measure.steps.gaps import split_time
from jitterscope.processors.measure.steps.gauges import gauge_means
from jitterscope.processors.measure.steps.marks import new_marks
from jitterscope.processors.measure.steps.measure import sum_shapes
from jitterscope.processors.measure.sweep import sweep
from jitterscope.processors.robust import medians, quantile, spread
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1
from tests.needs import missing

NAMES = ["gemm", "Memcpy HtoD", "Memcpy DtoH", "nccl", "sm_mhz", "clock_reasons"]


@pytest.fixture(autouse=True)
def built():
    if not compiled.loops:
        missing("the compiled loops were not built; install a C compiler and Python's headers")


def jumble(seed, most=400):
    """Rows of every kind that overlap, touch and tie, on grids of time that straddle each threshold."""
    rng = np.random.default_rng(seed)
    size, grain = int(rng.integers(2, most)), int(rng.choice([1, 2500, 5000, 250_000, 1_000_000]))

    def times():
        return rng.integers(0, 4, size) * rng.choice([1, 1, 1, 2, 40], size) * grain

    start_ns = int(rng.choice([-(10**7), 0, 17 * 10**17])) + np.cumsum(times())
    marks = np.cumsum(rng.random(size) < 0.1) - rng.choice([0, 0, 0, 0, 1], size)
    return Events.of(
        NAMES,
        start_ns=start_ns,
        duration_ns=times(),
        name=rng.integers(0, len(NAMES), size),
        kind=rng.choice(len(Kind), size, p=rng.dirichlet([4, 1, 0.3, 1, 0.3, 0.5, 0.5, 0.2, 0.5])),
        stream=rng.choice([-1, 7, 7, 7, 7, 8], size),
        grid=rng.choice([0, 1, 2**62], size),
        block=rng.integers(0, rng.choice([1, 1000]), size),
        step=np.where(rng.random(size) < rng.choice([0.1, 1]), -1, marks),
        launch_ns=np.where(rng.random(size) < rng.choice([0.2, 1]), NO_TIME, start_ns - times()),
        operator=rng.integers(-1, 2, size),
        value=rng.integers(0, 256, size),
    )


def agree(loop, *arguments):
    assert state.dump(loop(*arguments)) == state.dump(loop.__wrapped__(*arguments))


@pytest.mark.parametrize("seeds", np.arange(600).reshape(3, -1))
def test_each_loop_equals_its_numpy_reference(seeds):
    for seed in seeds:
        events, rng = jumble(seed), np.random.default_rng(seed)
        cuts = np.union1d([0, len(events) - 1], rng.integers(0, len(events), rng.choice([0, 3, 300])))
        context = events[events.are(Kind.COLLECTIVE, Kind.P2P, Kind.LOADER, Kind.ALLOCATOR, Kind.SAMPLE)]
        loading = events[events.are(Kind.LOADER)]
        carried_ns = int(rng.choice([NO_TIME, events.start_ns[0] - 3_000_000, events.start_ns[0]]))
        previous = np.array([[events.start_ns[0] - 5], [events.end_ns.max()], [7]])[:, : seed % 2]
        loader = np.array([loading.start_ns, loading.end_ns])
        agree(sweep, events, [carried_ns] * 6, -1, loader, previous, lambda name: name == 1)
        agree(split_time, events, cuts, context, carried_ns, np.arange(len(NAMES)) * 2**38)
        agree(sum_shapes, events[:-1], cuts)
        agree(kernel_rows, events)
        agree(sum_cells, *kernel_rows(events)[:2])
        agree(new_marks, events, int(rng.integers(-1, 6)))
        if events.are(Kind.SAMPLE).any():
            cut_ns = np.sort(rng.choice(events.start_ns, 6) + rng.choice([0, 1, 30 * 10**9], 6))
            agree(gauge_means, context, cut_ns, np.array([4, -1, 5, 5]), np.array([0, 0, 0x60, 8]))


def test_groups_outgrow_their_first_table():
    rng = np.random.default_rng(0)
    for rows in (0, 1, 256, 257, 513, 40_000):
        agree(sum_cells, rng.permutation(rows) % 30_000, rng.integers(0, 2 ** rng.integers(1, 53, rows)))


def test_histograms_are_made_merged_and_read_alike():
    parts = []
    for seed in range(40):
        shape, duration_ns, _ = kernel_rows(jumble(seed))
        cells = Cells.of(shape, duration_ns + np.random.default_rng(seed).integers(0, 10**5, len(shape)))
        agree(sum_buckets, cells, NAMES)
        parts = [*parts[-8:], found := Histograms.of(cells, NAMES)]
        agree(sum_names, found.names, found.key, found.count, found.total_ns)
        for keep in (None, set(NAMES[: seed % 4])):
            agree(merge_buckets, parts, sum(len(part.key) for part in parts), keep, "other")
            agree(name_stats, Histograms.merge(parts, keep))
    with pytest.raises(ValueError, match="more rows"):
        merge_buckets(parts, 1, None, "other")


def test_a_name_s_total_may_pass_64_bits():
    found = Histograms.of(Cells.of(np.zeros(5, np.int64), 2 ** np.arange(5)), NAMES)
    found = msgspec.structs.replace(found, total_ns=np.full(5, 2**62 + 1))
    assert name_stats(found) == name_stats.__wrapped__(found)
    assert found.stats()[0].total_ns == 5 * (2**62 + 1)


def test_quantiles_are_selected_alike():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        values = rng.integers(1, rng.choice([2, 4, 1000]), rng.integers(1, [rng.choice([4, 300]), 5])) / 7
        values[rng.random(values.shape) < rng.choice([0, 0.3, 1])] = np.nan
        for share in (0, 0.25, 0.5, 0.7, 1):
            assert np.array_equal(medians(values, share), medians.__wrapped__(values, share), equal_nan=True)
            for column in (values[:, 0], values[:, 0].astype(np.float32), values[:0, 0]):
                assert repr(quantile(column, share)) == repr(quantile.__wrapped__(column, share))
        with patch.object(compiled, "loops", None):
            expected = spread(values[:, 0])
        assert repr(spread(values[:, 0])) == repr(expected)


def random_planes(rng, rows):
    def column():
        least = int(rng.choice([0, 0, -1, 1, 2**31, -(2**63), 2**63 - 1]))
        return Column(
            least, rng.integers(0, rng.choice([2, 256]), rows * rng.integers(9), np.uint8).tobytes()
        )

    columns = {name: column() for name in TYPES}
    return SimpleNamespace(rows=rows, origin_ns=int(rng.integers(2**62)), first=5, stop=9, columns=columns)


def test_planes_of_every_width_are_unpacked_and_checked_alike():
    outside = set()
    for seed in range(300):
        rng = np.random.default_rng(seed)
        parts = [random_planes(rng, int(rows)) for rows in rng.integers(1, 70, rng.integers(1, 4))]
        agree(unpack_columns, parts, TYPES)
        for name, values in zip(TYPES, unpack_columns(parts[:1], dict.fromkeys(TYPES, "i8")), strict=True):
            least, most = sorted([int(values.min()) + (seed % 5 == 0), int(values.max()) - (seed % 7 == 0)])
            bounds = {"start_ns": (-(2**63), 2**63 - 1), name: (max(least, -(2**63)), min(most, 2**63 - 1))}
            agree(first_outside, parts[0], bounds)
            outside.add(first_outside(parts[0], bounds))
    assert outside == {None, *TYPES}


@pytest.mark.parametrize("size", [3, 9 * 4])
def test_planes_of_another_length_are_refused(size):
    batch = random_planes(np.random.default_rng(0), 4)
    batch.columns["start_ns"] = Column(0, bytes(size))
    with pytest.raises(ValueError, match="differ in length"):
        unpack_columns([batch], TYPES)
    with pytest.raises(ValueError, match="differ in length"):
        first_outside(batch, {"start_ns": (0, 1)})


def test_columns_may_be_strided_broadcast_or_unaligned():
    events = jumble(1)[::2]
    shifted = np.frombuffer(b"\0" + events.start_ns.tobytes(), np.int64, offset=1)
    grid = np.broadcast_to(np.int64(5), len(events))
    agree(kernel_rows, msgspec.structs.replace(events, start_ns=shifted, grid=grid))


@pytest.mark.parametrize("cuts", [[], [0], [1, 9], [0, 8], [0, 10], [0, 4, 4, 9], [0, -1, 9], [0, 20, 9]])
def test_cuts_outside_the_rows_are_refused(cuts):
    events = Events.of(NAMES, start_ns=np.arange(10))
    with pytest.raises(ValueError, match="cuts"):
        split_time(events, np.array(cuts, np.int64), events[:0], NO_TIME, np.arange(1))
    with pytest.raises(ValueError, match="cuts"):
        sum_shapes(events[:-1], np.array(cuts, np.int64))


def test_damaged_columns_are_refused():
    events = Events.of(NAMES, start_ns=np.arange(10), name=3)
    with pytest.raises(ValueError, match="not in the table"):
        split_time(events, np.array([0, 9]), events[:0], NO_TIME, np.arange(3))
    with pytest.raises(ValueError, match="differ in length"):
        kernel_rows(msgspec.structs.replace(events, kind=events.kind[:5]))


def measured(captures, size):
    stage1 = Stage1(Settings(window_ns=10**7))
    return [state.dump((stage1.feed(batch), stage1.state)) for batch in batches(captures, size)]


def test_stage_1_is_the_same_without_them(monkeypatch):
    captures = [Capture.of(Source("job", "run", seed), "capture", jumble(seed, 2000)) for seed in range(20)]
    fast = measured(captures, 300)
    monkeypatch.setattr(compiled, "loops", None)
    assert measured(captures, 300) == fast


def test_stage_1_is_the_same_without_them_on_real_traces(corpus, monkeypatch):
    captures = [
        each for folder in sorted((corpus / "kineto").glob("diff-*")) for each in load([folder]).captures
    ]
    fast = measured(captures, 1000)
    monkeypatch.setattr(compiled, "loops", None)
    assert len(fast) > 5
    assert measured(captures, 1000) == fast
