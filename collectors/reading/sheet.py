"""A CSV or Parquet table, known by its columns, whose cells are read as numbers or labels on demand."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jitterscope.collectors.reading import arrow, numbers, parquet
from jitterscope.collectors.reading.delimited import cells_in_pieces, column_key, headers
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.numbers import UNITS_NS
from jitterscope.collectors.reading.timeline import small
from jitterscope.events.errors import InputError
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Floats, Ints, Mask, pack_dims

Fits = Callable[[Collection[str]], bool]
"""Says whether a table with these columns is the one that is looked for."""

PIECE_BYTES = 4 * 2**20
_MAX_NUMBER_CHARS = 100
_HEAD_ROWS = 1000
_NOTHING = ("", "n_a", "na", "nan", "null", "none")
_ID = re.compile(r"\D{0,20}?(-?[0-9]{1,18})([.,]0*)?")


def has_table(file: TraceFile, fits: Fits) -> bool:
    if (schema := parquet.schema(file)) is not None:
        return fits([column_key(name) for name in schema.names])
    return any(fits(header.columns) for header in headers(file.head))


def sheets(file: TraceFile, fits: Fits, rows: int | None) -> Iterator["Sheet"]:
    """Whole, or in pieces: of so many rows of Parquet, or of PIECE_BYTES of CSV."""
    shared = Shared()
    if parquet.schema(file) is not None:
        for piece in parquet.pieces(file, rows):
            yield Sheet(file, piece, [column_key(name) for name in piece.source.names], "", shared)
        return

    def all_labels(column: str) -> set[str]:
        return {
            text for sheet in sheets(TraceFile(file.path), fits, rows) for text in sheet.labels(column)[1]
        }

    header = next(header for header in headers(file.head) if fits(header.columns))
    shared.all_labels = all_labels if rows else None
    for cells in cells_in_pieces(file, header, rows and PIECE_BYTES):
        if rows and shared.head is None:
            shared.head = Sheet(file, cells[:_HEAD_ROWS], header.columns, header.delimiter)
        yield Sheet(file, cells, header.columns, header.delimiter, shared)


def sheet_of(file: TraceFile, fits: Fits) -> "Sheet":
    (whole,) = sheets(file, fits, None)
    return whole


def time_column(columns: Collection[str], stem: str) -> str | None:
    """The column that is `stem` with a unit of time."""
    return next((column for unit in UNITS_NS if (column := f"{stem}_{unit}") in columns), None)


def is_nothing(text: str) -> bool:
    """Whether a cell stands for no value."""
    return text == "-1" or column_key(text) in _NOTHING


@dataclass
class Shared:
    """What makes the pieces of a table read alike."""

    words: dict[str, dict[str, int]] = field(default_factory=dict)
    """By column, the ids of those that are no number."""
    all_labels: Callable[[str], set[str]] | None = None
    """Reads a column's distinct texts from the whole table."""
    head: "Sheet | None" = None
    """The first rows, which show the decimal mark."""
    warned: set[str] = field(default_factory=set)
    """The columns with a cell that could not be read."""


class Sheet:
    def __init__(
        self,
        file: TraceFile,
        table: pa.Table | parquet.Piece,
        titles: Sequence[str],
        delimiter: str,
        shared: Shared | None = None,
    ) -> None:
        self._file, self._delimiter, self._shared = file, delimiter, shared or Shared()
        self._table, self._columns = table, dict[str, list[int]]()
        for index, title in enumerate(titles):
            self._columns.setdefault(title, []).append(index)
        self._read: dict[str, pa.Array] = {}

    def __len__(self) -> int:
        return int(self._table.num_rows)

    @property
    def columns(self) -> Collection[str]:
        return self._columns.keys()

    def labels(self, column: str) -> tuple[Ints, list[str]]:
        """Each row's index into the distinct texts. A missing cell or column is the empty text."""
        if column not in self._columns:
            return np.broadcast_to(np.int64(0), len(self)), [""]
        cells = self._cells(column)
        if not pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_encode()
        places: dict[str, int] = {}
        lookup = [places.setdefault(_label(v), len(places)) for v in [*cells.dictionary.to_pylist(), None]]
        codes = arrow.values(cells.indices.cast(pa.int32()), np.int32)
        if cells.null_count:
            codes = np.where(arrow.present(cells), codes, -1)
        return np.take(lookup, codes), list(places)

    def mapped(self, column: str, meaning: Callable[[str], Any]) -> NDArray[Any]:
        """The meaning of each row's label. It is worked out once for each distinct text."""
        codes, texts = self.labels(column)
        return np.array([meaning(text) for text in texts]).take(codes, axis=0)

    def integers(self, column: str, missing: int, scale: int = 1) -> Ints:
        """Exact. A value beyond MAX_TIME_NS either way is clipped to it."""
        if column not in self._columns:
            return np.full(len(self), missing)
        cells = self._cells(column)
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            cells, scale = cells.view(pa.int64()), UNITS_NS[cells.type.unit]
        if pa.types.is_floating(cells.type):
            floats = self.floats(column)
            kept = np.clip(np.nan_to_num(floats), -MAX_TIME_NS / scale, MAX_TIME_NS / scale)
            whole = np.floor(kept)
            exact = whole.astype(np.int64) * scale + np.rint((kept - whole) * scale).astype(np.int64)
            return np.where(np.isnan(floats), missing, exact)
        try:
            cells = _checked_as_numbers(cells, column).cast(pa.int64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return self._typed_integers(column, missing, scale)
        limit = MAX_TIME_NS // scale
        values: Ints = arrow.values(cells, np.int64)
        if len(values) and (scale > 1 or values.min() <= -limit or values.max() > limit):
            values = values.clip(1 - limit, limit) * scale
        return np.where(arrow.present(cells), values, missing) if cells.null_count else values

    def ids(self, column: str) -> Ints:
        """A number stands for itself, as in "stream 7"; words are numbered after; -1 is none."""
        if column in self._columns and pa.types.is_integer(self._cells(column).type):
            return small(self.integers(column, -1))
        codes, texts = self.labels(column)
        words = self._shared.words.setdefault(column, {})
        if self._shared.all_labels and not words and any(map(_is_word, texts)):
            _number_words(self._shared.all_labels(column), words)
        return small(_number_words(texts, words))[codes]

    def shapes(self, column: str) -> Ints:
        """A grid or a block, as from `pack_dims`."""
        if column in self._columns and pa.types.is_integer(self._cells(column).type):
            sizes = self.integers(column, 0)
            return sizes if sizes.view(np.uint64).max(initial=0) < 2**31 else sizes.clip(0, 2**31 - 1)
        codes, texts = self.labels(column)
        return pack_dims(*np.array([numbers.sides(text) for text in texts]).T)[codes]

    def floats(self, column: str) -> Floats:
        """NaN where there is no number."""
        if column not in self._columns:
            return np.full(len(self), np.nan)
        cells = self._cells(column)
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            floats = arrow.values(cells.cast(pa.float64(), safe=False), np.float64)
            return np.where(arrow.present(cells), floats, np.nan)
        codes, texts = self.labels(column)
        parsed = [numbers.parse(text, self._mark(text, whole=False), column) for text in texts]
        return np.array([np.nan if number is None else float(number) for number in parsed])[codes]

    def times(self, stem: str, *, instants: bool = False) -> Ints:
        """Nanoseconds, from the column `stem` with whichever unit; NO_TIME where there are none."""
        column = time_column(self.columns, stem) or stem
        scale = UNITS_NS.get(column.rpartition("_")[2], 1)
        if instants and column in self._columns:
            self._check_rounding(column, scale)
        times = self.integers(column, NO_TIME, scale)
        if instants and self._delimiter and numbers.look_rounded(times):
            self._file.warn(
                f"the times in {column} seem rounded to 15 digits, as by a spreadsheet; gaps are inexact"
            )
        return times

    def whole_rows(self, whole: Mask) -> Mask:
        """Returns `whole`, and counts the rows that it leaves out, but for empty ones and headers."""
        if not whole.all():
            filler = np.ones(int((~whole).sum()), bool)
            for title in self._text_columns:
                cells = arrow.select(self._cells(title), ~whole).dictionary_encode()
                idle = [column_key(text) in ("", title) for text in cells.dictionary.to_pylist()]
                filler &= np.array(idle)[arrow.values(cells.indices, np.int32)]
            self._file.skip("missing_field", int((~filler).sum()) if self._delimiter else len(filler))
        return whole

    def _cells(self, column: str) -> pa.Array:
        if column not in self._read:
            if self._is_ambiguous(column):
                raise InputError(f"two columns are named {column}; rename or remove one")
            cells = self._table.column(self._columns[column][0])
            if pa.types.is_nested(cells.type):
                cells = _flatten(cells, column)
            chunks = cells.chunks or [pa.nulls(0, cells.type)]
            self._read[column] = chunks[0] if len(chunks) == 1 else cells.combine_chunks()
        return self._read[column]

    def _is_ambiguous(self, column: str) -> bool:
        first, *rest = self._columns[column]
        return any(self._table.column(index) != self._table.column(first) for index in rest)

    @cached_property
    def _text_columns(self) -> list[str]:
        """Those of a CSV file that can be read."""
        return [title for title in self._columns if self._delimiter and not self._is_ambiguous(title)]

    def _texts(self, column: str) -> pa.Array:
        return _checked_as_numbers(self._cells(column), column).cast(pa.large_string())

    def _typed_integers(self, column: str, missing: int, scale: int) -> Ints:
        """Only cells that are no plain integer, once zero decimals are gone, are parsed one by one."""
        import pyarrow.compute as pc

        cells = self._texts(column)
        digits = pc.replace_substring_regex(cells, r"^\s*(\d+)(?:[.,](?:0|00|00000*))?\s*$", r"\1")
        plain = arrow.mask(pc.match_substring_regex(digits, r"^[1-8]?\d{1,18}$"))
        values = np.full(len(self), missing)
        plain_values = arrow.values(arrow.select(digits, plain).cast(pa.int64()), np.int64)
        values[plain] = np.minimum(plain_values, MAX_TIME_NS // scale) * scale
        rest = ~plain & arrow.present(cells)
        odd = arrow.select(cells, rest).dictionary_encode()
        lookup = []
        for text in odd.dictionary.to_pylist():
            unit = (numbers.unit_bytes if column == "bytes" else numbers.unit_ns)(text) or scale
            number = numbers.parse(text, self._mark(text, whole=unit == 1), column)
            if number is None and missing != NO_TIME and any(map(str.isdigit, text)):
                self._warn_of_unreadable(column, text)
            lookup.append(
                missing if number is None else max(min(round(number * unit), MAX_TIME_NS), NO_TIME + 1)
            )
        values[rest] = np.array(lookup, np.int64)[arrow.values(odd.indices, np.int32)]
        return values

    def _warn_of_unreadable(self, column: str, text: str) -> None:
        """Its row is kept, so nothing else would tell of it."""
        if column not in self._shared.warned:
            self._shared.warned.add(column)
            self._file.warn(
                f"{text.strip()[:40]!r} in the column {column} is no number; such cells are taken as empty"
            )

    def _mark(self, text: str, *, whole: bool) -> str | None:
        """The decimal mark to read a cell by; None if nothing tells."""
        if "." not in text and "," not in text:
            return "."
        if self._shown_mark:
            return self._shown_mark
        if self._delimiter in ("", ","):
            return "." if whole or "," not in text else None
        return "." if "," not in text and self._delimiter != ";" else None

    @cached_property
    def _shown_mark(self) -> str | None:
        if head := self._shared.head:
            return head._shown_mark
        columns = [title for title in self._text_columns if not title.endswith("name")]
        samples = (self._cells(title)[:_HEAD_ROWS].to_pylist() for title in columns)
        return numbers.decimal_mark(cell for sample in samples for cell in sample)

    def _check_rounding(self, column: str, scale: int) -> None:
        cells = self._cells(column)
        if pa.types.is_floating(cells.type):
            largest = np.nanmax(np.abs(self.floats(column)), initial=0)
            grain = float(np.spacing(largest.astype(f"f{cells.type.bit_width // 8}"))) * scale
            example = f"a float of {cells.type.bit_width} bits"
        elif pa.types.is_integer(cells.type) or pa.types.is_temporal(cells.type):
            return
        else:
            import pyarrow.compute as pc

            texts = self._texts(column)
            short = arrow.select(texts, arrow.mask(pc.match_substring_regex(texts, r"\d[eE]\+?\d")))
            grain, example = numbers.finest_grain(short[-1000:].to_pylist())
            grain *= scale
        if grain > 1000:
            raise InputError(
                f"the times in {column} are rounded ({example}), as by a spreadsheet, so the rows have "
                "no place in time; use the original file, or import that column as text"
            )
        if grain > 1:
            self._file.warn(f"the times in {column} are rounded to {grain:.0f} ns ({example})")


def _is_word(text: str) -> bool:
    return not _ID.fullmatch(text) and not is_nothing(text)


def _number_words(texts: Collection[str], words: dict[str, int]) -> list[int]:
    """Each text's id. New words are added to `words`."""
    ids = {text: int(number[1]) for text in texts if (number := _ID.fullmatch(text))}
    free = max([-1, *ids.values(), *words.values()]) + 1
    for text in sorted(texts):
        if text not in words and _is_word(text):
            words[text], free = free, free + 1
    return [ids.get(text, words.get(text, -1)) for text in texts]


def _label(value: object) -> str:
    if isinstance(value, float):
        value = int(value) if value.is_integer() else None if value != value else value
    text = value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
    bare = text.strip()
    return bare[1:-1] if text[:1] == " " and len(bare) > 1 and bare[0] == bare[-1] == '"' else bare


def _checked_as_numbers(cells: pa.Array, column: str) -> pa.Array:
    """A dictionary holds a long text once, and to parse it every row gets a copy."""
    if pa.types.is_dictionary(cells.type):
        import pyarrow.compute as pc

        longest = pc.max(pc.binary_length(cells.dictionary.cast(pa.large_string()))).as_py() or 0
        if longest > _MAX_NUMBER_CHARS and longest * len(cells) > parquet.UNPACKED_ALLOWANCE_BYTES:
            raise InputError(f"the column {column} holds a text of {longest:,} characters, not numbers")
    return cells


def _flatten(cells: pa.ChunkedArray, column: str) -> pa.ChunkedArray:
    """Lists, such as a grid's three sides, as text."""
    import pyarrow.compute as pc

    if not pa.types.is_list(cells.type) and not pa.types.is_fixed_size_list(cells.type):
        raise InputError(f"the column {column} holds {cells.type}, not numbers or text")
    for chunk in cells.chunks:
        _checked_as_numbers(chunk.values, column)
    return pc.binary_join(cells.cast(pa.list_(pa.string())), "x")
