"""A part of a table of runs, parsed like every other table, with a fast path for plain numbers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jitterscope.collectors.reading import arrow, numbers
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.file import HEAD_BYTES, TraceFile
from jitterscope.collectors.reading.sheet import Sheet
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats, Mask

_BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_SUMMARY = r"^\W*((grand |sub)?totals?|sum|average|mean)\W*$"


class Excerpt(TraceFile):
    """A header line and some rows, as a file of their own."""

    def __init__(self, path: Path, data: bytes) -> None:
        super().__init__(path)
        self._data, self.head = data, data[:HEAD_BYTES]

    def chunks(self) -> Iterator[bytes]:
        yield self._data


class Cells(Sheet):
    def numbers(self, column: str) -> Floats:
        """NaN where there is no finite number."""
        cells = self._cells(column)
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            cells = cells.view(pa.int64())
        values = self._parsed(self._texts(column), column) if _is_text(cells.type) else _floats(cells)
        return np.where(np.abs(values) < 1e100, values, np.nan)

    def text_example(self, column: str) -> str | None:
        """An example cell if the column holds more text than numbers, and else None."""
        codes, texts = self.labels(column)
        blank = np.array(
            [column_key(text) in ("", "n_a", "na", "nan", "null", "none", "inf") for text in texts]
        )
        cells = self._cells(column)
        if pa.types.is_temporal(cells.type) and not pa.types.is_duration(cells.type):
            return texts[0]
        words = np.isnan(self.numbers(column)) & ~blank[codes]
        return texts[codes[words.argmax()]] if words.sum() > (~blank[codes]).sum() / 2 else None

    def summaries(self) -> Mask:
        """The rows of totals that spreadsheets end in."""
        found = np.zeros(len(self), bool)
        first = next((title for title in self.columns if title and not self._is_ambiguous(title)), None)
        if self._delimiter and first and len(self):
            tail = self._cells(first)[-3:]
            found[-len(tail) :] = arrow.mask(pc.match_substring_regex(tail, _SUMMARY, ignore_case=True))
        return found

    def _parsed(self, cells: pa.Array, column: str) -> Floats:
        mark = self._mark("0.5" if self._shown_mark else "1.234", whole=False)
        if mark == ".":
            try:
                return _floats(cells.cast(pa.float64()))
            except pa.ArrowInvalid:
                pass
        fraction = rf"([{mark}]\d+)?" if mark else ""
        plain = arrow.mask(pc.match_substring_regex(cells, rf"^ *-?\d+{fraction}([eE][-+]?\d{{1,2}})? *$"))
        values = np.empty(len(cells))
        digits = pc.replace_substring(pc.ascii_trim_whitespace(arrow.select(cells, plain)), ",", ".")
        values[plain] = _floats(digits.cast(pa.float64()))
        odd = arrow.select(cells, ~plain).dictionary_encode(null_encoding="encode")
        texts = [text or "" for text in odd.dictionary.to_pylist()]
        if len(units := {unit: text for text in texts if (unit := numbers.unit_ns(text))}) > 1:
            one, other, *_ = units.values()
            raise InputError(
                f"the column {column} mixes units, as in {one!r:.40} and {other!r:.40}; give it one"
            )
        lookup = np.array([self._number(text, column) for text in texts])
        values[~plain] = lookup[arrow.values(odd.indices, np.int32)]
        return values

    def _number(self, text: str, column: str) -> float:
        number = numbers.parse(text, self._mark(text, whole=False), column)
        return _BOOLEANS.get(text.strip().lower(), np.nan) if number is None else float(number)


def _is_text(kind: pa.DataType) -> bool:
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return not any(is_kind(kind) for is_kind in kinds)


def _floats(cells: pa.Array) -> Floats:
    values = arrow.values(cells.cast(pa.float64(), safe=False), np.float64)
    return np.where(arrow.present(cells), values, np.nan) if cells.null_count else values
