"""Each parser of ours as a function of bytes. It may raise InputError, and nothing else."""

import gzip
import json
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from jitterscope.collectors.cupti.batcher import RingBatcher
from jitterscope.collectors.cupti.ring import Ring
from jitterscope.collectors.files import load
from jitterscope.daemon import frames
from jitterscope.events import codec
from jitterscope.events.capture import batches
from jitterscope.events.errors import InputError
from jitterscope.events.records import Tick
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.samples import job_batches

ROOT = Path(__file__).parents[2]
RING = gzip.decompress((ROOT / "tests/stored/0.1.0/ring.gz").read_bytes())
_RING_WORDS = [at for at in range(0, len(RING) - 8, 8) if at < 256 or any(RING[at : at + 8])]
_ENVELOPE = struct.Struct("<4sHII")


class Target(NamedTuple):
    run: Callable[[bytes, Path], None]
    """Takes the input, and a scratch folder."""
    seeds: Callable[[], list[bytes]]


def _record(body, folder):
    """The input is what the envelope packs, or its checksum would stop nearly every change."""
    packed = pa.compress(body, "zstd", asbytes=True)
    record = codec.decode(_ENVELOPE.pack(b"JSCP", codec.VERSION, len(body), zlib.crc32(packed)) + packed)
    core = Core(Settings())
    core.feed(record)
    _must_take(lambda: Core.load(core.save(), Settings()).stage2.jobs())


def _record_seeds():
    encoded = map(codec.encode, [Tick(1), *job_batches(ranks=1, steps=6, size=9)])
    return [
        pa.decompress(data[_ENVELOPE.size :], _ENVELOPE.unpack_from(data)[2], "zstd", asbytes=True)
        for data in encoded
    ]


def _frames(data, folder):
    (path := folder / "log").write_bytes(data)
    parts = list(frames.read(path))
    assert sum(len(frames.frame(one)) if isinstance(one, bytes) else one.size for one in parts) == len(data)


def _ring(edits, folder):
    """Each 10 bytes of the input overwrite a word in use, as a ring is large and mostly empty."""
    data = bytearray(RING)
    for word, value in struct.iter_unpack("<H8s", edits[: len(edits) // 10 * 10]):
        at = _RING_WORDS[word % len(_RING_WORDS)]
        data[at : at + 8] = value
    (path := folder / "fuzz.ring").write_bytes(data)
    with Ring(path) as ring:
        batch, _ = RingBatcher(ring, "node").cut(ring.state(), ring.tail, ring.garbled, ended=True)
    _must_take(lambda: codec.decode(codec.encode(batch)))


def _file(name):
    def run(data, folder):
        (path := folder / name).write_bytes(data)
        for batch in batches(load([path]).captures):
            _must_take(lambda batch=batch: codec.decode(codec.encode(batch)))

    return run


def _json_seeds():
    trace = json.loads((ROOT / "docs/examples/training/rank-0.json").read_text())
    kinds = {event.get("cat"): event for event in trace["traceEvents"]}
    text = json.dumps(trace | {"traceEvents": [*kinds.values()] * 2}).encode()
    return [text, text[: len(text) * 3 // 4]]


def _csv_seeds():
    lines = (ROOT / "docs/examples/traces/kernels.csv").read_bytes().splitlines(keepends=True)
    return [b"".join(lines[:8]), b'name;start_us;duration_us;rank\r\n"a;""b";1,5;2;0\r\nc;4;1e1;1\r\n']


def _must_take(work):
    """What one of our parsers gave out, the next must not refuse."""
    try:
        work()
    except InputError as error:
        raise AssertionError(error) from error


TARGETS = {
    "records": Target(_record, _record_seeds),
    "frames": Target(_frames, lambda: [frames.frame(b"one") + b"JSFR" + frames.frame(frames.frame(b""))]),
    "rings": Target(_ring, lambda: [b"", bytes(range(20))]),
    "json": Target(_file("trace.json"), _json_seeds),
    "csv": Target(_file("kernels.csv"), _csv_seeds),
}
