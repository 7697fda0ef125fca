"""The frequency table, in CSV or Parquet."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jitterscope.analysis.frequency.axes import AXES, CLOCKS, CONTEXT, number
from jitterscope.analysis.text import counted
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gather import note_losses
from jitterscope.collectors.reading.guarded import reader_at, reading
from jitterscope.collectors.reading.numbers import UNITS_NS
from jitterscope.collectors.reading.sheet import Sheet, has_table, sheet_of, time_column
from jitterscope.collectors.reading.skips import Losses
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats, Mask

_OTHER_NAMES = {"gpu_mhz": "sm_mhz", "mem_mhz": "emc_mhz"}
_TIMES = ("latency", "host", "gpu")
_MOST = 1e9
"""A clock in MHz, a context or a time in ms is valid between the inverse of this and this."""


@dataclass(frozen=True)
class Measurements:
    """A row for each timing. NaN is not measured."""

    settings: Floats
    layer: np.ndarray
    """The layer's name; empty for a whole inference."""
    times_ms: Floats
    """Latency, host time and GPU time."""
    power_w: Floats

    @staticmethod
    def join(parts: Collection["Measurements"]) -> "Measurements":
        return Measurements(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Table:
    rows: Measurements
    axes: list[str]
    cells: dict[str, list[str]]
    """Every column as text."""
    readable: Mask
    """The rows that have a usable value for each of `axes`."""
    warnings: list[str]

    def timed(self, path: Path) -> tuple[Measurements, list[str]]:
        """The rows to fit on, and the warnings."""
        if not time_column(self.cells, "latency"):
            raise InputError(f"{path}: a table to fit on needs latency_ms; it has {', '.join(self.cells)}")
        known = np.isfinite(self.rows.times_ms)
        kept = self.readable & (known[:, 0] | (known.any(1) & (self.rows.layer != "")))
        lacking = f"a positive number for latency_ms or for one of {', '.join(self.axes)}"
        if not kept.any():
            raise InputError(f"{path}: " + (f"every row lacks {lacking}" if len(kept) else "it has no rows"))
        skipped = [f"{path}: skipped {(~kept).sum():,} of {counted(len(kept), 'row')} for lack of {lacking}"]
        rows = Measurements(*(column[kept] for column in vars(self.rows).values()))
        return rows, self.warnings if kept.all() else self.warnings + skipped


def _fits(columns: Collection[str]) -> bool:
    return any(name in columns for name in (*CLOCKS, *_OTHER_NAMES.values()))


def tables_in(path: Path) -> list[Path]:
    """The frequency tables at a path; none if the path holds traces."""
    if not path.is_dir():
        return [path] if not path.is_file() or _is_table(path) or not reader_at(path) else []
    return [each for each in sorted(path.rglob("*")) if each.is_file() and _is_table(each)]


def _is_table(path: Path) -> bool:
    with suppress(InputError), reading(path):
        return has_table(
            TraceFile(path), lambda columns: _fits(columns) and bool(time_column(columns, "latency"))
        )
    return False


def read(path: Path) -> Table:
    file, losses = TraceFile(path), Losses()
    with reading(path):
        if not has_table(file, _fits):
            raise InputError(
                "a frequency table needs a header with one of cpu_mhz, gpu_mhz and mem_mhz"
                if file.head.strip()
                else "the file is empty"
            )
        sheet = sheet_of(file, _fits)
        titles = [axis if axis in sheet.columns else _OTHER_NAMES.get(axis, axis) for axis in AXES]
        titles += [time_column(sheet.columns, stem) or f"{stem}_ms" for stem in _TIMES] + ["power_w"]
        values = np.column_stack([sheet.floats(title) for title in titles])
        cells = {title: _texts(sheet, title) for title in sheet.columns if title}
    filled = np.zeros(len(sheet), bool)
    for title, texts in cells.items():
        headings = [text for text in set(texts) if not text[:1].isdigit() and column_key(text) == title]
        filled |= ~np.isin(texts, ["", *headings])
    for title, column in zip(titles, values.T, strict=True):
        if title in cells:
            cells[title] = np.where(np.isnan(column), cells[title], [*map(number, column.tolist())])
    values = values[filled]
    values[:, 4:7] *= [UNITS_NS[title.rpartition("_")[2]] / 1e6 for title in titles[4:7]]
    may_be_zero = np.isin(np.arange(len(titles)), (CONTEXT, 5, 6))
    given = np.isnan(values[:, :4]).sum(0) < len(values)
    values[~(((values > 1 / _MOST) & (values < _MOST)) | ((values == 0) & may_be_zero))] = np.nan
    layer = cells["layer"][filled] if "layer" in cells else np.full(len(values), "", object)
    if not given[:CONTEXT].any() and len(values):
        raise InputError(f"{path}: its clock columns hold no numbers")
    note_losses(file, losses)
    return Table(
        Measurements(values[:, :4], layer, values[:, 4:7], values[:, 7]),
        [axis for axis, there in zip(AXES, given, strict=True) if there],
        {title: texts[filled].tolist() for title, texts in cells.items()},
        np.isnan(values[:, :4][:, given]).sum(1) == 0,
        losses.warnings,
    )


def _texts(sheet: Sheet, title: str) -> np.ndarray:
    codes, texts = sheet.labels(title)
    found: np.ndarray = np.array(texts, object)[codes]
    return found
