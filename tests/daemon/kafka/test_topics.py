"""The topics on a real broker: how they are made and checked, and which rights they need."""

import time
from dataclasses import replace

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ConfigResource, ResourcePattern, ResourceType
from kafka.admin import ACLResourcePatternType as Pattern
from kafka.producer import record_accumulator

from jitterscope.daemon.kafka import topics
from jitterscope.daemon.kafka.access import PASSWORD_VARIABLE
from jitterscope.daemon.kafka.host import KafkaHost
from jitterscope.daemon.kafka.options import Options
from jitterscope.daemon.kafka.topics import Layout
from jitterscope.daemon.sending.client import RefusedError, UnreachableError
from jitterscope.daemon.web.endpoint import Endpoint
from jitterscope.daemon.web.server import Daemon
from jitterscope.events import codec
from jitterscope.events.capture import batches
from jitterscope.events.errors import InputError
from tests.daemon.kafka.faults import large_job
from tests.daemon.kafka.fixtures import PASSWORD, USER, secured
from tests.daemon.kafka.reading import admin, largest_checkpoint, messages
from tests.daemon.kafka.test_sender import BATCHES, send
from tests.daemon.kafka.workers import worker
from tests.daemon.serving import call, post, samples, total, until
from tests.daemon.test_hosts import settles_on, without_a_host


@pytest.fixture
def user(broker, access, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    return secured(broker, access, "PLAIN")


def allow(access, kind, suffix, operations, user=USER):
    """Once a name has a rule, whatever no rule allows is denied."""
    names = ResourcePattern(ResourceType[kind], f"{access.prefix}-{suffix}", Pattern.PREFIXED)
    rules = [
        ACL(f"User:{user}", "*", ACLOperation[one], ACLPermissionType.ALLOW, names)
        for one in operations.split()
    ]
    with admin(access) as client:
        assert not client.create_acls(rules)["failed"]
        # The broker applies its metadata in order, so it has the rules once it shows a later topic.
        client.create_topics([f"after-{time.monotonic_ns()}"], wait_for_metadata=True)


def test_topics_are_made_as_asked(access):
    with pytest.raises(UnreachableError, match="--kafka-replication 3 needs as many brokers"):
        topics.prepare(access, Layout(replication=3))
    assert topics.prepare(access, Layout(2, 1, 120_000)) == topics.prepare(access, Layout()) == 2
    with pytest.raises(InputError, match="has 2 partitions, not 5"):
        topics.prepare(access, Layout(5))
    with admin(access) as client:
        events = ConfigResource("TOPIC", name := f"{access.prefix}-events")
        assert client.describe_configs([events])["topic"][name]["retention.ms"]["value"] == "120000"


@pytest.mark.parametrize(
    ("configs", "cause"),
    [
        ({}, r"findings would lose records: set its cleanup\.policy to compact"),
        ({"cleanup.policy": "compact", "max.message.bytes": "500000"}, r"set its max\.message\.bytes"),
        (
            {"cleanup.policy": "compact", "max.message.bytes": "9000000", "compression.type": "zstd"},
            r"set its compression\.type",
        ),
    ],
)
def test_an_unfit_topic_is_refused(access, configs, cause):
    with admin(access) as client:
        wanted = {f"{access.prefix}-findings": {"num_partitions": 1, "configs": configs}}
        client.create_topics(wanted, wait_for_metadata=True)
    with pytest.raises(InputError, match=cause):
        topics.prepare(access, Layout(1))


@pytest.mark.parametrize("ahead_s", [7200, -7200])
def test_a_sender_s_wrong_clock_is_neither_refused_nor_what_retention_goes_by(access, ahead_s, monkeypatch):
    real = record_accumulator.RecordAccumulator.append

    def append(self, partition, timestamp_ms, *rest, **options):
        return real(self, partition, round((time.time() + ahead_s) * 1000), *rest, **options)

    monkeypatch.setattr(record_accumulator.RecordAccumulator, "append", append)
    send(access, BATCHES[:1], patience_s=5)
    assert [round((one.timestamp / 1000 - time.time()) / 3600) for one in messages(access, "events")] == [0]


def test_the_rights_that_the_manual_lists_are_enough_for_a_worker(access, user):
    allow(access, "TOPIC", "", "CREATE READ WRITE DESCRIBE_CONFIGS")
    allow(access, "GROUP", "workers", "READ")
    with worker(user, partitions=1) as daemon:
        send(access)
        until(lambda: total(daemon.url) == 1440)


def test_a_sender_needs_only_to_write_events_and_is_told_what_it_may_not(access, user):
    topics.prepare(access, Layout(1))
    allow(access, "TOPIC", "", "ALL", user="another")
    with pytest.raises(InputError, match=f"does not allow this user.*{access.prefix}-events"):
        send(user, create_topics=False, patience_s=0)
    allow(access, "TOPIC", "events", "DESCRIBE")
    with pytest.raises(RefusedError, match="TopicAuthorizationFailed"):
        send(user)
    allow(access, "TOPIC", "events", "WRITE")
    send(user)
    assert len(messages(access, "events")) == len(BATCHES)


def test_topics_whose_configuration_is_hidden_do_not_pass_for_fit(access, user):
    topics.prepare(access, Layout(1))
    allow(access, "TOPIC", "", "READ WRITE")
    with pytest.raises(UnreachableError, match="cannot read the configuration"):
        topics.prepare(user, Layout())


def test_a_worker_that_may_not_join_its_group_says_so(access, user):
    allow(access, "GROUP", "workers", "ALL", user="another")
    with Daemon(KafkaHost(Options(user, layout=Layout(1))), Endpoint("127.0.0.1:0")) as daemon:
        until(lambda: b"GroupAuthorizationFailed" in call(f"{daemon.url}/readyz")[2])


def test_a_worker_that_can_read_and_not_write_is_never_ready(access, user):
    topics.prepare(access, Layout(1))
    allow(access, "TOPIC", "", "READ DESCRIBE_CONFIGS")
    with Daemon(KafkaHost(Options(user)), Endpoint("127.0.0.1:0")) as daemon:
        until(lambda: b"does not take writes" in call(f"{daemon.url}/readyz")[2])
        until(lambda: samples(daemon.url, "dead_letters_total"))
        assert (total(daemon.url, "ready"), daemon._host._worker.was_ready) == (0, False)
        allow(access, "TOPIC", "", "WRITE")
        until(lambda: total(daemon.url, "ready"))


def configuration(access, topic):
    with admin(access) as client:
        resource = ConfigResource("TOPIC", name := f"{access.prefix}-{topic}")
        entries = client.describe_configs([resource], config_filter="all")["topic"][name]
    return {key: entry["value"] for key, entry in entries.items()}


def test_a_hosted_service_s_limits_are_met_and_the_other_settings_kept(access, caplog):
    hosted = replace(access, prefix=f"hosted-{access.prefix}")
    assert topics.prepare(hosted, Layout(1)) == topics.prepare(access, Layout(1)) == 1
    usual, limited = (configuration(one, "stage1-changelog") for one in (access, hosted))
    assert {key: value for key, value in limited.items() if value != usual[key]} == {
        "max.message.bytes": "8388608",
        "segment.bytes": "52428800",
        "compression.type": "producer",
        "min.cleanable.dirty.ratio": "0.5",
    }
    assert usual["max.message.bytes"] == "8454144"
    assert "compression.type=its default" in caplog.text


def test_large_batches_summaries_and_checkpoints_pass_a_broker_with_kafka_s_default_limit(access):
    fixed, everything = replace(access, prefix=f"fixed-{access.prefix}"), list(batches(large_job(0)))
    kernels = sum(int(batch.events.are_kernels.sum()) for batch in everything)
    with worker(fixed, partitions=1) as daemon:
        limit = int(configuration(fixed, "events")["max.message.bytes"])
        assert len(codec.encode(everything[0])) > 1_000_000 < limit < 1_100_000
        assert post(daemon.url, everything[0])[0] == 204
        send(fixed, everything)
        settles_on(daemon.url, without_a_host(everything))
        until(lambda: total(daemon.url) == kernels)
    assert max(len(message.value) for message in messages(fixed, "events")) <= 900_000
    assert largest_checkpoint(fixed, 2) > 1_000_000
