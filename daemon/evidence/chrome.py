"""A finding's events as gzipped Chrome JSON, just as `convert` would write them."""

import gzip
import io
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from jitterscope.analysis.trace.building import build
from jitterscope.analysis.trace.chrome import Writer
from jitterscope.collectors.reading.gather import Outcome
from jitterscope.collectors.reading.process import Process, Vocabulary
from jitterscope.collectors.reading.timeline import COLUMNS, Category, Gpu, Names, Rows, Timeline
from jitterscope.daemon.history.blame import uuid_of
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.events.source import SourceKey
from jitterscope.events.table import Events
from jitterscope.processors.finding import Finding

_NAMED = {
    Kind.COMPUTE: Category.COMPUTE,
    Kind.COLLECTIVE: Category.COMM,
    Kind.P2P: Category.COMM,
    Kind.COPY: Category.COPY,
    Kind.GRAPH: Category.GRAPH,
    Kind.SAMPLE: Category.GAUGE,
}
_CATEGORIES = np.array([_NAMED.get(kind, Category.HOST) for kind in Kind], np.uint8)


def render(captures: Sequence[Capture], finding: Finding) -> bytes:
    indexes: dict[SourceKey, int] = {}
    for source in (capture.source for capture in captures):
        is_index = source.gpu.isdecimal() and len(source.gpu) < 7
        same_rank = sum(key[2:4] == source.key[2:4] for key in indexes)
        indexes.setdefault(source.key, int(source.gpu) if is_index else same_rank)
    writer = Writer(*build(Outcome([_process(capture, indexes[capture.source.key]) for capture in captures])))
    with io.BytesIO() as packed:
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as out:
            writer.write(cast(BinaryIO, out), writer.findings([finding]))
        return packed.getvalue()


def _process(capture: Capture, gpu: int) -> Process:
    source, names = capture.source, Names()
    events = capture.events.renamed([], names.codes(capture.events.names))
    about = Timeline(
        Names(),
        rank=source.rank,
        host=source.host,
        group=source.group,
        replica=source.replica,
        server=source.kind == "server",
        members=capture.members,
        world=source.world,
        gpus={gpu: Gpu(uuid_of(source.gpu), source.model)},
    )
    are_samples = events.are(Kind.SAMPLE)
    work, gauges, host = (
        _rows(events[kept]) for kept in (events.are_work, are_samples, ~events.are_work & ~are_samples)
    )
    work.set(gpu=gpu)
    gauges.set(gpu=gpu, value=gauges.bytes, bytes=0)
    return Process(Path(), about, Vocabulary(names, ()), work, gauges, host, rank=source.rank)


def _rows(events: Events) -> Rows:
    shared = {column: getattr(events, column, None) for column in COLUMNS if column != "value"}
    given = {column: values for column, values in shared.items() if values is not None}
    return Rows(**given, category=_CATEGORIES[events.kind], bytes=events.value)
