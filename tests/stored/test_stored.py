"""What any release has stored must open whole. Each folder here holds one release's samples; see write.py."""

import gzip
import json
import shutil
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from kafka import KafkaProducer

from jitterscope.collectors.files import load
from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.kafka import checkpoints, topics
from jitterscope.daemon.kafka.stages import Stage1Adapter, StageSetup
from jitterscope.daemon.watch.seen import Seen
from jitterscope.events import codec
from jitterscope.processors import state
from jitterscope.processors.measure.stats.backend import NumpyAccumulator
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage2 import Stage2
from jitterscope.processors.summary import Summary
from tests.collectors.cupti.rings import column, drained
from tests.command import jitterscope
from tests.daemon.governor.board import Board
from tests.daemon.governor.test_jetson import crash
from tests.daemon.kafka.reading import messages
from tests.daemon.kafka.workers import worker
from tests.daemon.serving import api, call, embedded, post, total, until
from tests.jobs import verdicts

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
FOUND = ("straggler", "device", [1], "recovered")
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
since_0_2_0 = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)


def parts(path):
    return msgspec.msgpack.decode(path.read_bytes())


def counts_all(stage1, release):
    expected = json.loads((release / "expected.json").read_text())["kernels"]
    return (sum(tally.kernels for tally in stage1.tallies().values()), stage1.skipped) == (expected, {})


@every_release
def test_a_snapshot_its_log_and_the_batches_after_them_make_one_whole_run(release, tmp_path):
    store = Store(shutil.copytree(release / "data", tmp_path / "data"), Settings(), 2**30)
    for data in parts(release / "batches.msgpack"):
        store.write(codec.read(data), data)
    store.close()
    assert counts_all(store.core.stage1, release)
    assert (verdicts(store.core.stage2.findings()), sum(store.losses.values())) == ([FOUND] * 2, 0)


@every_release
def test_summaries_give_their_finding(release):
    stage2 = Stage2(Settings())
    for data in parts(release / "summaries.msgpack"):
        stage2.feed(state.load(data, Summary))
    assert verdicts(stage2.findings()) == [FOUND]


@every_release
def test_a_workers_checkpoint_is_taken_up(release):
    checkpoint = checkpoints.decode((release / "checkpoint").read_bytes())
    measuring = Stage1Adapter(StageSetup(0, 1, Settings(), NumpyAccumulator), checkpoint.state)
    for offset, data in enumerate(parts(release / "batches.msgpack"), checkpoint.offset):
        measuring.apply(*measuring.read(data), offset)
    assert counts_all(measuring.stage, release)


@every_release
def test_a_ring_is_read(release, tmp_path):
    (tmp_path / "old.ring").write_bytes(gzip.decompress((release / "ring.gz").read_bytes()))
    (ring,) = drained(tmp_path)
    assert (ring.source.rank, column(ring.events, "name"), ring.lost) == (1, ["k"] * 20, {})


@every_release
def test_a_frequency_model_predicts(release, tmp_path):
    (tmp_path / "ask.csv").write_text("gpu_mhz\n500\n")
    header, row = jitterscope(
        "frequency", "predict", release / "model.json", tmp_path / "ask.csv"
    ).stdout.split()
    predicted_ms = float(dict(zip(header.split(","), row.split(","), strict=True))["predicted_ms"])
    assert predicted_ms == pytest.approx(1 + 6000 / 500, rel=0.02)


@every_release
def test_a_worker_takes_over_the_topics_and_closes_the_open_findings_under_their_ids(release, access):
    stored = msgspec.msgpack.decode(gzip.decompress((release / "topics.msgpack.gz").read_bytes()))
    topics.prepare(access, topics.Layout(2))
    with closing(KafkaProducer(**access.client_options(), acks="all")) as producer:
        for topic, own in stored["topics"].items():
            for partition, key, value, headers in own:
                producer.send(f"{access.prefix}-{topic}", value, key, list(map(tuple, headers)), partition)
        producer.flush()
    with worker(access, 2) as daemon:

        def states():
            return sorted((finding["id"], finding["state"]) for finding in api(daemon.url, "findings"))

        until(lambda: states() == [(id, "open") for id in stored["open"]])
        assert {post(daemon.url, data)[0] for data in stored["rest"]} == {204}
        until(lambda: states() == [(id, "recovered") for id in stored["open"]])
        until(lambda: total(daemon.url) == stored["kernels"])
        assert total(daemon.url, "losses_total") == total(daemon.url, "skipped_total") == 0
    assert messages(access, "dead-letters") == []


@since_0_2_0
def test_a_data_folder_gives_its_findings_traces_runs_and_watched_files(release, tmp_path):
    with tarfile.open(release / "served.tar.xz") as archive:
        archive.extractall(data := tmp_path / "data", filter="data")
    assert len(Seen(data / "watched").digests() - {b""}) == 1
    for_decades = Retention(keep_ns=2**60)
    with embedded(data, host_options={"retention": for_decades}) as daemon:
        found = api(daemon.url, "findings")
        assert sorted((one["job"], one["cause"], one["ranks"], one["state"]) for one in found) == [
            ("piped", "device", [5], "open"),
            ("served", "thermal", [], "open"),
            ("twice", "device", [1], "ended"),
        ]
        for finding in found:
            trace = tmp_path / f"{finding['id']}.json.gz"
            trace.write_bytes(call(f"{daemon.url}/api/v1/findings/{finding['id']}/trace")[2])
            ranks = {capture.source.rank for capture in load([trace]).captures if len(capture.events) > 50}
            assert set(finding["ranks"]) <= ranks
        assert [run["run"] for run in api(daemon.url, "runs?job=twice")] == ["fast", "slow"]
        done = jitterscope("compare", "--from", daemon.url, "--job", "twice", "fast", "slow", "--json")
        assert [json.loads(done.stdout)[key] for key in ("verdict", "ranks")] == ["regression", [1]]
        assert {job["job"] for job in api(daemon.url, "jobs")} >= {"piped", "served"}
        assert total(daemon.url, "losses_total") == 0


@every_release
@pytest.mark.parametrize("name", ["converted.parquet", "converted.json.gz"])
def test_a_converted_trace_is_read(release, name):
    captures = load([release / name]).captures
    assert [capture.source.rank for capture in captures] == [0, 1]
    for capture in captures:
        # Five steps, each of a copy, 13 kernels and an all-reduce.
        assert capture.events.step.tolist() == [step for step in range(5) for _ in range(15)]
        assert column(capture.events, "name").count("fused_adam_kernel") == 5


@every_release
def test_the_clocks_that_a_killed_governor_saved_are_restored(release, tmp_path):
    left = crash(board := Board(tmp_path))
    here = {key: json.loads(left.read_text())[key] for key in ("device", "boot")}
    left.write_text(json.dumps(json.loads((release / "clocks.json").read_text()) | here))
    assert board.changed()
    jitterscope("frequency", "restore", *board.options, check=True)
    # Unlocking the memory clock leaves its rate to the driver, which the double lacks.
    assert {name for name in board.changed() if not name.endswith("/rate")} == set()


@pytest.mark.parametrize(("attempt", "run"), [("x", "x-restart-0.1"), ("none", "unnamed-restart-0.1")])
def test_a_job_on_two_nodes_that_began_under_0_1_0_keeps_its_run_under_a_new_agent(tmp_path, attempt, run):
    """The names are those that the agent of 0.1.0 gives."""
    ring = bytearray(gzip.decompress((RELEASES[0] / "ring.gz").read_bytes()))
    variables = (
        f"RANK=1 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID={attempt} TORCHELASTIC_RESTART_COUNT=1"
    )
    ring[512:4096] = variables.replace(" ", "\0").encode().ljust(3584, b"\0")
    (tmp_path / "old.ring").write_bytes(ring)
    assert drained(tmp_path)[0].source.run == run
