"""A trace that release 0.1.0 has counted is not counted again."""

import pytest

from jitterscope.events import codec
from jitterscope.processors.measure.coverage import Coverage
from tests.collectors.readers.samples import host, kernel, kineto, loaded, rows

TRACE = kineto(
    host("epoch", 1, 20_000, "user_annotation"),
    kernel("first", 10, 2000),
    host("log_metrics", 2100, 4000, "user_annotation"),
    host("flush", 2200, 3000, "user_annotation"),
    kernel("second", 7000, 2000),
    host("enumerate(DataLoader)", 9100, 2000, "user_annotation"),
    kernel("third", 12_000, 2000),
    kernel("elsewhere", 10, 15_000, device=1),
    host("after_gpu_0", 15_100, 3000, "user_annotation"),
    kernel("elsewhere", 19_000, 10, device=1),
)
RELEASED = {
    "2d3843bdcdeaa9da38eaf1eaede97df5": [
        ("first", 0),
        ("second", 1),
        ("enumerate(DataLoader)", 2),
        ("third", 3),
    ],
    "a07a1d3416748206f1f6bf1f0d2f0197": [("elsewhere", 0), ("enumerate(DataLoader)", 1), ("elsewhere", 2)],
}
"""The captures' ids in a job named `job`, and their records, as 0.1.0 read them."""


@pytest.fixture
def recording(tmp_path):
    (tmp_path / "job").mkdir()
    return loaded(tmp_path / "job", TRACE)


def test_rows_keep_their_numbers_beside_the_ranges_over_gaps(recording):
    assert [capture.id for capture in recording.captures] == list(RELEASED)
    found = rows(recording, "name", "record", "kind")
    assert [row[:2] for row in found if row[2] != "RANGE"] == [r for own in RELEASED.values() for r in own]
    assert ("log_metrics", 1, "RANGE") in found


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_however_it_is_cut_each_row_arrives_once_and_none_after_the_release(recording, size):
    for capture in recording.captures:
        fresh, upgraded = Coverage(), Coverage(stop=len(RELEASED[capture.id]))
        starts_ns, watermark_ns = [], 0
        for batch in (codec.decode(codec.encode(batch)) for batch in capture.batches(size)):
            assert (batch.events.start_ns >= watermark_ns).all()
            watermark_ns = batch.watermark_ns
            starts_ns += fresh.take(batch, {})[0].start_ns.tolist()
            assert not any(map(len, upgraded.take(batch, {})))
        assert starts_ns == capture.events.start_ns.tolist()
