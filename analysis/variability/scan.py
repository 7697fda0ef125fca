"""One pass over every row, shard by shard. It leaves tallies, a sample in memory, and pages on disk to fit to."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from jitterscope.analysis.variability.dataset import Dataset, Page, Piece
from jitterscope.analysis.variability.tally import Tally
from jitterscope.analysis.variability.workers import Workers
from jitterscope.events.table import Floats, Ints

SAMPLE_ROWS = 40_000
FOLDS = 4
MAX_IDS = 50_000
_SPILL_ROWS = 2**17


@dataclass
class Sample:
    """A uniform random sample of the rows, in their order; all of them, for a small dataset."""

    values: Floats
    shown: Floats
    ids: Ints
    time: Floats
    shape: Ints
    position: Ints

    def __getitem__(self, rows: Ints) -> "Sample":
        return Sample(*(column[rows] for column in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence["Sample"]) -> "Sample":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass
class Scan:
    """Of all the rows, or of one page."""

    sample: Sample
    missing: Ints
    """By column, as are `least` and `most`."""
    least: Floats
    most: Floats
    rows: int = 0
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    skipped: Counter[str] = field(default_factory=Counter)
    pages: list[list[Path]] = field(default_factory=list)
    """For each fold, files of rows that are not in the sample. Empty for a small dataset."""


Digest = tuple[Scan, Floats]
"""What a worker returns for one page: its scan, and its rows to fit to."""


def scan(
    dataset: Dataset,
    workers: Workers,
    shards: int | None,
    fit_rows: int,
    scratch: Path,
    progress: Callable[[int, int], None],
) -> Scan:
    pieces, width, rows = list(enumerate(dataset.pieces)), len(dataset.columns), max(dataset.rows, 1)
    # Use pages on disk only if each fold gets more rows from them than it would from the sample.
    paged = min(rows - SAMPLE_ROWS, fit_rows) > (FOLDS - 1) * SAMPLE_ROWS
    shares = (
        (SAMPLE_ROWS / rows, (SAMPLE_ROWS + fit_rows) / rows) if paged else (FOLDS * SAMPLE_ROWS / rows, 0)
    )
    count = min(shards or len(pieces), len(pieces))
    runs = [
        pieces[len(pieces) * index // count : len(pieces) * (index + 1) // count] for index in range(count)
    ]
    empty, none = np.zeros((0, width)), np.zeros(0, np.int64)
    samples = [Sample(empty, empty, none, np.zeros(0), none, none)]
    whole = Scan(samples[0], np.zeros(width, np.int64), np.full(width, np.inf), np.full(width, -np.inf))
    spill = _Spill(Path(tempfile.mkdtemp(dir=scratch)))
    for done, digests in enumerate(workers.run([partial(_digest_shard, run, shares) for run in runs]), 1):
        for page, training in digests:
            samples.append(_add_page(whole, page))
            spill.add(training)
        progress(done, count)
    whole.sample, whole.pages = Sample.join(samples), spill.finish() if paged else []
    return whole


def _add_page(whole: Scan, page: Scan) -> Sample:
    sample, ids = page.sample, page.tallies.pop("id")
    too_many_ids = len(whole.tallies["id"].places) > MAX_IDS
    sample.ids = np.zeros_like(sample.ids) if too_many_ids else whole.tallies["id"].add(ids)[sample.ids]
    sample.position = sample.position + whole.rows
    for name, tally in page.tallies.items():
        whole.tallies[name].add(tally)
    whole.rows += page.rows
    whole.missing += page.missing
    whole.least, whole.most = np.fmin(whole.least, page.least), np.fmax(whole.most, page.most)
    whole.skipped += page.skipped
    return sample


def _digest_shard(pieces: list[tuple[int, Piece]], shares: tuple[float, float]) -> list[Digest]:
    return [
        _digest(page, np.random.default_rng([number, index]).random(len(page.values)), shares)
        for number, piece in pieces
        for index, page in enumerate(piece.pages())
    ]


def _digest(page: Page, draw: Floats, shares: tuple[float, float]) -> Digest:
    targeted = ~np.isnan(page.values[:, 0])
    drawn = np.flatnonzero((draw < shares[0]) & targeted)
    ids = page.ids[targeted]
    places = np.cumsum(np.bincount(ids, minlength=1) > 0) - 1
    values = page.values[drawn]
    shown = values if page.shown is page.values else page.shown[drawn]
    scanned = Scan(
        rows=len(ids),
        sample=Sample(values, shown, places[page.ids[drawn]], page.time[drawn], page.shape[drawn], drawn),
        tallies={"id": Tally.of(ids, page.values[targeted, 0], page.id_names), **page.tallies},
        missing=np.isnan(page.values).sum(axis=0),
        least=np.fmin.reduce(page.values, axis=0, initial=np.inf),
        most=np.fmax.reduce(page.values, axis=0, initial=-np.inf),
        skipped=page.skipped,
    )
    return scanned, page.values[(draw >= shares[0]) & (draw < shares[1]) & targeted]


class _Spill:
    """Assigns rows to the folds at random, and writes them in files of a page each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: list[Floats] = []
        self._pages: list[list[Path]] = [[] for _ in range(FOLDS)]

    def add(self, rows: Floats) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= FOLDS * _SPILL_ROWS:
            self.finish()

    def finish(self) -> list[list[Path]]:
        if sum(map(len, self._waiting)):
            rows, self._waiting = np.concatenate(self._waiting), []
            # Round-robin would give a fold every fourth row, which may be only one GPU of four.
            fold = np.random.default_rng(len(self._pages[0])).integers(FOLDS, size=len(rows))
            for index, pages in enumerate(self._pages):
                pages.append(self._folder / f"{index}-{len(pages)}.npy")
                np.save(pages[-1], rows[fold == index])
        return self._pages
