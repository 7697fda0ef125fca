"""From paths to datasets: which are traces, which are tables of runs, and which belong together."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jitterscope.analysis.variability import kernels, runs
from jitterscope.analysis.variability.dataset import Dataset, Question
from jitterscope.analysis.variability.table_file import TableFile
from jitterscope.collectors import files
from jitterscope.collectors.readers import kernels_table
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.formats import reads_telemetry
from jitterscope.collectors.reading.gather import Outcome, walk
from jitterscope.collectors.reading.guarded import reader_at, reading
from jitterscope.collectors.reading.ranks import rank_in_name
from jitterscope.collectors.reading.sheet import time_column
from jitterscope.events.errors import InputError
from jitterscope.events.text import listed


def datasets(
    paths: Sequence[Path],
    question: Question,
    comm_patterns: Sequence[str],
    scratch: Path,
    progress: Callable[[int, int], None],
) -> Iterator[Dataset]:
    """One at a time, so that only one trace is ever in memory."""
    groups = _groups(list(dict.fromkeys(paths)))
    found = [_tables(group, question) for group in groups]
    table = next((group[0] for group, (tables, _) in zip(groups, found, strict=True) if tables), None)
    trace = next((group[0] for group, (tables, _) in zip(groups, found, strict=True) if not tables), None)
    if table and trace:
        raise InputError(f"{table} is a table of runs, and {trace} is not; give traces or tables, not both")
    for name, group, (tables, others) in zip(_names(groups), groups, found, strict=True):
        where = listed([str(path) for path in group], 3)
        if tables:
            made = runs.dataset(name, where, tables, question, scratch)
            for path in others:
                made.losses.skip_file(path, "unreadable_file", "it is no table like the others")
            yield made
        else:
            yield kernels.dataset(
                name, where, files.load(group, comm_patterns=comm_patterns, progress=progress), question
            )


def _groups(paths: list[Path]) -> list[list[Path]]:
    """Each path is a group, but a folder's rank files are one, and telemetry files are added to all."""
    telemetry = [path for path in paths if path.is_file() and reads_telemetry(reader_at(path))]
    found: dict[tuple[Path, bool], list[Path]] = {}
    for path in paths:
        ranked = path.is_file() and rank_in_name(path) is not None
        if path not in telemetry:
            found.setdefault((path.parent if ranked else path, ranked), []).append(path)
    return [group + telemetry for group in found.values()] or [paths]


def _names(groups: list[list[Path]]) -> list[str]:
    ranked = [len(group) > 1 and rank_in_name(group[0]) is not None for group in groups]
    paths = [(group[0].parent if r else group[0]).resolve() for group, r in zip(groups, ranked, strict=True)]
    counts = Counter(path.name for path in paths)
    names = [path.name if counts[path.name] == 1 else f"{path.parent.name}/{path.name}" for path in paths]
    return [
        (name if names.count(name) == 1 else f"{name} ({index})").encode(errors="replace").decode()
        for index, name in enumerate(names, 1)
    ]


def _tables(group: list[Path], question: Question) -> tuple[list[TableFile], list[Path]]:
    """The tables of runs among the files, and the other files; no tables if the files are a trace."""
    paths = walk(group, Outcome())
    readers = {path: reader_at(path) for path in paths}
    tables, target = [], column_key(question.target or "")
    for path in paths:
        try:
            with reading(path):
                table = TableFile.at(path, question.target)
        except InputError:  # the readers of traces report it, unless its neighbours turn out to be tables
            continue
        if table:
            tables.append(table)
            keys = [*map(column_key, table.columns)]
            if readers[path] is kernels_table and not time_column(keys, "start"):
                readers[path] = None
    named = [table for table in tables if target and target in map(column_key, table.columns)]
    traced = any(reader and not (named and reads_telemetry(reader)) for reader in readers.values())
    asks_of_kernels = traced and all(map(kernels.has_column, [target, *question.named()])) and not question.id
    if traced and (not named or asks_of_kernels):
        return [], []
    if not named:
        widest = max((table.columns for table in tables), key=len, default=[])
        named = [table for table in tables if table.columns == widest]
    taken = {table.file.path for table in named}
    return named, [path for path in paths if path not in taken]
