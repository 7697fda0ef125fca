"""jitterscope's routing table, in CSV or Parquet."""

import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from jitterscope.collectors.reading.delimited import column_key
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.ranks import rank_in_name
from jitterscope.collectors.reading.sheet import Sheet, has_table, sheet_of
from jitterscope.collectors.reading.timeline import groups, small
from jitterscope.collectors.routing.counts import Counts, Layer
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, Ints

_NEEDED = ("step", "layer", "expert", "tokens")


def _fits(columns: Collection[str]) -> bool:
    return all(column in columns for column in _NEEDED)


def _nearly_fits(columns: Collection[str]) -> bool:
    return sum(column in columns for column in _NEEDED) >= 3


def is_whole(file: TraceFile) -> bool:
    return has_table(file, _fits)


def recognises(file: TraceFile) -> bool:
    return has_table(file, _nearly_fits)


def read(file: TraceFile) -> Iterator[Counts]:
    if not is_whole(file):
        (lacking,) = set(_NEEDED) - set(sheet_of(file, _nearly_fits).columns)
        raise InputError(f"a routing table needs step, layer, expert and tokens; it lacks {lacking}")
    sheet = sheet_of(file, _fits)
    step, expert, tokens = (sheet.integers(column, NO_TIME) for column in ("step", "expert", "tokens"))
    layer, layers = _layers(sheet)
    named = np.array([name != "" for name in layers])[layer]
    whole = sheet.whole_rows((step != NO_TIME) & (expert != NO_TIME) & (tokens != NO_TIME) & named)
    if not whole.any():
        raise InputError("the routing table has no row with a step, a layer, an expert and tokens")
    own_rank = None if "rank" in sheet.columns else rank_in_name(file.path)
    rank = small(sheet.integers("rank", -1 if own_rank is None else own_rank))
    (model, models), (data, kinds) = sheet.labels("model"), sheet.labels("data")
    _warn_of_lookalikes(file, models, kinds)
    with suppress(InputError):  # "1,234" is ambiguous only if decimals are expected
        if (sheet.floats("tokens")[whole] % 1 > 0).any():
            file.warn("some tokens are fractions, and were rounded; give counts, not shares or weights")
    rows = np.flatnonzero(whole)
    for run, own in groups((model * len(kinds) + data)[rows]):
        step_, layer_, expert_, tokens_, rank_ = (v[rows[own]] for v in (step, layer, expert, tokens, rank))
        yield Counts(
            step_, layer_, expert_, tokens_, rank_, layers, models[run // len(kinds)], kinds[run % len(kinds)]
        )


def _layers(sheet: Sheet) -> tuple[Ints, list[Layer]]:
    """A layer is a number, or else a name such as its module's."""
    codes, texts = sheet.labels("layer")
    numbers = np.full(len(texts), NO_TIME)
    numbers[codes] = sheet.integers("layer", NO_TIME)
    return codes, [text if n == NO_TIME else n for text, n in zip(texts, numbers.tolist(), strict=True)]


def _warn_of_lookalikes(file: TraceFile, *columns: list[str]) -> None:
    for labels in columns:
        seen: dict[str, str] = {}
        for label in filter(None, labels[:1000]):
            if (first := seen.setdefault(column_key(unicodedata.normalize("NFKC", label)), label)) != label:
                file.warn(f"{first[:40]!r} and {label[:40]!r} look alike, but are taken as separate runs")
