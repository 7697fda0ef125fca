"""`jitterscope.variability`"""

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jitterscope.analysis.variability import boosting, inputs
from jitterscope.analysis.variability.dataset import Question
from jitterscope.analysis.variability.graph import parse_edges
from jitterscope.analysis.variability.page import page
from jitterscope.analysis.variability.result import Explanation, Lines, Result
from jitterscope.analysis.variability.scan import scan
from jitterscope.analysis.variability.study import Modeller, Study, together
from jitterscope.analysis.variability.workers import Local, connected
from jitterscope.collectors.reading.scratch import scratch_folder
from jitterscope.collectors.reading.skips import Losses
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import COMM_PATTERNS

if TYPE_CHECKING:
    import pandas as pd

FIT_ROWS = 2_000_000


class Variability(Result, kw_only=True, dict=True):
    """A result that can also draw its page."""

    def with_lines(self, lines: list[Lines]) -> "Variability":
        self.__dict__["_lines"] = lines  # not a field, so that it stays out of the JSON
        return self

    def to_html(self) -> str:
        """One page that needs no network."""
        return page(self, self.__dict__.get("_lines") or [Lines()] * len(self.traces))


def variability(
    *sources: "str | os.PathLike[str] | pd.DataFrame",
    target: str | None = None,
    drivers: str | Sequence[str] = (),
    edges: str | Sequence[str] = (),
    id: str | None = None,
    workers: int | None = None,
    shards: int | None = None,
    scheduler: str | None = None,
    fit_rows: int = FIT_ROWS,
    comm_patterns: Sequence[str] = COMM_PATTERNS,
    progress: Callable[[str, int, int], None] | None = None,
) -> Variability:
    """Says why the same work takes different times, for traces, tables of runs or DataFrames.

    The arguments are the options of `jitterscope variability`. `progress` is told what is being done, how
    much of it is done, and how much there is. Raises InputError for input that cannot be used.
    """
    for option, value in {"workers": workers, "shards": shards, "fit_rows": fit_rows}.items():
        if value is not None and value < 1:
            raise InputError(f"{option} is {value}, and must be 1 or more")
    named = drivers.split(",") if isinstance(drivers, str) else drivers
    declared = parse_edges([edges] if isinstance(edges, str) else edges)
    question = Question(target, tuple(filter(None, map(str.strip, named))), tuple(declared), id)
    local, report = Local(workers), progress or (lambda doing, done, total: None)
    try:
        with scratch_folder() as scratch:
            studies = []
            paths = [_path(source, scratch / f"table-{index}") for index, source in enumerate(sources, 1)]
            with connected(scheduler, local) as scanners:
                for dataset in inputs.datasets(
                    paths, question, comm_patterns, scratch, partial(report, "Reading")
                ):
                    scanned = scan(dataset, scanners, shards, fit_rows, scratch, partial(report, "Scanning"))
                    dataset.pieces.clear()
                    studies.append(Study(dataset, scanned, question))
            # A forked process cannot use its parent's GPU.
            fitters = Local(1) if boosting.device() == "cuda" else local
            return _conclude(studies, Modeller(question, fitters, partial(report, "Fitting")))
    except OSError as error:
        raise InputError(
            f"cannot work in {error.filename or tempfile.gettempdir()}: {error.strerror or error}; "
            "TMPDIR must be a folder with room for the rows that are fitted to"
        ) from None


def _path(source: "str | os.PathLike[str] | pd.DataFrame", copy_path: Path) -> Path:
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if not hasattr(source, "to_parquet"):
        raise TypeError(f"a source must be a path or a DataFrame, not {type(source).__name__}")
    mixed = {column: "string" for column, kind in source.dtypes.items() if kind == "object"}
    source.astype(mixed).rename(columns=str).to_parquet(copy_path, index=False, row_group_size=2**17)
    return copy_path


def _conclude(studies: list[Study], model: Modeller) -> Variability:
    first, losses = studies[0].dataset, Losses()
    for study in studies:
        losses.add(study.dataset.losses)
        if study.dataset.columns[0].lower() != first.columns[0].lower():
            raise InputError(
                f"{first.where} has {first.columns[0]!r} to explain, and {study.dataset.where} has "
                f"{study.dataset.columns[0]!r}; give one --target that both have"
            )
    if boosting.device() is None:
        losses.warnings.append(
            "without XGBoost, drivers that act only together are missed: pip install 'jitterscope[xgboost]'"
        )
    parts = [study.part(model) for study in studies]
    whole = parts[0] if len(parts) == 1 else together(studies, model)
    return Variability(
        **{field: getattr(whole, field) for field in Explanation.__struct_fields__},
        target=first.columns[0],
        rows=sum(part.rows for part in parts),
        outliers=[outlier for part in parts for outlier in part.outliers],
        traces=parts,
        skipped=dict(losses.skipped),
        warnings=losses.warnings,
    ).with_lines([study.lines(part) for study, part in zip(studies, parts, strict=True)])
