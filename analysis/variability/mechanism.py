"""How one quantity follows from its parents: a curve for each, and boosted trees for what the curves miss."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterscope.analysis.variability import boosting
from jitterscope.analysis.variability.additive import Additive
from jitterscope.events.table import Floats

_CURVE_ROWS, _LEAST_TO_BOOST = 40_000, 150
_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.2, 20_000


@dataclass(frozen=True)
class Pages:
    """Rows on disk."""

    paths: Sequence[Path]
    columns: Sequence[int]
    lookups: Mapping[int, Floats]
    """For the columns that hold codes, what each code stands for."""

    def __iter__(self) -> Iterator[Floats]:
        for path in self.paths:
            rows = np.load(path)[:, self.columns]
            for column, lookup in self.lookups.items():
                rows[:, column] = lookup[rows[:, column].astype(np.int64)]
            yield rows[~np.isnan(rows).any(axis=1)]

    def __len__(self) -> int:
        """Includes the rows with missing values, which iteration leaves out."""
        return sum(len(np.load(path, mmap_mode="r")) for path in self.paths)


@dataclass(frozen=True)
class Mechanism:
    parents: list[int]
    curves: Additive
    fitted_rows: int
    scale: float = 1.0
    trees: Any = None

    @classmethod
    def fit(cls, rows: Floats | Pages, node: int, parents: list[int]) -> "Mechanism":
        total = max(len(rows), 1)

        def drawn() -> Iterator[tuple[Floats, Floats]]:
            for index, page in enumerate(rows if isinstance(rows, Pages) else [rows]):
                yield page, np.random.default_rng(index).random(len(page))

        def split() -> Iterator[tuple[Floats, Floats]]:
            """Training rows and validation rows. In memory the last rows validate; on disk, random ones."""
            share = min(_VALIDATION_SHARE, _MOST_VALIDATION_ROWS / total)
            for page, draw in drawn():
                validation = (draw if isinstance(rows, Pages) else np.arange(total) / total) >= 1 - share
                yield page[~validation], page[validation]

        few, count = [], 0
        for page, draw in drawn():
            few.append(page[draw < _CURVE_ROWS / total])
            count += len(page)
        some = np.concatenate(few)
        plain = cls(parents, Additive.fit(some[:, parents], some[:, node]), count)
        scale = float(np.std(some[:, node] - plain.predict(some)))
        exact = scale <= 1e-4 * some[:, node].std()
        if not parents or count < _LEAST_TO_BOOST or exact or not boosting.device():
            return plain

        def batch(page: Floats) -> boosting.Batch:
            return plain._inputs(page), ((page[:, node] - plain.predict(page)) / scale).astype(np.float32)

        trees = boosting.boost(
            lambda: (batch(page) for page, _ in split() if len(page)),
            batch(np.concatenate([validation for _, validation in split()])),
            rows.paths[0].parent if isinstance(rows, Pages) else None,
        )
        return replace(plain, scale=scale, trees=trees)

    def predict(self, rows: Floats) -> Floats:
        y = self.curves.predict(rows[:, self.parents])
        if self.trees is not None and len(rows):
            y += self.scale * self.trees.inplace_predict(self._inputs(rows)).astype(float)
        return y

    def _inputs(self, rows: Floats) -> NDArray[np.float32]:
        """Centred and scaled, so that 32 bits tell large values apart."""
        knots = self.curves.knots
        middle, width = np.array([(own[len(own) // 2], np.ptp(own) or 1) for own in knots]).T
        return np.asarray(((rows[:, self.parents] - middle) / width).clip(-1e9, 1e9), np.float32)
