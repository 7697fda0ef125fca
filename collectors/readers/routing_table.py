"""A routing table beside tables of kernels: they are read as one recording, and joined by step."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from jitterscope.collectors.readers import converted_parquet, kernels_table
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.formats import Reader, reader_of
from jitterscope.collectors.reading.gather import Outcome
from jitterscope.collectors.reading.ranks import rank_in_name
from jitterscope.collectors.reading.skips import Losses
from jitterscope.collectors.reading.table import in_order
from jitterscope.collectors.reading.timeline import Category, Rows, Timeline
from jitterscope.collectors.routing import runs, table
from jitterscope.collectors.routing.loads import gauges
from jitterscope.events.errors import InputError
from jitterscope.events.table import Ints


def recognises(file: TraceFile) -> bool:
    return table.is_whole(file)


def belongs(file: TraceFile, other: Path) -> bool:
    with suppress(Exception):  # it will be reported when it is read by itself
        part = TraceFile(other)
        return recognises(part) or _kernel_reader(part) is not None
    return False


def read(file: TraceFile) -> Iterator[Timeline]:
    tables: list[TraceFile] = []
    timelines: list[Timeline] = []
    seen: dict[tuple[str, int | None], Path] = {}
    for part in (file, *file.companions):
        outcome, part.spool = Outcome(), file.spool
        with outcome.guarding(part.path):
            if (first := seen.setdefault((part.digest(), rank_in_name(part.path)), part.path)) != part.path:
                part.warn(f"left out, as it is a copy of {first}")
                continue
            if (reader := _kernel_reader(part)) is None:
                tables.append(part)
                continue
            own = list(reader.read(part))
            if len(own) == 1 and own[0].rank is None:
                own[0].rank = rank_in_name(part.path)
            timelines += own
        _pass_on(outcome, file, "skipped")
    if not timelines:
        raise InputError(
            "it is a routing table, which `jitterscope experts` reads; here it needs a table of kernels "
            "beside it, such as `jitterscope convert` makes of any trace"
        )
    outcome = Outcome()
    with outcome.guarding(file.path):  # bad routing must not cost the kernels
        _join(file, tables, timelines)
    _pass_on(outcome, file, "the routing is left out")
    yield from timelines


def _kernel_reader(file: TraceFile) -> Reader | None:
    reader = reader_of(file)
    return reader if reader in (kernels_table, converted_parquet) else None


def _pass_on(outcome: Outcome, file: TraceFile, what: str) -> None:
    for refusal in outcome.refusals:
        file.skip("malformed")
        file.warn(f"{what}: {refusal.replace(f'{file.path}: ', '')}")


def _join(file: TraceFile, tables: list[TraceFile], timelines: list[Timeline]) -> None:
    parts = [(part.path, counts) for part in tables for counts in table.read(part)]
    if len({(counts.model, counts.data) for _, counts in parts}) > 1:
        raise InputError("it has several models or kinds of data; give the one that the kernels ran on")
    routing = runs.join(parts, "", Losses(), None, None)
    if len({timeline.group for timeline in timelines}) > 1:
        raise InputError("the ranks are in several groups, and nothing says which layers each one holds")
    if len(timelines) > 1 and any(timeline.rank is None for timeline in timelines):
        raise InputError("some kernels have no rank, so it is unknown which experts they ran")
    ranks = max(max(timeline.world, (timeline.rank or 0) + 1) for timeline in timelines)
    ranks = max(ranks, int(routing.senders.max(initial=0)) + 1)
    experts = routing.tokens.shape[-1]
    if experts % ranks:
        raise InputError(f"{experts} experts do not divide among the {ranks} ranks")
    readings, joined = gauges(routing.tokens, ranks), np.zeros(len(routing.steps), bool)
    for timeline in timelines:
        steps, start_ns = _step_starts(timeline)
        _, ours, theirs = np.intersect1d(routing.steps, steps, assume_unique=True, return_indices=True)
        joined[ours] = True
        timeline.rows += [
            Rows(
                start_ns=start_ns[theirs] + 1,
                name=timeline.names.code(gauge),
                value=values[ours, timeline.rank or 0],
                category=Category.GAUGE,
            )
            for gauge, values in readings.items()
        ]
    if not joined.any():
        raise InputError("none of its steps is in the kernels' step column")
    file.skip("unjoined_telemetry", int((~joined).sum()))


def _step_starts(timeline: Timeline) -> tuple[Ints, Ints]:
    marked = (rows[(rows.category <= Category.GRAPH) & (rows.step >= 0)] for rows in timeline.pieces())
    firsts = _first_of_each_step(Rows.join([*map(_first_of_each_step, marked)]))
    return firsts.step, firsts.start_ns


def _first_of_each_step(work: Rows) -> Rows:
    rows = in_order(work.only("start_ns", "step"))
    return rows[np.unique(rows.step, return_index=True)[1]]
