"""The ranges that number a process's steps."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Rows, distinct
from jitterscope.events.engine_marks import DeclaredWork, declared_work
from jitterscope.events.table import MAX_STEP, NO_TIME, Ints, Mask

_PROFILER_STEP = re.compile(r"()ProfilerStep#([0-9]{1,12})")
_NUMBERED = re.compile(
    r"\W*((?:train|training|global)?[\s_-]?(?:step|iter|iteration|batch))[\s_#:=(\[-]*([0-9]{1,12})\W*",
    re.IGNORECASE,
)


class StepMarks:
    """A step lasts until the next begins."""

    def __init__(self, ranges: Table, names: Sequence[str]) -> None:
        @cache
        def may_mark(code: int) -> bool:
            name = names[code]
            return bool(declared_work(name) or _PROFILER_STEP.fullmatch(name) or _NUMBERED.fullmatch(name))

        found = Rows.join([_named(rows, may_mark, len(names)) for rows in ranges])
        used = {code: names[code] for code in distinct(found.name, len(names))}
        self._rows, self.declared = _find_iterations(found, used)
        """For each of an engine's iterations, a row of DeclaredWork."""
        numbers = np.arange(len(self._rows))
        if not len(self._rows):
            self._rows, numbers = _find_marks(found, used)
        self._numbers = np.append(numbers, -1)
        self._is_name = np.zeros(len(names), bool)
        self._is_name[self._rows.name] = True

    def __len__(self) -> int:
        return len(self._rows)

    def at(self, time_ns: Ints) -> Ints:
        return self._numbers.take(np.searchsorted(self._rows.start_ns, time_ns, "right") - 1)

    def among(self, ranges: Rows) -> Mask:
        """Which of these are marks. An engine's mark inside another is none."""
        found = self._is_name[ranges.name]
        if len(self.declared):
            at = np.searchsorted(self._rows.start_ns, ranges.start_ns).clip(max=len(self) - 1)
            for column in ("start_ns", "duration_ns", "name"):
                found &= getattr(self._rows, column)[at] == getattr(ranges, column)
        return found


def _named(ranges: Rows, wanted: Callable[[int], bool], names: int) -> Rows:
    codes = list(filter(wanted, distinct(ranges.name, names)))
    return ranges.only("start_ns", "duration_ns", "name")[np.isin(ranges.name, codes)]


def _find_iterations(ranges: Rows, names: Mapping[int, str]) -> tuple[Rows, Ints]:
    """An engine's marks that lie in no other, in order of start, and their work."""
    marks = {code: work for code, name in names.items() if (work := declared_work(name))}
    rows = ranges[np.isin(ranges.name, list(marks))]
    rows.keep(np.lexsort((-rows.duration_ns, rows.start_ns)))
    rows.keep(np.diff(np.maximum.accumulate(rows.end_ns), prepend=NO_TIME) > 0)
    declared = np.array([marks[code] for code in rows.name.tolist()], np.int64)
    return rows, declared.reshape(-1, len(DeclaredWork._fields))


def _find_marks(ranges: Rows, names: Mapping[int, str]) -> tuple[Rows, Ints]:
    """Of ranges in order of start, those that mark steps, and their numbers."""
    for pattern in (_PROFILER_STEP, _NUMBERED):
        families: dict[str, dict[int, int]] = defaultdict(dict)
        for code, name in names.items():
            if (match := pattern.fullmatch(name)) and int(match[2]) < MAX_STEP:
                families[match[1]][code] = int(match[2])
        # Batches may be the parts of a step, so they come last.
        for _, family in sorted(families.items(), key=lambda item: ("batch" in item[0].lower(), item[0])):
            rows = ranges[np.isin(ranges.name, list(family))]
            numbers = np.array([family[code] for code in rows.name.tolist()], np.int64)
            in_turn = (np.diff(numbers) > 0) & (rows.end_ns[:-1] <= rows.start_ns[1:])
            if pattern is _PROFILER_STEP or (len(rows) > 1 and in_turn.all()):
                return rows, numbers
    return Rows(), np.zeros(0, np.int64)
