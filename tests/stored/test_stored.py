"""What any release has stored must open whole. Each folder here holds one release's samples; see write.py."""

import gzip
import json
import shutil
from pathlib import Path

import msgspec
import pytest

from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.kafka import checkpoints
from jitterscope.daemon.kafka.stages import Stage1Adapter, StageSetup
from jitterscope.events import codec
from jitterscope.processors import state
from jitterscope.processors.measure.stats.backend import NumpyAccumulator
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage2 import Stage2
from jitterscope.processors.summary import Summary
from tests.collectors.cupti.rings import column, drained
from tests.command import jitterscope
from tests.jobs import verdicts

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
FOUND = ("straggler", "device", [1], "recovered")
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def parts(path):
    return msgspec.msgpack.decode(path.read_bytes())


def counts_all(stage1, release):
    expected = json.loads((release / "expected.json").read_text())["kernels"]
    return (sum(tally.kernels for tally in stage1.tallies().values()), stage1.skipped) == (expected, {})


def test_a_snapshot_its_log_and_the_batches_after_them_make_one_whole_run(release, tmp_path):
    store = Store(shutil.copytree(release / "data", tmp_path / "data"), Settings(), 2**30)
    for data in parts(release / "batches.msgpack"):
        store.write(codec.read(data), data)
    store.close()
    assert counts_all(store.core.stage1, release)
    assert (verdicts(store.core.stage2.findings()), sum(store.losses.values())) == ([FOUND] * 2, 0)


def test_summaries_give_their_finding(release):
    stage2 = Stage2(Settings())
    for data in parts(release / "summaries.msgpack"):
        stage2.feed(state.load(data, Summary))
    assert verdicts(stage2.findings()) == [FOUND]


def test_a_workers_checkpoint_is_taken_up(release):
    checkpoint = checkpoints.decode((release / "checkpoint").read_bytes())
    measuring = Stage1Adapter(StageSetup(0, 1, Settings(), NumpyAccumulator), checkpoint.state)
    for offset, data in enumerate(parts(release / "batches.msgpack"), checkpoint.offset):
        measuring.apply(*measuring.read(data), offset)
    assert counts_all(measuring.stage, release)


def test_a_ring_is_read(release, tmp_path):
    (tmp_path / "old.ring").write_bytes(gzip.decompress((release / "ring.gz").read_bytes()))
    (ring,) = drained(tmp_path)
    assert (ring.source.rank, column(ring.events, "name"), ring.lost) == (1, ["k"] * 20, {})


def test_a_frequency_model_predicts(release, tmp_path):
    (tmp_path / "ask.csv").write_text("gpu_mhz\n500\n")
    header, row = jitterscope(
        "frequency", "predict", release / "model.json", tmp_path / "ask.csv"
    ).stdout.split()
    predicted_ms = float(dict(zip(header.split(","), row.split(","), strict=True))["predicted_ms"])
    assert predicted_ms == pytest.approx(1 + 6000 / 500, rel=0.02)
