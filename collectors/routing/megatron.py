"""Megatron's JSONL: each sender's choices (top_indices), or each holder's tokens per expert (tpe)."""

from collections.abc import Iterator
from itertools import chain

import msgspec
import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.ranks import rank_in_name
from jitterscope.collectors.routing.counts import Counts, Layer, tally
from jitterscope.collectors.routing.lines import opening, records
from jitterscope.events.errors import InputError
from jitterscope.events.source import Count
from jitterscope.events.table import Ints


class _Record(msgspec.Struct, kw_only=True):
    layer: int
    block: str = "decoder"
    mtp_idx: int | None = None
    rank: Count | None = None

    @property
    def name(self) -> Layer:
        """Multi-token prediction layers reuse the decoder's layer numbers, so they get a prefix."""
        if self.block == "decoder" and self.mtp_idx is None:
            return self.layer
        return f"{'mtp' if self.block == 'decoder' else self.block}{self.mtp_idx or 0}.{self.layer}"


class _Sent(_Record):
    step: int
    top_indices: list[list[int]]


class _Received(_Record):
    iter: int
    tpe: list[list[int]]


def recognises(file: TraceFile) -> bool:
    return any(key in opening(file) for key in (b'"top_indices"', b'"tpe"'))


def read(file: TraceFile) -> Iterator[Counts]:
    rank = rank_in_name(file.path)
    if b'"top_indices"' in opening(file):
        yield Counts.of(_sent(file, -1 if rank is None else rank))
    else:
        yield Counts.of(_received(file, rank), "local")


def _sent(file: TraceFile, rank: int) -> Iterator[tuple[int, Layer, int, Ints]]:
    for record in records(file, _Sent):
        chosen = np.fromiter(chain.from_iterable(record.top_indices), np.int64)
        yield record.step, record.name, rank if record.rank is None else record.rank, tally(chosen)


def _received(file: TraceFile, rank: int | None) -> Iterator[tuple[int, Layer, int, Ints]]:
    for record in records(file, _Received):
        if (holder := rank if record.rank is None else record.rank) is None:
            raise InputError("its name does not say whose experts these are; name it like rank3.jsonl")
        for microbatch in record.tpe:
            yield record.iter, record.name, holder, np.array(microbatch, np.int64)
