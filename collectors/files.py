"""Files and folders as the captures of one job."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from jitterscope.collectors.reading import telemetry
from jitterscope.collectors.reading.gather import Outcome, Progress, gather
from jitterscope.collectors.reading.host_activity import Gaps, gaps_of
from jitterscope.collectors.reading.process import Vocabulary
from jitterscope.collectors.reading.products import Products
from jitterscope.collectors.reading.spool import RUN_ROWS, in_order
from jitterscope.collectors.reading.spooled_work import SpooledWork
from jitterscope.collectors.reading.timeline import Category, Rows, distinct
from jitterscope.events.capture import Capture
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import COMM_PATTERNS, Kind
from jitterscope.events.records import Members
from jitterscope.events.source import MAX_LABEL_CHARS, Source, SourceKey
from jitterscope.events.table import OPTIONAL_COLUMNS, Events, Mask
from jitterscope.events.text import listed

_HOW_TO_RECORD = (
    "record them with torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]), "
    "nsys profile --trace=cuda,nvtx or rocprofv3 --kernel-trace"
)
_SHARED_COLUMNS = (
    "start_ns",
    "duration_ns",
    "name",
    "stream",
    "grid",
    "block",
    "step",
    "launch_ns",
    "operator",
)


@dataclass(frozen=True)
class Recording:
    job: str
    run: str
    captures: list[Capture]
    skipped: dict[str, int]
    """How many records or files were dropped, by the reasons of `reading.skips`."""
    warnings: list[str]
    """A line each, for stderr."""
    setup: dict[str, str]
    """The GPU model, the world size, the ranks and the libraries' versions, where known."""
    gaps: dict[str, Gaps] = field(default_factory=dict)
    """By capture id, where the host was recorded."""
    products: dict[str, Products] = field(default_factory=dict)
    """By operator."""
    paths: list[str] = field(default_factory=list)
    """As they were given."""


@dataclass
class _Part:
    """One GPU of one process."""

    target: telemetry.Target
    work: Rows | SpooledWork
    samples: list[Events] = field(default_factory=list)

    @property
    def content(self) -> str:
        return f"{self.target.process.content}/gpu{self.target.index}"

    def capture_id(self, job: str) -> str:
        return _hash(self.content, job)[:32]


def load(
    paths: Sequence[Path],
    job: str | None = None,
    *,
    comm_patterns: Sequence[str] = COMM_PATTERNS,
    progress: Progress | None = None,
    spooling: bool = False,
) -> Recording:
    """Raises InputError if there is no GPU work to be had. `progress` is told the bytes done, and in all.

    With `spooling`, the work of large tables waits in a temporary file, and is read as its batches are made.
    """
    outcome = gather(paths, comm_patterns, detail=False, progress=progress, spooling=spooling)
    if not any(process.outline.more_than_copies for process in outcome.processes):
        raise InputError(_why_empty(paths, outcome))
    parts = []
    for process in outcome.processes:
        parts += [_Part(target, work) for target, work in telemetry.targets_of(process)]
        parts += [
            _Part(telemetry.Target(process, index, work.outline.first_start_ns, work.outline.end_ns), work)
            for index, work in process.spooled.items()
        ]
        process.work = Rows()
    _join_telemetry(outcome, parts)
    job = job_name(paths, job)
    run = _hash(*sorted(part.content for part in parts))[:12]
    sources = _sources(parts, job, run)
    gaps = {part.capture_id(job): _gaps(part) for part in parts if len(part.target.process.activity)}
    captures = [_capture(part, source) for part, source in zip(parts, sources, strict=True)]
    captures.sort(key=lambda capture: (capture.source.key, capture.start_ns, capture.id))
    losses = outcome.losses
    setup, products = _setup(parts, sources), _products(outcome)
    skipped, given = dict(losses.skipped), [*map(str, paths)]
    return Recording(job, run, captures, skipped, losses.warnings, setup, gaps, products, given)


def _gaps(part: _Part) -> Gaps:
    process, work = part.target.process, part.work
    pieces: Iterable[Rows]
    if isinstance(work, SpooledWork):
        pieces = (rows for rows, _ in work.pieces(RUN_ROWS))
    else:
        columns = ("start_ns", "duration_ns", "launch_ns", "thread")
        pieces = [in_order(Rows(**{column: getattr(work, column) for column in columns}))]
    return gaps_of(pieces, process.activity, process.vocabulary.texts)


def _products(outcome: Outcome) -> dict[str, Products]:
    sums: dict[str, Products] = {}
    for process in outcome.processes:
        for name, own in process.products.items():
            flops, kernel_ns = sums.get(name, (0, 0))
            sums[name] = Products(flops + own.flops, kernel_ns + own.kernel_ns)
    return sums


def _join_telemetry(outcome: Outcome, parts: Sequence[_Part]) -> None:
    by_target = {part.target: part for part in parts}
    for process in outcome.processes:
        unjoined = 0
        for target, rows in (
            telemetry.place(process, list(by_target), outcome.losses) if len(process.gauges) else ()
        ):
            if target is None:
                unjoined += len(np.unique(rows.start_ns))
            elif len(rows):
                names, value = process.vocabulary.texts, np.rint(rows.value)
                samples = Events.of(
                    names, start_ns=rows.start_ns, name=rows.name, kind=Kind.SAMPLE, value=value
                )
                by_target[target].samples.append(samples.compact())
        outcome.losses.skip_records(process.path, "unjoined_telemetry", unjoined)


def _sources(parts: Sequence[_Part], job: str, run: str) -> list[Source]:
    """Each part's source. The captures of one worker get the very same one."""
    first: dict[SourceKey, Source] = {}
    keys = []
    serving = {part.target.rank for part in parts if part.target.process.about.server}
    for part in parts:
        about, target = part.target.process.about, part.target
        source = Source(
            job,
            run,
            target.rank,
            host=_label(about.host),
            gpu=_label(target.gpu.uuid or (str(target.index) if target.index >= 0 else "")),
            group=_label(about.group),
            model=_label(target.gpu.model),
            world=about.world,
            replica=_label(about.replica),
            kind="server" if target.rank in serving else "",
        )
        first.setdefault(source.key, source)
        keys.append(source.key)
    return [msgspec.structs.replace(first[key], roster=len(first)) for key in keys]


def _capture(part: _Part, source: Source) -> Capture:
    if isinstance(part.work, SpooledWork):
        return Capture(source, part.capture_id(source.job), _Spooled(part, part.work))
    work, part.work = part.work[:], Rows()
    (events, unnumbered), known = _events(part, work), part.target.process.about.members
    members: Members = {}
    if known and events.communicator is not None:
        used = distinct(events.communicator[events.communicator >= 0], len(events.names))
        members = {name: known[name] for code in used if (name := events.names[code]) in known}
    return Capture.of(source, part.capture_id(source.job), events, members, unnumbered)


def _events(part: _Part, work: Rows) -> tuple[Events, Mask]:
    """And which rows get no record number.

    A daemon may hold this capture from release 0.1.0, which carried no ranges over gaps. To number those
    would move every later row, and some would count twice.
    """
    vocabulary, host = part.target.process.vocabulary, part.target.process.host
    after_all_work = _over_gaps(host, vocabulary.kinds(host)) & (host.start_ns >= work.start_ns.max())
    rows = in_order(Rows.join([work, host[~after_all_work]]))
    events = _as_events(rows, vocabulary)
    whole = Events.join([events, *part.samples])
    return whole, np.pad(_over_gaps(rows, events.kind), (0, len(whole) - len(events)))


def _as_events(rows: Rows, vocabulary: Vocabulary) -> Events:
    columns = {column: getattr(rows, column) for column in _SHARED_COLUMNS}
    columns |= {column: getattr(rows, column) for column in OPTIONAL_COLUMNS if column in rows.given}
    return Events.of(vocabulary.texts, kind=vocabulary.kinds(rows), value=rows.bytes, **columns).compact()


class _Spooled:
    """A capture's pieces: spooled work, with the host's rows and the samples, which are held."""

    def __init__(self, part: _Part, work: SpooledWork) -> None:
        self._work, self._vocabulary = work, part.target.process.vocabulary
        held = Events.join([_as_events(part.target.process.host, self._vocabulary), *part.samples])
        self._held = held[np.argsort(held.start_ns, kind="stable")]
        self.start_ns = int(held.start_ns.min(initial=work.outline.first_start_ns))
        self.labelled = work.outline.labelled

    def __len__(self) -> int:
        return self._work.outline.rows + len(self._held)

    def read(self, size: int) -> Iterator[tuple[Events, int]]:
        begin = 0
        for rows, until_ns in self._work.pieces(size):
            end = int(np.searchsorted(self._held.start_ns, until_ns))
            held = [self._held[begin:end].compact()] if end > begin else []
            yield Events.join([_as_events(rows, self._vocabulary), *held]), until_ns
            begin = end


def _over_gaps(rows: Rows, kinds: np.ndarray) -> Mask:
    found: Mask = (rows.category == Category.RANGE.value) & (kinds == Kind.RANGE.value)
    return found


def _setup(parts: Sequence[_Part], sources: Sequence[Source]) -> dict[str, str]:
    found = {
        "gpu_model": {source.model for source in sources},
        "world_size": {str(source.world) for source in sources if source.world},
        "ranks": {str(len({source.rank for source in sources}))},
    }
    for part in parts:
        for library, version in part.target.process.about.versions.items():
            found.setdefault(library, set()).add(_label(version))
    return {key: text for key, values in found.items() if (text := ", ".join(sorted(values - {""})))}


def _why_empty(paths: Sequence[Path], outcome: Outcome) -> str:
    where = listed([str(path) for path in paths], 3)
    if outcome.refusals:
        return f"no kernels were found in {where}: {outcome.refusal()}"
    if outcome.losses.skipped:
        return f"no usable kernels are left in {where}: {'; '.join(outcome.losses.warnings[:3])}"
    return f"{where}: no GPU kernels were recorded; {_HOW_TO_RECORD}"


def job_name(paths: Sequence[Path], given: str | None = None) -> str:
    """If none is given, that of the folder that holds the paths."""
    folders = [os.path.normpath((path if path.is_dir() else path.parent).absolute()) for path in paths]
    return _label(given or Path(os.path.commonpath(folders)).name or "job")


def _label(text: str) -> str:
    return text[:MAX_LABEL_CHARS].encode(errors="replace").decode()


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
