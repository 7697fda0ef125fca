"""Files and folders as the captures of one job."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from jitterscope.collectors.reading.captures import capture_of
from jitterscope.collectors.reading.gather import Outcome, Progress, gather
from jitterscope.collectors.reading.host_activity import Gaps, gaps_of
from jitterscope.collectors.reading.products import Products
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.telemetry import Target, place, targets_of
from jitterscope.events.capture import Capture
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import COMM_PATTERNS, Kind
from jitterscope.events.source import MAX_LABEL_CHARS, Source, SourceKey
from jitterscope.events.table import Events
from jitterscope.events.text import listed

_HOW_TO_RECORD = (
    "record them with torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]), "
    "nsys profile --trace=cuda,nvtx or rocprofv3 --kernel-trace"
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


def load(
    paths: Sequence[Path],
    job: str | None = None,
    *,
    comm_patterns: Sequence[str] = COMM_PATTERNS,
    progress: Progress | None = None,
    spooling: bool = False,
) -> Recording:
    """Raises InputError if there is no GPU work to be had. `progress` is told the bytes done, and in all.

    With `spooling`, the rows of large files wait in a temporary file, and are read as their batches are made.
    """
    outcome = gather(paths, comm_patterns, detail=False, progress=progress, spooling=spooling)
    if all(process.work.outline.only_copies for process in outcome.processes):
        raise InputError(_why_empty(paths, outcome))
    targets = []
    for process in outcome.processes:
        targets += targets_of(process)
        process.work = Table()
    _join_telemetry(outcome, targets)
    job = job_name(paths, job)
    run = _hash(*sorted(target.content for target in targets))[:12]
    sources = _sources(targets, job, run)
    gaps, captures = {}, []
    for target, source in zip(targets, sources, strict=True):
        process, capture_id = target.process, _hash(target.content, job)[:32]
        if process.activity:
            gaps[capture_id] = gaps_of(target.work, process.activity, process.vocabulary.texts)
        captures.append(capture_of(source, capture_id, process, target.work, target.samples))
        target.work = Table()  # a capture that is held has a copy
    captures.sort(key=lambda capture: (capture.source.key, capture.start_ns, capture.id))
    losses = outcome.losses
    setup, products = _setup(targets, sources), _products(outcome)
    skipped, given = dict(losses.skipped), [*map(str, paths)]
    return Recording(job, run, captures, skipped, losses.warnings, setup, gaps, products, given)


def _products(outcome: Outcome) -> dict[str, Products]:
    sums: dict[str, Products] = {}
    for process in outcome.processes:
        for name, own in process.products.by_operator.items():
            sums[name] = own.joined(sums.get(name, Products()))
    return sums


def _join_telemetry(outcome: Outcome, targets: Sequence[Target]) -> None:
    for process in outcome.processes:
        unjoined = 0
        for target, rows in place(process, targets, outcome.losses):
            if target is None:
                unjoined += len(np.unique(rows.start_ns))
            elif len(rows):
                names, value = process.vocabulary.texts, np.rint(rows.value)
                samples = Events.of(
                    names, start_ns=rows.start_ns, name=rows.name, kind=Kind.SAMPLE, value=value
                )
                target.samples.append(samples.compact())
        outcome.losses.skip_records(process.path, "unjoined_telemetry", unjoined)


def _sources(targets: Sequence[Target], job: str, run: str) -> list[Source]:
    """Each target's source. The captures of one worker get the very same one."""
    first: dict[SourceKey, Source] = {}
    keys = []
    serving = {target.rank for target in targets if target.process.about.server}
    for target in targets:
        about = target.process.about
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


def _setup(targets: Sequence[Target], sources: Sequence[Source]) -> dict[str, str]:
    found = {
        "gpu_model": {source.model for source in sources},
        "world_size": {str(source.world) for source in sources if source.world},
        "ranks": {str(len({source.rank for source in sources}))},
    }
    for target in targets:
        for library, version in target.process.about.versions.items():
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
