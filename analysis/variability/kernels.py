"""A recording as a dataset with a row per kernel, joined to its copies, its launch and the telemetry."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from jitterscope.analysis.text import rank_and_place
from jitterscope.analysis.variability import joins
from jitterscope.analysis.variability.additive import Additive
from jitterscope.analysis.variability.dataset import (
    TIME_SHARDS,
    Dataset,
    Page,
    Question,
    ShapeKey,
    choose_drivers,
    find_column,
)
from jitterscope.analysis.variability.tally import Tally
from jitterscope.collectors.files import Recording
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.skips import Losses
from jitterscope.events.capture import Capture
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import Kind
from jitterscope.events.source import SourceKey
from jitterscope.events.table import Events, Floats, Ints

TARGET = "deviation"
PAGE_KERNELS = 2**15
_RESOLUTION_NS = 1000
"""Added to each duration, so that rounding to microseconds does not make 2 against 1 look twice as slow."""
_OUTCOMES = (TARGET, "distance_ns", "duration_ns")
DEVICE = "device"
"""In a page, the GPU's number. It is replaced by its `device_offsets` value before fitting."""
_COLUMNS = [*_OUTCOMES, *joins.CONTEXT, *joins.TELEMETRY, DEVICE]
_BEFORE_DEVICE = ("sm_mhz", "mem_mhz", "processes")


@dataclass(frozen=True)
class KernelsPiece:
    """A span of time on one GPU."""

    gpu: str
    number: int
    kernels: Events
    around: joins.Surroundings
    shape: Ints
    usual: Floats
    """For each kernel, its shape's calls, mean duration and mean log duration."""
    origin_ns: int
    span_ns: int
    columns: Sequence[str]

    def pages(self) -> Iterator[Page]:
        kernels, (calls, mean_ns, mean_log) = self.kernels, self.usual
        comm = kernels.are(Kind.COLLECTIVE, Kind.P2P)
        kept = ~comm & (calls > 1)
        deviation = np.log(kernels.duration_ns + _RESOLUTION_NS) - mean_log
        found = joins.join(kernels, np.exp(mean_log) - _RESOLUTION_NS, self.around) | {
            TARGET: np.round(deviation, 9),
            "distance_ns": np.abs(kernels.duration_ns - mean_ns),
            "duration_ns": kernels.duration_ns,
            DEVICE: np.full(len(kernels), self.number),
        }
        shown = np.array([found[column][kept] for column in self.columns], float)
        shape, values = self.shape[kept], shown.copy()
        for index, column in enumerate(self.columns):
            if index and column in joins.CONTEXT:
                values[index] = _within_shape(np.log1p(shown[index]), shape)
        shard = np.floor((kernels.start_ns[kept] - self.origin_ns) / self.span_ns * TIME_SHARDS)
        shard = shard.clip(0, TIME_SHARDS - 1)
        tallies = {
            "shape": Tally.of(self.shape, kernels.duration_ns - mean_ns),
            "duration": Tally.of(self.shape, mean_ns),
            "shard": Tally.of(shard.astype(np.int64), shown[0]),
        }
        excluded = Counter(communication=int(comm.sum()), lone_shape=int((~comm & ~kept).sum()))
        yield Page(values.T, shown.T, np.zeros_like(shape), [self.gpu], shard, shape, tallies, +excluded)


def has_column(name: str) -> bool:
    return column_key(name) in _COLUMNS


def dataset(name: str, where: str, recording: Recording, question: Question) -> Dataset:
    if question.id:
        raise InputError(
            f"{where}: --id is for tables of runs; a trace's kernels are grouped by rank and GPU"
        )
    target = find_column(question.target or TARGET, _COLUMNS[:-1], where)
    columns = [target, *choose_drivers(question, target, _COLUMNS, _COLUMNS[len(_OUTCOMES) :], where)]
    captures = [capture for capture in recording.captures if _is_kernel(capture.events).any()]
    keys: dict[ShapeKey, int] = {}
    shapes = [_shapes(capture, keys) for capture in captures]
    sums = np.zeros((3, len(keys)))
    for capture, shape in zip(captures, shapes, strict=True):
        duration = capture.events.duration_ns[_is_kernel(capture.events)]
        weights = None, duration, np.log(duration + _RESOLUTION_NS)
        sums += [np.bincount(shape, each, len(keys)) for each in weights]
    sums[1:] /= sums[0]
    origins, span_ns = _end_to_end(captures)
    losses = Losses(Counter(recording.skipped), list(recording.warnings))
    made = Dataset(name, where, columns, "rank", int(sums[0].sum()), [], losses, None, list(keys), span_ns)
    sources = [capture.source for capture in captures]
    gpus = {source.key: rank_and_place(source.rank, source.host, source.gpu) for source in sources}
    numbers = {key: number for number, key in enumerate(gpus)}
    for capture, shape, origin_ns in zip(captures, shapes, origins, strict=True):
        gpu, work = gpus[capture.source.key], capture.events[capture.events.are_work]
        work = msgspec.structs.replace(work, names=())  # or each piece would carry them to its worker
        number = numbers[capture.source.key]
        context, rows = joins.Context(work, capture.events), np.flatnonzero(_is_kernel(work))
        for begin in range(0, len(rows), PAGE_KERNELS):
            own, own_shape = rows[begin : begin + PAGE_KERNELS], shape[begin : begin + PAGE_KERNELS]
            usual = sums[:, own_shape]
            around = context.around(own, int(np.exp(usual[2].max())))
            made.pieces.append(
                KernelsPiece(gpu, number, work[own], around, own_shape, usual, origin_ns, span_ns, columns)
            )
    return made


def device_offsets(columns: Sequence[str], rows: Floats, gpus: int) -> Floats:
    """How much slower each GPU is than its clocks and its other processes explain.

    Without this driver, a slow GPU's extra time is blamed on any other trait of it, such as never waiting.
    """
    known = rows[:, [index for index, column in enumerate(columns) if index and column in _BEFORE_DEVICE]]
    rest = rows[:, 0] - Additive.fit(known, rows[:, 0]).predict(known)
    number = rows[:, columns.index(DEVICE)].astype(np.int64)
    return np.bincount(number, rest, gpus) / np.maximum(np.bincount(number, minlength=gpus), 1)


def _is_kernel(events: Events) -> np.ndarray:
    return events.are_kernels | events.are(Kind.GRAPH)


def _shapes(capture: Capture, keys: dict[ShapeKey, int]) -> Ints:
    """Each kernel's index in `keys`, which grows. Groups of ranks do different work, so they share none."""
    events, rows = capture.events, np.flatnonzero(_is_kernel(capture.events))
    code = events.name[rows].astype(np.int64)
    for column in (events.grid, events.block):
        distinct, places = np.unique(column[rows], return_inverse=True)
        _, first, code = np.unique(code * len(distinct) + places, return_index=True, return_inverse=True)
    seen = events[rows[first]]
    found = [
        ShapeKey(events.names[name], grid, block, capture.source.group, kind in (Kind.COLLECTIVE, Kind.P2P))
        for name, grid, block, kind in zip(
            *(column.tolist() for column in (seen.name, seen.grid, seen.block, seen.kind)), strict=True
        )
    ]
    return np.array([keys.setdefault(key, len(keys)) for key in found])[code]


def _end_to_end(captures: Sequence[Capture]) -> tuple[list[int], int]:
    """Each capture's time origin, and the longest span. Hosts' clocks are never compared."""
    elapsed: Counter[SourceKey] = Counter()
    origins = []
    for capture in captures:
        start_ns = capture.events.start_ns[_is_kernel(capture.events)]
        origins.append(int(start_ns[0]) - elapsed[capture.source.key])
        elapsed[capture.source.key] += int(start_ns[-1] - start_ns[0]) + 1
    return origins, max(elapsed.values(), default=1)


def _within_shape(values: Floats, shape: Ints) -> Floats:
    """The values minus their shape's mean, because what all calls share cannot explain their differences."""
    known = ~np.isnan(values)
    means = np.bincount(shape, np.where(known, values, 0)) / np.maximum(np.bincount(shape, known), 1)
    return np.round(values - means[shape], 9)
