"""A table of runs, in one file or several, as a dataset."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jitterscope.analysis.variability import names
from jitterscope.analysis.variability.dataset import Dataset, Page, Question, choose_drivers, find_column
from jitterscope.analysis.variability.table_file import ParquetPart, TableFile, TextPart
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.guarded import reading
from jitterscope.events.errors import InputError
from jitterscope.events.text import listed

_FIRST_ROWS = 2000


@dataclass(frozen=True)
class RunsPiece:
    path: Path
    part: TextPart | ParquetPart
    columns: list[str]
    id: str | None
    time: str | None

    def pages(self) -> Iterator[Page]:
        if not self.part.path.exists():
            raise InputError(
                f"{self.path}: a worker cannot see {self.part.path}; the workers of a cluster need the table, "
                "and TMPDIR if it is zipped or UTF-16, at the same path as this machine"
            )
        with reading(self.path):
            for cells, file in self.part.read():
                values = np.array([cells.numbers(column_key(column)) for column in self.columns])
                summaries = cells.summaries()
                kept = cells.whole_rows(~np.isnan(values[0]) | summaries) & ~summaries
                skipped = file.skipped + Counter(summary_row=int(summaries.sum()))
                skipped["no_target"] = skipped.pop("missing_field", 0)
                ids, id_names = cells.labels(column_key(self.id) if self.id else "\0")
                time = cells.numbers(column_key(self.time)) if self.time else np.full(len(cells), np.nan)
                rows = (values if kept.all() else values[:, kept]).T
                shape = np.zeros(len(rows), np.int64)
                yield Page(rows, rows, ids[kept], id_names, time[kept], shape, skipped=+skipped)


def dataset(name: str, where: str, tables: Sequence[TableFile], question: Question, scratch: Path) -> Dataset:
    parts = []
    for table in tables:
        with reading(table.file.path):
            parts += [(table, part) for part in table.parts(scratch) if part.rows]
    first = parts[0][0] if parts else tables[0]
    every = first.columns
    target = find_column(question.target, every, where) if question.target else _usual_target(every, where)
    id = find_column(question.id, every, where) if question.id else names.usual_id(set(every) - {target})
    asked = [target, *(find_column(column, every, where) for column in question.named())]
    usual = [] if question.drivers else [c for c in every if c != id and not names.is_label(c)]
    times = [column for column in every if names.is_time(column) and column != target]
    with reading(first.file.path):
        looked = list(dict.fromkeys(asked + usual + times))
        cells = next((cells for cells, _ in parts[0][1].read(_FIRST_ROWS)), None) if parts else None
        words = {column: cells.text_example(column_key(column)) if cells else None for column in looked}
    for column in asked:
        if words[column] is not None:
            hint = "; to compare its values, give it as --id" * (column != target)
            raise InputError(
                f"{where}: the column {column!r} is not numeric: it holds {words[column]!r:.60}{hint}"
            )
    columns = [target, *choose_drivers(question, target, every, [c for c in usual if not words[c]], where)]
    time = next(
        (column for column in times if not words[column] or isinstance(parts[0][1], ParquetPart)), None
    )
    made = Dataset(name, where, columns, id, sum(part.rows for _, part in parts), [], time=time)
    made.text_columns = [column for column in usual if words[column]]
    for table, part in parts:
        own = {c: find_column(c, table.columns, str(table.file.path)) for c in [*columns, id, time] if c}
        made.pieces.append(
            RunsPiece(table.file.path, part, [own[c] for c in columns], id and own[id], time and own[time])
        )
    for table in tables:
        made.losses.skip_records(table.file.path, "cut_off", table.file.cut_off)
    return made


def _usual_target(columns: list[str], where: str) -> str:
    found = [column for column in columns if names.node(column) == "duration"]
    if len(found) != 1:
        raise InputError(
            f"{where}: say which column to explain with --target; it has {listed(found or columns, 24)}"
        )
    return found[0]
