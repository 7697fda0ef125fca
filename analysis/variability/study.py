"""One scanned dataset: which of its columns can be used, and the results for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from jitterscope.analysis.text import counted
from jitterscope.analysis.variability import kernels, names, spread
from jitterscope.analysis.variability.dataset import TIME_SHARDS, Dataset, Question
from jitterscope.analysis.variability.explain import explain
from jitterscope.analysis.variability.graph import Graph
from jitterscope.analysis.variability.mechanism import Pages
from jitterscope.analysis.variability.result import Explanation, Lines, Part
from jitterscope.analysis.variability.scan import MAX_IDS, SAMPLE_ROWS, Scan
from jitterscope.analysis.variability.workers import Workers
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats, Ints
from jitterscope.events.text import listed, short_names

LEAST_ROWS, _ROWS_PER_DRIVER = 30, 5
_MOST_MISSING = 0.3
_LINES, _WORST_SHARE, _ALWAYS_DRAWN = 2000, 0.05, 20
_LEFT_OUT = {
    "no_target": "with no number in {}",
    "summary_row": "of totals",
    "malformed": "too malformed to read",
    "cut_off": "where the file is cut off",
}


@dataclass(frozen=True)
class Modeller:
    question: Question
    workers: Workers
    progress: Callable[[int, int], None]

    def __call__(
        self, columns: list[str], rows: Floats, cluster: Ints, pages: Sequence[Pages] = ()
    ) -> Explanation:
        place = {column_key(column): index for index, column in enumerate(columns)}
        edges = [
            (place[column_key(cause)], place[column_key(effect)]) for cause, effect in self.question.edges
        ]
        return explain(Graph.assumed(columns, edges), rows, cluster, pages, self.workers, self.progress)


class Study:
    def __init__(self, dataset: Dataset, scan: Scan, question: Question) -> None:
        """Raises InputError if a table, or a column that the user named, cannot be used."""
        self.dataset, self.scan, self.notes = dataset, scan, list[str]()
        self._count_losses()
        self._used = [0]
        self.sample = scan.sample
        if not scan.rows and scan.skipped["no_target"]:
            raise InputError(f"{dataset.where}: {self._column_error(0)}")
        self.unusable = self._too_few(scan.rows) or self._column_error(0) or self._choose_columns(question)
        if self.unusable and (dataset.shapes is None or question != Question()):
            raise InputError(f"{dataset.where}: {self.unusable}")
        self._lookups: dict[int, Floats] = {}
        if dataset.shapes is not None and kernels.DEVICE in self.columns and not self.unusable:
            column, values = dataset.columns.index(kernels.DEVICE), self.sample.values
            offsets = kernels.device_offsets(self.columns, values[:, self._used], int(scan.most[column]) + 1)
            values[:, column] = self.sample.shown[:, column] = offsets[values[:, column].astype(np.int64)]
            self._lookups[self._used.index(column)] = offsets

    @property
    def columns(self) -> list[str]:
        return [self.dataset.columns[index] for index in self._used]

    def rows(self, columns: Sequence[str]) -> tuple[Floats, Ints]:
        """The sample's values, and each row's cluster: its GPU, and in a trace its time shard there."""
        keys, sample = [*map(column_key, self.dataset.columns)], self.sample
        cluster = sample.ids
        if self.dataset.shapes is not None:
            cluster = cluster * TIME_SHARDS + sample.time.astype(np.int64)
        return sample.values[:, [keys.index(column_key(column)) for column in columns]], cluster

    def part(self, model: Modeller) -> Part:
        dataset, scan = self.dataset, self.scan
        if self.unusable:
            found = Explanation(notes=[f"There is no causal graph: {self.unusable}."])
        else:
            pages = [Pages(paths, self._used, self._lookups) for paths in scan.pages]
            found = model(self.columns, *self.rows(self.columns), pages if all(scan.pages) else ())
        (gpus, slow), (shapes, outlier_shapes) = spread.by_gpu(dataset, scan), spread.by_shape(dataset, scan)
        shards, outlier_shards = spread.over_time(dataset, scan)
        found.notes += self.notes
        return Part(
            **msgspec.structs.asdict(found),
            name=dataset.name,
            kind="table" if dataset.shapes is None else "kernels",
            rows=scan.rows,
            id=dataset.id,
            outliers=slow + outlier_shapes + outlier_shards,
            gpus=gpus,
            shapes=shapes,
            shards=shards,
        )

    def lines(self, part: Part) -> Lines:
        """Rows at even quantiles of the target, and the worst rows."""
        sample, columns = self.sample, self.dataset.columns
        if self.unusable:
            return Lines()
        order = np.argsort(names.worse(columns[0]) * sample.values[:, 0], kind="stable")
        even = np.linspace(0, len(order) - 1, min(_LINES, len(order))).astype(int)
        ranks = np.union1d(even, np.arange(len(order))[-_ALWAYS_DRAWN:])
        drawn = sample[order[ranks]]
        axes = [*(each.name for each in reversed(part.influences[:10])), columns[0], *part.effects[:2]]
        ids = [str(name) for name in self.scan.tallies["id"].places]
        labels = [ids[code] if len(ids) <= MAX_IDS else "" for code in drawn.ids]
        if shapes := self.dataset.shapes:
            kernel_names = short_names([shapes[code].name for code in drawn.shape.tolist()])
            labels = [f"{name}, {gpu}" for name, gpu in zip(kernel_names, labels, strict=True)]
        else:
            labels = [label or f"row {row + 1:,}" for label, row in zip(labels, drawn.position, strict=True)]
        values = drawn.shown[:, [columns.index(axis) for axis in axes]].tolist()
        worst = int((ranks >= (1 - _WORST_SHARE) * len(order)).sum())
        logs = [kernels.TARGET, kernels.DEVICE] if shapes and columns[0] == kernels.TARGET else []
        return Lines(axes, [[float(f"{value:.12g}") for value in row] for row in values], labels, worst, logs)

    def _count_losses(self) -> None:
        dataset, skipped = self.dataset, self.scan.skipped
        for reason in filter(skipped.get, _LEFT_OUT):
            rows = counted(skipped[reason], "row")
            dataset.losses.warn(
                Path(dataset.where), f"skipped {rows} {_LEFT_OUT[reason].format(dataset.columns[0])}"
            )
            dataset.losses.skipped[reason] += skipped[reason]
        excluded = [
            f"{skipped[reason]:,} {words}"
            for reason, words in (
                ("communication", "that communicate, as they mostly wait for other ranks"),
                ("lone_shape", "whose shape ran only once"),
            )
            if skipped[reason]
        ]
        if excluded:
            self.notes.append(f"Kernels set aside: {'; '.join(excluded)}.")
        if len(self.scan.tallies["id"].places) > MAX_IDS:
            self.notes.append(
                f"{dataset.id} has over {MAX_IDS:,} values, the limit, so they are not compared."
            )

    def _choose_columns(self, question: Question) -> str | None:
        columns, scan = self.dataset.columns, self.scan
        asked, sparse = {column_key(name) for name in question.named()}, []
        for index, column in enumerate(columns[1:], 1):
            error = self._column_error(index)
            named = column_key(column) in asked
            if named and error:
                return error
            if named or (not error and scan.missing[index] <= _MOST_MISSING * scan.rows):
                self._used.append(index)
            elif not error:
                sparse.append(column)
        if sparse:
            self.notes.append(f"Too often missing to be used, unless named in --drivers: {listed(sparse)}.")
        if text_columns := listed(self.dataset.text_columns):
            self.notes.append(f"Not numeric, and so no drivers: {text_columns}.")
        if len(self._used) == 1 and self.dataset.shapes is None:
            cause = f"; not numeric: {text_columns}" * bool(text_columns)
            cause += f"; often missing: {listed(sparse)}" * bool(sparse)
            return f"no other numeric column varies, so nothing can explain {columns[0]!r}{cause}"
        if len(self._used) == 1:
            return "the trace has no copies, launches, overlap or telemetry that vary"
        gaps = listed([f"{columns[at]} ({scan.missing[at]:,})" for at in self._used if scan.missing[at]])
        if gaps:
            self.notes.append(f"The graph leaves out the rows that have no number in {gaps}.")
        self.sample = self.sample[np.flatnonzero(~np.isnan(self.sample.values[:, self._used]).any(axis=1))]
        target = self.sample.values[:, 0]
        if few := self._too_few(len(target)):
            return few + f"; numbers are missing in {gaps}" * bool(gaps)
        if np.ptp(target):
            return None
        return f"the column {columns[0]!r} is constant in the rows that can be used"

    def _too_few(self, rows: int) -> str | None:
        least = max(LEAST_ROWS, _ROWS_PER_DRIVER * len(self._used))
        if rows >= least:
            return None
        if self.dataset.shapes is None:
            return f"too few rows: {rows} can be used to explain {self.dataset.columns[0]!r}, and it takes {least}"
        return f"too few rows: {rows} compute kernels repeat a shape, and it takes {least}"

    def _column_error(self, index: int) -> str | None:
        column, least, most = self.dataset.columns[index], self.scan.least[index], self.scan.most[index]
        if least > most:
            return f"the column {column!r} holds no numbers"
        if least < most:
            return None
        if self.dataset.shapes is not None:
            return f"the column {column!r} is constant within each shape"
        return f"the column {column!r} is constant: it is {least:.12g} in every row"


def together(studies: Sequence[Study], model: Modeller) -> Explanation:
    """One graph for all, from the columns that they share and an equal number of rows of each at most."""
    usable = [study for study in studies if not study.unusable]
    shared = [
        column
        for column in (usable[0].columns if usable else ())
        if all(column_key(column) in map(column_key, study.columns) for study in usable)
    ]
    if len(shared) < 2:
        return Explanation(notes=["There is no causal graph for all together: they share no driver."])
    rows, clusters, rng = [], [], np.random.default_rng(0)
    for index, study in enumerate(usable):
        values, cluster = study.rows(shared)
        drawn = np.sort(rng.permutation(len(values))[: max(SAMPLE_ROWS // len(usable), LEAST_ROWS)])
        rows.append(values[drawn])
        clusters.append(cluster[drawn] * len(usable) + index)
    if not np.ptp(np.concatenate(rows)[:, 0]):
        return Explanation(notes=[f"There is no causal graph for all together: {shared[0]} hardly varies."])
    return model(shared, np.concatenate(rows), np.concatenate(clusters))
