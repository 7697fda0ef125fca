"""A worker's reading, from the partitions that it may export."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jitterscope.daemon.hosting import refusals
from jitterscope.daemon.hosting.host import Reading, skipped_by_job
from jitterscope.daemon.kafka.partition import REASONS, Partition
from jitterscope.daemon.kafka.stages import Stage1Adapter
from jitterscope.daemon.metrics.families import Family, family
from jitterscope.processors.drops import DropReason

_LOSSES = ("damaged_snapshot", "core_error", "expired")
# A sum over a worker's partitions would fall when one leaves, and jump where it arrives.
_COUNTERS = {
    "skipped": ("Records that the core left out or never got.", "reason"),
    "job_skipped": ("A job's records that were left out or never came.", "job_name reason"),
    "job_refused": (refusals.DOCUMENTATION, "job_name"),
    "losses": (
        "Damaged checkpoints, records on which the core failed, and messages that expired unread.",
        "reason",
    ),
    "dead_letters": ("Messages that could not be taken.", "reason"),
}


@dataclass(frozen=True)
class PartitionFigures(Reading):
    """A copy of one partition's figures, for another thread."""

    counters: dict[str, Mapping[Any, int]] = field(default_factory=dict)


def figures_of(partition: Partition[Any]) -> PartitionFigures:
    stage = partition.core.stage
    counters: dict[str, Mapping[Any, int]] = {
        "skipped": dict.fromkeys(DropReason, 0) | dict(stage.skipped),
        "losses": dict.fromkeys(_LOSSES, 0) | partition.losses,
        "job_refused": dict(partition.refusals.counts),
        "dead_letters": dict.fromkeys(REASONS, 0) | partition.dead_letters,
    }
    if not isinstance(partition.core, Stage1Adapter):
        return PartitionFigures(
            counters=counters, jobs=stage.jobs(), findings=stage.findings(), blamed_ns=stage.blamed()
        )
    tallies = stage.tallies()
    kernels = {key: tally.kernels for key, tally in tallies.items()}
    return PartitionFigures(counters=counters | {"job_skipped": skipped_by_job(tallies)}, kernels=kernels)


def reading(
    figures: Mapping[Partition[Any], PartitionFigures], held: Iterable[Partition[Any]], backlog_bytes: int
) -> Reading:
    lags = {(one.topic, one.number): max(one.end - one.offset, 0) for one in held if one.end is not None}
    lag = family("consumer_lag_records", "Messages that wait for this worker.", "topic partition", lags)
    return Reading(
        jobs=[job for one in figures.values() for job in one.jobs],
        findings=[finding for one in figures.values() for finding in one.findings],
        kernels={key: count for one in figures.values() for key, count in one.kernels.items()},
        blamed_ns={key: ns for one in figures.values() for key, ns in one.blamed_ns.items()},
        backlog_bytes=backlog_bytes,
        families=[lag, *_counters(figures)],
    )


def _counters(figures: Mapping[Partition[Any], PartitionFigures]) -> Iterator[Family]:
    for name, (documentation, labels) in _COUNTERS.items():
        rows = {
            (*(key if isinstance(key, tuple) else (key,)), partition.topic, partition.number): count
            for partition, own in figures.items()
            for key, count in own.counters.get(name, {}).items()
        }
        yield family(f"{name}_total", documentation, f"{labels} topic partition", rows)
