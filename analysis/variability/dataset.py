"""A trace or a table as pieces that any worker can turn into rows.

Only the input determines where pieces and pages begin. A shard is a sequence of pieces, and the pages'
results are added in order, so that no figure depends on the number of shards or workers.
"""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from jitterscope.analysis.variability.tally import Tally
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.skips import Losses
from jitterscope.events.errors import InputError
from jitterscope.events.table import Floats, Ints
from jitterscope.events.text import listed

MAX_DRIVERS = 32
TIME_SHARDS = 32


@dataclass(frozen=True)
class Question:
    target: str | None = None
    drivers: Sequence[str] = ()
    edges: Sequence[tuple[str, str]] = ()
    id: str | None = None

    def named(self) -> list[str]:
        """The columns that must be there, other than the target and the id."""
        return [*self.drivers, *(end for edge in self.edges for end in edge)]


@dataclass
class Page:
    values: Floats
    """A row each: the target, then the drivers, with NaN for what is missing."""
    shown: Floats
    """The same in the user's units, for columns that are transformed before fitting."""
    ids: Ints
    id_names: list[str]
    time: Floats
    """For kernels, the time shard. For a table, its time column, or NaN."""
    shape: Ints
    tallies: dict[str, Tally] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)


class Piece(Protocol):
    def pages(self) -> Iterator[Page]: ...


@dataclass(frozen=True)
class ShapeKey:
    name: str
    grid: int
    block: int
    group: str
    comm: bool


@dataclass
class Dataset:
    name: str
    where: str
    """Its path, for messages."""
    columns: list[str]
    """The target, then the drivers."""
    id: str | None
    rows: int
    """An upper bound on the number of rows."""
    pieces: list[Piece]
    losses: Losses = field(default_factory=Losses)
    time: str | None = None
    shapes: list[ShapeKey] | None = None
    """None for a table."""
    span_ns: int = 0
    text_columns: list[str] = field(default_factory=list)
    """Columns that would be drivers, if they held numbers."""


def find_column(name: str, columns: Sequence[str], where: str) -> str:
    """The column that a user means, whatever its case and punctuation."""
    by_key = {column_key(column): column for column in reversed(columns)}
    if name in columns or column_key(name) in by_key:
        return name if name in columns else by_key[column_key(name)]
    near = difflib.get_close_matches(column_key(name), by_key, 1, 0.7)
    hint = f"did you mean {by_key[near[0]]!r}? It" if near else "it"
    raise InputError(
        f"{where}: there is no column {name!r}; {hint} has {listed([c for c in columns if c], 24)}"
    )


def choose_drivers(
    question: Question, target: str, every: list[str], usual: list[str], where: str
) -> list[str]:
    asked = [find_column(name, every, where) for name in question.named()]
    if target in asked[: len(question.drivers)]:
        raise InputError(f"{target!r} is the target, and so cannot be one of --drivers")
    drivers = [name for name in dict.fromkeys(asked if question.drivers else usual + asked) if name != target]
    if len(drivers) > MAX_DRIVERS:
        raise InputError(
            f"{where}: {len(drivers)} drivers are over the limit of {MAX_DRIVERS}; choose some with --drivers"
        )
    return sorted(drivers, key=column_key)  # the columns' order must change no figure
