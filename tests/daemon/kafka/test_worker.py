import json
import logging
import socket
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition

from jitterscope.daemon.kafka import topics, wire
from jitterscope.daemon.kafka.access import PASSWORD_VARIABLE, Access
from jitterscope.daemon.kafka.app import App
from jitterscope.daemon.kafka.host import KafkaHost
from jitterscope.daemon.kafka.options import Options
from jitterscope.daemon.kafka.owned import OwnedPartitions
from jitterscope.daemon.kafka.topics import Layout
from jitterscope.daemon.messages import KAFKA_LIBRARIES
from jitterscope.daemon.web.endpoint import Endpoint
from jitterscope.daemon.web.server import Daemon
from jitterscope.events.errors import InputError
from tests.command import jitterscope
from tests.daemon.kafka.fixtures import PASSWORD, USER, secured
from tests.daemon.kafka.reading import admin, messages
from tests.daemon.kafka.test_sender import send
from tests.daemon.kafka.workers import worker
from tests.daemon.samples import job_batches, write_tables
from tests.daemon.serving import api, call, post, samples, serve_process, total, until

SLOW = job_batches(slow_rank=2)
KERNELS = 1440


@pytest.mark.parametrize("sasl", [None, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_both_clients_work_over_tls_and_log_no_secret(broker, access, sasl, monkeypatch, caplog):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    for library in KAFKA_LIBRARIES:  # as with --log-level debug
        caplog.set_level(logging.INFO, library)
    caplog.set_level(logging.DEBUG)
    with worker(access := secured(broker, access, sasl), partitions=1) as daemon:
        send(access, SLOW)
        until(lambda: total(daemon.url) == KERNELS and api(daemon.url, "findings"))
    assert PASSWORD not in caplog.text + repr(access)


def test_serve_exits_on_a_wrong_password_and_names_it(broker, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "not-the-password")
    options = ["--kafka-tls-ca", broker.certificate, "--kafka-sasl", "plain", "--kafka-user", USER]
    done = jitterscope("serve", "--listen", "127.0.0.1:0", "--kafka", broker.addresses["SASL_SSL"], *options)
    assert done.returncode == 2
    assert f"refused user {USER}: wrong user name or password" in done.stderr
    assert "not-the-password" not in done.stderr


@pytest.mark.parametrize(
    ("listener", "options", "cause"),
    [
        ("SSL", {"tls": True}, "not trusted.*--kafka-tls-ca"),
        ("SSL", {}, r"may want TLS \(--kafka-tls\)"),
        ("PLAINTEXT", {"tls": True}, "may want no TLS"),
        ("PLAINTEXT", {"sasl": "PLAIN", "user": USER}, "leave out --kafka-sasl"),
        ("SASL_SSL", {"tls_ca": True}, r"SASL \(--kafka-sasl\)"),
    ],
)
def test_a_mismatch_in_security_is_named(broker, listener, options, cause, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    options = options | ({"tls_ca": broker.certificate} if "tls_ca" in options else {})
    with pytest.raises(InputError, match=cause):
        Access(broker.addresses[listener], **options).probe()


@pytest.mark.parametrize("brokers", ["", "9092", "a:0", "a:70000", "http://a:1", "ada:secret@a:1", "a:b"])
def test_a_bad_address_is_refused(brokers):
    with pytest.raises(InputError, match="--kafka") as refusal:
        Access(brokers)
    assert "secret" not in str(refusal.value)


def test_a_worker_with_no_broker_is_alive_and_not_ready():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        access = Access(f"127.0.0.1:{deaf.getsockname()[1]}")
        with Daemon(KafkaHost(Options(access)), Endpoint("127.0.0.1:0")) as daemon:
            status, _, body = call(f"{daemon.url}/readyz")
            assert (status, call(f"{daemon.url}/healthz")[0], total(daemon.url, "ready")) == (503, 200, 0)
            assert f"cannot reach the Kafka broker at {access.brokers}" in body.decode()
            assert post(daemon.url, SLOW[0])[0] == call(f"{daemon.url}/api/v1/findings")[0] == 503


def test_a_worker_with_no_partition_serves_the_api_and_exports_no_job(access):
    with worker(access, partitions=1) as first, worker(access, partitions=1) as second:
        until(lambda: all(post(second.url, batch)[0] == 204 for batch in SLOW[:-4]))
        until(lambda: sorted([total(first.url), total(second.url)]) == [0, KERNELS - 240])
        owner, spare = sorted([first.url, second.url], key=total, reverse=True)
        (finding,) = until(lambda: api(spare, "findings"))
        assert call(f"{spare}/api/v1/findings/{finding['id']}/accept", method="POST")[0] == 200
        until(lambda: api(owner, "findings") == api(spare, "findings") and api(spare, "jobs"))
        lags = {sample.labels["topic"] for sample in samples(owner, "consumer_lag_records")}
        assert lags == {f"{access.prefix}-events", f"{access.prefix}-summaries"}
        assert samples(spare, "consumer_lag_records") == samples(spare, "finding_open") == []
        last = messages(access, "findings")[-1]
        assert (last.key.decode(), [json.loads(last.value)]) == (finding["id"], api(spare, "findings"))


def test_messages_that_expired_unread_are_counted(access):
    topics.prepare(access, Layout(1))
    send(access, SLOW)
    with admin(access) as client:
        client.delete_records({TopicPartition(f"{access.prefix}-events", 0): 4})
    with worker(access, partitions=1) as daemon:
        until(lambda: total(daemon.url) == KERNELS - 240)
        assert total(daemon.url, "losses_total", reason="expired") == 4


def test_a_skipped_message_and_a_crash_of_faust_lose_nothing(access, monkeypatch):
    real_message, real_run, apps, skipped = OwnedPartitions.on_message, App.run, [], []

    async def on_message(self, topic, message):
        if message.key == b"train/1" and not skipped:
            return skipped.append(message)
        return await real_message(self, topic, message)

    async def run(self):
        apps.append(self._app)
        await real_run(self)

    monkeypatch.setattr(OwnedPartitions, "on_message", on_message)
    monkeypatch.setattr(App, "run", run)
    with worker(access) as daemon:
        send(access, SLOW[:12])
        until(lambda: total(daemon.url) == KERNELS / 2)
        apps[0].loop.call_soon_threadsafe(apps[0]._crash, OSError("on purpose"))
        send(access, SLOW[12:])
        until(lambda: len(apps) == 2 and total(daemon.url) == KERNELS)
        assert skipped
        assert total(daemon.url, "losses_total") == total(daemon.url, "skipped_total") == 0


def test_a_restart_needs_only_the_checkpoints_and_stops_at_one_from_a_later_release(access, caplog):
    with worker(access, partitions=1) as daemon:
        send(access, SLOW)
        until(lambda: total(daemon.url) == KERNELS)
    last = max(message.offset for message in messages(access, "events") if message.key)
    with admin(access) as client:
        client.delete_records({TopicPartition(f"{access.prefix}-events", 0): last + 1})
    with worker(access, partitions=1) as daemon:
        until(lambda: total(daemon.url) == KERNELS)
        assert total(daemon.url, "losses_total") == 0
    with closing(KafkaProducer(**access.client_options())) as producer:
        later = wire.MAGIC + (wire.VERSION + 1).to_bytes(2, "little")
        producer.send(f"{access.prefix}-stage1-changelog", later, b"0/999999/ab/1of1").get(60)
    with Daemon(KafkaHost(Options(access)), Endpoint("127.0.0.1:0")) as daemon:
        until(lambda: not daemon.running())
    assert "upgrade jitterscope" in caplog.text


def test_a_watched_folder_reaches_the_cluster_once(access, tmp_path):
    write_tables(tmp_path / "traces/llm", slow_rank=1)
    options = ["--watch", tmp_path / "traces", "--watch-settle", "200ms", "--kafka", access.brokers]
    options += ["--kafka-prefix", access.prefix, "--kafka-partitions", 2]
    with serve_process(tmp_path / "data", *options) as serve:
        until(lambda: total(serve.url, job_name="llm") == KERNELS)
        assert [(one["job"], one["ranks"]) for one in until(lambda: api(serve.url, "findings"))] == [
            ("llm", [1])
        ]
        until((tmp_path / "data/watched").exists)
        serve.terminate()
        assert serve.wait(60) == 0
    write_tables(tmp_path / "traces/later", ranks=1, steps=10)
    with serve_process(tmp_path / "data", *options) as serve:
        until(lambda: total(serve.url) == KERNELS + 30)
        assert until(lambda: total(serve.url, "watched_files_total")) == 1
        assert total(serve.url, "skipped_total") == 0
