"""Our topics: their names, and how they are made and checked. docs/cluster.md says what each holds."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource
from kafka.partitioner import murmur2

from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.sending.patience import UnreachableError
from jitterscope.events.errors import InputError

log = logging.getLogger(__name__)

MAX_VALUE_BYTES = 8 * 2**20
MAX_MESSAGE_BYTES = MAX_VALUE_BYTES + 2**16
"""What we ask for, as 0.1.0's senders and workers write messages of up to this size."""
PORTABLE_VALUE_BYTES = 900_000
"""The most that we write: with its key and headers, it fits Kafka's default limit."""
_LEAST_MESSAGE_BYTES = 1_000_000
_FALLBACKS = {
    "max.message.bytes": (2**23, 2**21),
    "segment.bytes": (50 * 2**20,),
    "segment.ms": (600_000, 4 * 3_600_000),
}
"""Hosted services bound these. Where a broker refuses all the values of a setting, its default stands."""
_REFUSALS = (errors.PolicyViolationError, errors.InvalidConfigurationError)
PARTITIONS = 8
_RETENTION_MS = 3_600_000
_REQUEST_MS = 10_000


class Topic(StrEnum):
    EVENTS = "events"
    SUMMARIES = "summaries"
    STAGE1 = "stage1-changelog"
    STAGE2 = "stage2-changelog"
    FINDINGS = "findings"
    JOBS = "jobs"
    PROGRESS = "progress"
    DEAD_LETTERS = "dead-letters"
    HISTORY = "history"
    TRACES = "traces"
    SAMPLES = "samples"

    def under(self, prefix: str) -> str:
        return f"{prefix}-{self}"

    @property
    def cleanup_policy(self) -> str:
        return "compact,delete" if self in _OF_HISTORY else "compact" if self in _COMPACTED else "delete"


_PARTITIONED = (Topic.EVENTS, Topic.SUMMARIES, Topic.STAGE1, Topic.STAGE2)
_COMPACTED = (Topic.STAGE1, Topic.STAGE2, Topic.FINDINGS, Topic.JOBS)
_OF_HISTORY = (Topic.HISTORY, Topic.TRACES, Topic.SAMPLES)


@dataclass(frozen=True)
class Layout:
    """None takes what exists, or else the default."""

    partitions: int | None = None
    replication: int | None = None
    retention_ms: int | None = None
    history: Retention | None = None


@lru_cache(2**15)
def partition_of(key: str, partitions: int) -> int:
    """As Java's producer chooses.

    >>> partition_of("foobar", 2**31)  # Kafka's own tests have -790332482
    1357151166
    """
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions


def count_partitions(access: Access) -> int:
    """Of the events topic; 0 if there is none. Raises UnreachableError or InputError, as `prepare` does."""
    with _admin(access) as admin:
        return len(_existing(admin, access, [Topic.EVENTS]).get(Topic.EVENTS, ()))


def prepare(access: Access, layout: Layout) -> int:
    """Makes the topics that are missing, checks all, and returns the number of partitions."""
    with _admin(access) as admin:
        found = _existing(admin, access)
        # The events topic comes first and alone, so that of two who start at once, one sets the count.
        for wanted in ([Topic.EVENTS], list(Topic)):
            if missing := [topic for topic in wanted if topic not in found]:
                partitions = len(found.get(Topic.EVENTS, ())) or layout.partitions or PARTITIONS
                _create(admin, access, missing, partitions, layout)
                found = _existing(admin, access)
        if len(found) < len(Topic):
            raise UnreachableError(f"the topics {access.prefix}-* are not ready yet")
        names = [ConfigResource("TOPIC", topic.under(access.prefix)) for topic in Topic]
        configs = admin.describe_configs(names, config_filter="all")["topic"]
    for topic, replicas in found.items():
        name = topic.under(access.prefix)
        config = {key: entry["value"] for key, entry in configs[name].items()}
        _check(topic, name, replicas, config, layout, layout.partitions or len(found[Topic.EVENTS]))
    return len(found[Topic.EVENTS])


def _config(topic: Topic, replication: int, layout: Layout) -> dict[str, object]:
    config: dict[str, object] = {
        "cleanup.policy": topic.cleanup_policy,
        "max.message.bytes": MAX_MESSAGE_BYTES,
        "min.insync.replicas": 2 if replication >= 3 else 1,
        # Our values are packed already, and another producer's codec must not be able to stop a worker.
        "compression.type": "uncompressed",
        # By its own clock, a sender that is an hour ahead is refused, and one that is behind expires early.
        "message.timestamp.type": "LogAppendTime",
    }
    compacted = {"segment.bytes": 2**24, "min.cleanable.dirty.ratio": 0.1}
    if topic in _OF_HISTORY:
        limits = _history_limits(topic, layout.history or Retention())
        segment_ms = min(max(limits["retention.ms"] // 16, 60_000), 86_400_000)
        return config | limits | compacted | {"segment.ms": segment_ms}
    if topic in _COMPACTED:
        # Only closed segments are compacted, and a new owner reads all that is not.
        times_ms = {"segment.ms": 600_000, "min.compaction.lag.ms": 30_000, "delete.retention.ms": 3_600_000}
        return config | compacted | times_ms
    retention_ms = layout.retention_ms or _RETENTION_MS
    retention_ms = {Topic.PROGRESS: 600_000, Topic.DEAD_LETTERS: 7 * 86_400_000}.get(topic, retention_ms)
    return config | {"retention.ms": retention_ms, "segment.ms": max(retention_ms // 6, 60_000)}


def _history_limits(topic: Topic, retention: Retention) -> dict[str, int]:
    return {"retention.ms": retention.keep_ns // 10**6, "retention.bytes": retention.limit_bytes(topic)}


def _create(admin: Any, access: Access, topics: list[Topic], partitions: int, layout: Layout) -> None:
    brokers = len(admin.describe_cluster()["brokers"])
    replication = layout.replication or min(brokers, 3)
    if replication > brokers:
        # Not for ever: the rest may be starting.
        raise UnreachableError(
            f"--kafka-replication {replication} needs as many brokers, and the cluster has {brokers}"
        )
    wanted = {
        topic.under(access.prefix): {
            "num_partitions": partitions if topic in _PARTITIONED else 1,
            "replication_factor": replication,
            "configs": _config(topic, replication, layout),
        }
        for topic in topics
    }
    results = _request(admin, wanted)
    if refused := [name for name, (kind, _) in results.items() if kind in _REFUSALS]:
        results |= _request(admin, {name: _allowed(admin, name, wanted[name]) for name in refused})
    for name, (kind, cause) in results.items():
        if kind not in (errors.NoError, errors.TopicAlreadyExistsError):
            failure = UnreachableError if issubclass(kind, errors.RetriableError) else InputError
            raise failure(f"cannot create the topic {name}: {cause}")
    admin.wait_for_topics(wanted, 3 * _REQUEST_MS)


def _request(admin: Any, topics: dict[str, Any], validate_only: bool = False) -> dict[str, tuple[Any, str]]:
    """Asks for new topics. Returns each one's kind of error, and its text."""
    asked = {
        name: topic | {"configs": {key: str(value) for key, value in topic["configs"].items()}}
        for name, topic in topics.items()
    }
    results = {}
    for result in admin.create_topics(asked, validate_only=validate_only, raise_errors=False)["topics"]:
        kind = errors.for_code(result["error_code"])
        results[result["name"]] = kind, result.get("error_message") or kind.__name__
    return results


def _allowed(admin: Any, name: str, topic: dict[str, Any]) -> dict[str, Any]:
    """The topic with the settings that the broker allows, found by asking for one more at a time."""
    wanted = topic["configs"]
    configs = {"cleanup.policy": wanted["cleanup.policy"]}
    for key in [key for key in wanted if key not in configs]:
        for value in (wanted[key], *_FALLBACKS.get(key, ())):
            trial = {name: topic | {"configs": configs | {key: value}}}
            if _request(admin, trial, validate_only=True)[name][0] not in _REFUSALS:
                configs[key] = value
                break
    changes = [
        f"{key}={configs.get(key, 'its default')}" for key in wanted if configs.get(key) != wanted[key]
    ]
    log.warning("the broker refused settings of the topic %s; asking for %s", name, ", ".join(changes))
    return topic | {"configs": configs}


def _check(
    topic: Topic, name: str, replicas: list[int], config: dict[str, str], layout: Layout, partitions: int
) -> None:
    partitions = partitions if topic in _PARTITIONED else 1
    if len(replicas) != partitions:
        raise InputError(
            f"the topic {name} has {len(replicas)} partitions, not {partitions}. State is bound to its partition, "
            "so the number cannot change: leave out --kafka-partitions, or start anew with another --kafka-prefix"
        )
    if not config:  # all that kafka-python shows of the broker's error
        raise UnreachableError(
            f"cannot read the configuration of the topic {name}; may this user describe it?"
        )
    policy = topic.cleanup_policy
    if ",".join(sorted(config.get("cleanup.policy", policy).split(","))) != policy:
        raise InputError(f"the topic {name} would lose records: set its cleanup.policy to {policy}")
    if int(config.get("max.message.bytes", MAX_MESSAGE_BYTES)) < _LEAST_MESSAGE_BYTES:
        raise InputError(
            f"the topic {name} would refuse messages: set its max.message.bytes to {_LEAST_MESSAGE_BYTES} or more"
        )
    if config.get("compression.type") in ("lz4", "snappy", "zstd"):
        raise InputError(f"workers could not read the topic {name}: set its compression.type to uncompressed")
    if layout.replication not in (None, min(replicas)):
        log.warning("the topic %s keeps its %d replicas, whatever --kafka-replication", name, min(replicas))
    if topic in _OF_HISTORY and layout.history:
        for setting, wanted in _history_limits(topic, layout.history).items():
            if 0 <= int(config.get(setting, wanted)) < wanted:
                log.warning(
                    "the topic %s keeps less than was asked for: set its %s to %d", name, setting, wanted
                )
    kept_ms, wanted_ms = config.get("retention.ms"), layout.retention_ms
    if topic in (Topic.EVENTS, Topic.SUMMARIES) and wanted_ms and str(wanted_ms) != kept_ms:
        log.warning("the topic %s keeps its retention.ms of %s, whatever --kafka-retention", name, kept_ms)


def _existing(admin: Any, access: Access, wanted: Iterable[Topic] = Topic) -> dict[Topic, list[int]]:
    """The number of replicas of each partition."""
    names, found = {topic.under(access.prefix): topic for topic in wanted}, {}
    for entry in admin.describe_topics(list(names)):
        if entry["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise errors.TopicAuthorizationFailedError(entry["name"])
        if entry["partitions"]:
            found[names[entry["name"]]] = [len(part["replica_nodes"]) for part in entry["partitions"]]
    return found


@contextmanager
def _admin(access: Access) -> Iterator[Any]:
    access.probe()
    try:
        # Made in two steps: a constructor that fails leaves its thread running.
        admin = KafkaAdminClient.__new__(KafkaAdminClient)
        admin._closed = False
        with closing(admin):
            admin.__init__(
                **access.client_options(), request_timeout_ms=_REQUEST_MS, bootstrap_timeout_ms=_REQUEST_MS
            )
            yield admin
    except errors.AuthorizationError as error:
        raise InputError(f"Kafka does not allow this user the topics {access.prefix}-*: {error}") from None
    except errors.KafkaError as error:
        raise UnreachableError(
            f"cannot reach the Kafka cluster behind {access.brokers}: {error}; "
            "check that the addresses which its brokers advertise can be reached from here"
        ) from None
