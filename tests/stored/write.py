"""Writes a sample of each stored format into a new folder: `python -m tests.stored.write tests/stored/NAME`.

Run it once for a release that changes a format. The samples of earlier releases stay as they are.
"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.daemon.embedded.store import Store
from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.stages import Stage1Adapter, StageSetup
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
from tests.jobs import simulate


def write_stream(folder):
    """Two jobs that are cut off with a finding open: in the snapshot, in the log, and in batches still to send."""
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
    sent = [batch for pair in zip(*sent, strict=False) for batch in pair] + [
        batch for stream in sent for batch in stream[min(map(len, sent)) :]
    ]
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
    for path in [*(folder / "data").glob("*1"), folder / "data/lock"]:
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
    kernels = sum(int((batch.events.kind <= Kind.P2P).sum()) for batch in sent)
    (folder / "expected.json").write_text(json.dumps({"kernels": kernels}) + "\n")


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


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir()
    for write in (write_stream, write_ring, write_model):
        write(target)
