"""A bounded sample of a run's steps, spread over the whole run. `compare` reads it as it would a recording.

It is kept as stage 1's summaries, which every later release can read.
"""

from collections import Counter
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from jitterscope.daemon.history.entries import RunKernel
from jitterscope.events.envelope import decode_body
from jitterscope.events.errors import FutureVersionError
from jitterscope.events.source import SourceKey
from jitterscope.events.table import Floats, Ints, Singles
from jitterscope.processors import state
from jitterscope.processors.costs import CellField
from jitterscope.processors.measure.shapes import NAME_SHIFT
from jitterscope.processors.robust import median
from jitterscope.processors.summary import StepField, Steps, Summary

VERSION = 1
MOST_BYTES = 2**20
MOST_SOURCES = 64
_SHEDDING = ((32, 8), (8, 1))
"""To fit, steps are halved down to the first count and then sources down to the second, for each in turn."""
_MOST_TEXT_CHARS = 2**19
_MOST_KERNELS = 10
_GOLDEN = 0x9E3779B97F4A7C15
"""2**64 over the golden ratio. Its multiples spread evenly, and follow no rhythm of the job."""


class _Version(msgspec.Struct):
    version: int


class _Packed(_Version):
    level: int
    most_sources: int
    summaries: list[bytes]


class StepSample:
    """Keeps one step in 2**level, by its number, so that ranks keep the same steps. Of the lowest ranks."""

    def __init__(self) -> None:
        self._level, self._most_sources = 0, MOST_SOURCES
        self._summaries: dict[SourceKey, Summary] = {}
        self._texts: dict[int, str] = {}
        self._operators: dict[int, int] = {}
        self._size_bytes = self._text_chars = 0
        self._packed: bytes | None = None

    def add(self, summary: Summary) -> bool:
        """Returns whether any step was kept."""
        key = summary.source.key
        if (kept := self._summaries.get(key)) is None:
            if len(self._summaries) >= self._most_sources and key > self._highest:
                return False
            kept = replace(summary, steps=[], kernels=None, texts={}, operators={}, stall=None, ended=True)
            self._summaries[key] = kept
            self._reselect(steps_too=False)
        if summary.texts or summary.operators:
            self._add_names(summary)
        if not (parts := self._chosen(summary.steps)):
            return False
        kept.steps.extend(parts)
        self._size_bytes += sum(map(_size_bytes, parts))
        self._packed = None
        while self._size_bytes > MOST_BYTES and self._shed():
            self._reselect(steps_too=True)
        return True

    def pack(self) -> bytes:
        if self._packed is None:
            summaries = list(map(state.dump, self._with_names()))
            self._packed = msgspec.msgpack.encode(
                _Packed(VERSION, self._level, self._most_sources, summaries)
            )
        return self._packed

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """Raises InputError."""
        what = "the run's sample"
        if (version := decode_body(msgspec.msgpack.Decoder(_Version), data, what).version) > VERSION:
            raise FutureVersionError(what, version, VERSION)
        packed = decode_body(msgspec.msgpack.Decoder(_Packed), data, what)
        sample = cls()
        sample._level, sample._most_sources = packed.level, packed.most_sources
        for part in packed.summaries:
            summary = state.load(part, Summary, most_bytes=2**30)
            sample._add_names(summary)
            sample._summaries[summary.source.key] = replace(summary, texts={}, operators={})
        sample._reselect(steps_too=False)
        sample._packed = data
        return sample

    def summaries(self) -> list[Summary]:
        """One for each source. Steps that the program did not number are numbered anew, without gaps."""
        return [replace(one, steps=_without_gaps(one.steps)) for one in self._with_names()]

    def step_ns(self, by: str) -> int | None:
        """For a server, an iteration's time."""
        periods = np.concatenate([[], *map(_periods, self._parts(by))])
        periods = periods[np.isfinite(periods)]
        return round(median(periods)) if len(periods) and by != "windows" else None

    def heaviest_kernels(self, by: str) -> list[RunKernel]:
        if not (parts := self._parts(by)):
            return []
        name, name_ns, name_count = map(np.concatenate, zip(*map(_by_name, parts), strict=True))
        names, place = np.unique(name, return_inverse=True)
        steps = max(sum(map(count_steps, parts)), 1)
        times_ns, calls = (np.bincount(place, values) / steps for values in (name_ns, name_count))
        return [
            RunKernel(
                self._texts[int(names[row])], round(float(calls[row]), 2) or None, round(float(times_ns[row]))
            )
            for row in np.argsort(-times_ns, kind="stable")[:_MOST_KERNELS]
            if int(names[row]) in self._texts
        ]

    def _parts(self, by: str) -> list[Steps]:
        return [part for one in self._summaries.values() for part in one.steps if part.series.by == by]

    def _with_names(self) -> list[Summary]:
        ordered = list(self._summaries.values())
        return [
            *(replace(one, texts=self._texts, operators=self._operators) for one in ordered[:1]),
            *ordered[1:],
        ]

    def _add_names(self, summary: Summary) -> None:
        for name, text in summary.texts.items():
            if name not in self._texts and self._text_chars < _MOST_TEXT_CHARS:
                self._texts[name] = text
                self._text_chars += len(text) + 16
        for name, operator in summary.operators.items():
            if name in self._texts:
                self._operators.setdefault(name, operator)
        self._packed = None

    def _chosen(self, parts: list[Steps]) -> list[Steps]:
        below, chosen = 2**64 >> self._level, []
        for part in parts:
            kept = [(number + 1) * _GOLDEN % 2**64 < below for number in part.number.tolist()]
            if any(kept):
                chosen.append(part if part.costs or all(kept) else part.only(np.array(kept)))
        return chosen

    def _shed(self) -> bool:
        steps = max(sum(map(len, one.steps)) for one in self._summaries.values())
        for least_steps, least_sources in _SHEDDING:
            if steps >= 2 * least_steps and self._level < 64:
                self._level += 1
                return True
            if len(self._summaries) > least_sources:
                self._most_sources = max(len(self._summaries) // 2, least_sources)
                return True
        return False

    def _reselect(self, *, steps_too: bool) -> None:
        self._summaries = {
            key: replace(one, steps=self._chosen(one.steps)) if steps_too else one
            for key, one in sorted(self._summaries.items())[: self._most_sources]
        }
        self._highest: SourceKey = max(self._summaries, default=("", "", 0, "", ""))
        self._size_bytes = sum(_size_bytes(part) for one in self._summaries.values() for part in one.steps)
        self._packed = None


def count_steps(part: Steps) -> int:
    """A server's are its iterations."""
    return part.costs.iterations if part.costs else len(part)


def _periods(part: Steps) -> Floats:
    if part.costs:
        return part.figures[:, StepField.TIME] / max(part.costs.iterations, 1)
    return part.figures[:, StepField.PERIOD]


def _by_name(part: Steps) -> tuple[Ints, Floats | Singles, Floats | Singles]:
    """Name ids, with time and calls. A server's calls are not counted by name."""
    if costs := part.costs:
        return costs.names, costs.cells[:, CellField.COUNT] @ costs.name_ns, np.zeros(len(costs.names))
    return part.shape >> NAME_SHIFT, part.shape_ns, part.shape_count


def _size_bytes(part: Steps) -> int:
    """As if each step had come alone, so that the sample does not depend on how batches are cut."""
    return 1000 * (len(part) - 1) + part.size_bytes


def _without_gaps(parts: list[Steps]) -> list[Steps]:
    counts, numbered = Counter[object](), []
    for part in parts:
        first = counts[part.series]
        counts[part.series] += len(part)
        numbered.append(
            part if part.series.by == "marks" else replace(part, number=first + np.arange(len(part)))
        )
    return numbered
