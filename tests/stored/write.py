"""`python -m tests.stored.write` writes a sample of each stored format, into a new folder named after the version.

It needs gcc, Java and Maven. While a version is unreleased, delete its folder and run this again. The samples of a
released version stay as they are.
"""

import gzip
import json
import shutil
import signal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from jitterscope import __version__
from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.pipeline import Pipeline, PipelineScenario
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.broker import Broker
from jitterscope.daemon.kafka.stages import Stage1Adapter, StageSetup
from jitterscope.daemon.kafka.topics import Topic
from jitterscope.events import codec
from jitterscope.events.capture import batches
from jitterscope.events.kinds import Kind
from jitterscope.events.records import Tick
from jitterscope.processors import state
from jitterscope.processors.measure.stats.backend import NumpyAccumulator
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1
from tests.collectors.cupti.double import Double
from tests.command import jitterscope
from tests.daemon.governor.board import Board
from tests.daemon.governor.test_jetson import crash
from tests.daemon.kafka.reading import messages
from tests.daemon.serving import api, call, send, serve_process, total, until
from tests.jobs import simulate, write_table


def two_jobs():
    """Their batches in turn. In each, rank 1 is slow from step 45 to step 75."""
    sent = []
    for job, marks in (("marked", True), ("found", False)):
        options = {
            "job": job,
            "marks": marks,
            "ranks": 2,
            "layers": 1,
            "compute_ns": 300e6,
            "telemetry": False,
        }
        sent.append(list(batches(simulate(Fault("device", (1,), 0.3, 45, 75), steps=95, **options)[1], 250)))
    return [batch for pair in zip(*sent, strict=False) for batch in pair] + [
        batch for stream in sent for batch in stream[min(map(len, sent)) :]
    ]


def kernels_in(some):
    return sum(int((batch.events.kind <= Kind.P2P).sum()) for batch in some)


def write_stream(folder):
    """Two jobs that are cut off with a finding open: in the snapshot, in the log, and in batches still to send."""
    sent = two_jobs()
    saved, logged = len(sent) * 13 // 20, len(sent) * 16 // 20
    store = Store(folder / "data", Settings(), 2**30)
    for index, record in enumerate([Tick(1), *sent[:logged]]):
        store.write(codec.read(data := codec.encode(record)), data)
        if index == saved:
            assert "open" in {finding.state for finding in store.core.stage2.findings()}
            store.snapshot()
    store.sync()
    store.close()
    # Only the last generation stays, or a snapshot that no longer opens could be made good from the one before.
    # The history has its sample in `write_served`.
    for path in [*(folder / "data").glob("*1"), *(folder / "data").glob("*.sqlite*"), folder / "data/lock"]:
        path.unlink()
    (folder / "batches.msgpack").write_bytes(
        msgspec.msgpack.encode([codec.encode(batch) for batch in sent[logged:]])
    )

    stage1, measuring = Stage1(Settings()), Stage1Adapter(StageSetup(0, 1, Settings(), NumpyAccumulator))
    summaries = [
        state.dump(summary)
        for batch in sent
        if batch.source.job == "marked"
        for summary in stage1.feed(batch)
    ]
    (folder / "summaries.msgpack").write_bytes(msgspec.msgpack.encode(summaries))
    for offset, batch in enumerate(sent[:logged]):
        measuring.apply(batch, offset)
    (folder / "checkpoint").write_bytes(wire.encode(wire.Checkpoint(1, logged, {}, {}, measuring.save())))
    (folder / "expected.json").write_text(json.dumps({"kernels": kernels_in(sent)}) + "\n")


def write_ring(folder):
    with TemporaryDirectory() as build, TemporaryDirectory() as rings:
        double = Double.build(Path(build), 13, "")
        double.run(Path(rings), ["init", "name k", "burst 20"], JITTERSCOPE_RING_MB=1, RANK=1, WORLD_SIZE=2)
        (folder / "ring.gz").write_bytes(gzip.compress(next(Path(rings).iterdir()).read_bytes(), mtime=0))


def write_model(folder):
    with TemporaryDirectory() as scratch:
        table = Path(scratch, "sweep.csv")
        table.write_text(
            "gpu_mhz,latency_ms\n"
            + "".join(f"{mhz},{1 + 6000 / mhz}\n" for mhz in (300, 400, 600, 1000, 1200))
        )
        jitterscope("frequency", "fit", table, "-o", folder / "model.json", check=True)


def write_topics(folder):
    """All that Kafka holds when the only worker stops in the middle of `two_jobs`, with both findings open."""
    sent = two_jobs()
    before = sent[: len(sent) * 16 // 20]
    with TemporaryDirectory() as scratch, Broker(Path(scratch)) as broker:
        access = Access(broker.address)
        with serve_process(
            Path(scratch, "data"), "--kafka", access.brokers, "--kafka-partitions", 2
        ) as worker:
            until(lambda: call(f"{worker.url}/readyz")[0] == 200)
            send(worker.url, before)
            until(lambda: total(worker.url) == kernels_in(before) and len(api(worker.url, "findings")) == 2)
            ids = [finding["id"] for finding in api(worker.url, "findings") if finding["state"] == "open"]
            _stop(worker)
        topics = {
            topic.value: [(one.partition, one.key, one.value, one.headers) for one in messages(access, topic)]
            for topic in Topic
        }
    assert len(ids) == 2 and topics["stage1-changelog"] and topics["stage2-changelog"]
    rest = [codec.encode(batch) for batch in sent[len(before) :]]
    whole = {"topics": topics, "open": sorted(ids), "rest": rest, "kernels": kernels_in(sent)}
    (folder / "topics.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(whole), mtime=0))


def write_served(folder):
    """The data folder of a daemon that has seen two runs of a job, a watched folder, a pipeline and a server."""
    with TemporaryDirectory() as scratch:
        data, watched = Path(scratch, "data"), Path(scratch, "watched")
        write_table(_small_job(), watched / "dropped")
        with serve_process(data, "--watch", watched, "--watch-settle", "100ms") as daemon:
            for run, faults in (("fast", ()), ("slow", (Fault("device", (1,), 0.3, 30),))):
                send(
                    daemon.url,
                    batches(simulate(*faults, steps=90, job="twice", run=run, ranks=2, layers=1)[1]),
                )
            for simulation, seconds in (
                (
                    Pipeline(
                        PipelineScenario(
                            "piped", stages=2, replicas=2, faults=(Fault("device", (5,), 0.4, 30),)
                        )
                    ),
                    11,
                ),
                (
                    Fleet(
                        ServerScenario(
                            "served", layers=1, declared=True, faults=(Fault("thermal", (0,), 0.4, 18),)
                        )
                    ),
                    28,
                ),
            ):
                send(daemon.url, [one for _, some in islice(live(simulation, 1e9), seconds) for one in some])
            until(lambda: total(daemon.url, "traces_total") >= 3 and total(daemon.url, "watched_files_total"))
            until(lambda: total(daemon.url, job_name="dropped"))
            _stop(daemon)
        for old in [*data.glob("*-*1"), data / "lock"]:
            old.unlink()
        shutil.make_archive(folder / "served", "xztar", data)


def write_converted(folder):
    with TemporaryDirectory() as scratch:
        table = write_table(_small_job(), Path(scratch, "job"))
        for name in ("converted.parquet", "converted.json.gz"):
            jitterscope("convert", table, "-o", folder / name, check=True)


def write_clocks(folder):
    """As a killed `frequency govern` leaves them. The test fills in the device and the boot."""
    with TemporaryDirectory() as scratch:
        saved = json.loads(crash(Board(Path(scratch))).read_text())
    (folder / "clocks.json").write_text(json.dumps(saved | {"device": "", "boot": ""}) + "\n")


def _small_job():
    return simulate(steps=5, ranks=2, layers=1)[1]


def _stop(process):
    process.send_signal(signal.SIGTERM)
    assert process.wait(120) == 0


if __name__ == "__main__":
    (target := Path(__file__).with_name(__version__)).mkdir()
    for write in (
        write_stream,
        write_topics,
        write_served,
        write_ring,
        write_converted,
        write_model,
        write_clocks,
    ):
        write(target)
