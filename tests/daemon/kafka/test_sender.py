import socket
from contextlib import closing

import pytest

from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.sender import KafkaSender
from jitterscope.daemon.sending.client import RefusedError, UnreachableError
from jitterscope.events import codec
from tests.command import jitterscope
from tests.daemon.kafka.fixtures import PASSWORD, USER
from tests.daemon.kafka.reading import messages
from tests.daemon.kafka.workers import worker
from tests.daemon.samples import job_batches, write_tables
from tests.daemon.serving import total, until

BATCHES = job_batches()


def send(access, batches=BATCHES, **options):
    with closing(KafkaSender(access, **{"create_topics": True} | options)) as sender:
        for batch in batches:
            sender.send(batch)
        sender.flush()


def test_a_source_keeps_its_order_in_one_partition(access):
    send(access)
    found = messages(access, "events")
    for rank in range(4):
        own = [message for message in found if message.key == f"train/{rank}".encode()]
        assert len({message.partition for message in own}) == 1
        assert [codec.decode(message.value).first for message in own] == list(range(0, 360, 60))


def test_a_sender_that_may_not_make_topics_waits_for_a_worker(access):
    with pytest.raises(UnreachableError, match=f"no topic {access.prefix}-events.*serve --kafka"):
        send(access, create_topics=False, patience_s=0)


def test_an_absent_broker_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address, reasons = f"127.0.0.1:{deaf.getsockname()[1]}", []
        with pytest.raises(
            UnreachableError, match=f"cannot reach the Kafka broker at {address}: Connection ref"
        ):
            send(Access(address), patience_s=1, on_wait=reasons.append)
    assert len(reasons) == 1


def test_send_logs_in_over_tls_and_names_a_wrong_password(broker, access, tmp_path):
    write_tables(tmp_path / "llm", ranks=1, steps=5)
    command = [
        "send",
        tmp_path / "llm",
        "--kafka",
        broker.addresses["SASL_SSL"],
        "--kafka-prefix",
        access.prefix,
    ]
    command += ["--kafka-tls-ca", broker.certificate, "--kafka-sasl", "SCRAM-SHA-512", "--kafka-user", USER]
    command += ["--kafka-password-file", password := tmp_path / "password"]
    password.write_text("not-the-password\n")
    done = jitterscope(*command)
    assert done.returncode == 2
    assert "wrong user name or password" in done.stderr
    assert "not-the-password" not in done.stderr
    password.write_text(f"{PASSWORD}\r\n", encoding="utf-8-sig")
    done = jitterscope(*command)
    assert done.returncode == 0
    assert done.stderr.startswith(f"warning: no worker has used the topics {access.prefix}-* yet")
    assert done.stdout.startswith("Sent 15 kernels of job llm")
    assert len(messages(access, "events")) == 1


def test_a_job_past_the_limit_is_named_in_the_log_the_metrics_and_the_answer(access, caplog):
    with worker(access, partitions=1, max_jobs=1) as daemon, closing(KafkaSender(access)) as sender:
        for batch in BATCHES[:-4]:
            sender.send(batch)
        sender.flush()
        assert sender.confirm("train")
        for batch in job_batches("second"):
            sender.send(batch)
        sender.flush()
        with pytest.raises(RefusedError, match="job second: the limit of 1 jobs"):
            sender.confirm("second")
        until(lambda: total(daemon.url, "job_refused_total", job_name="second") == 24)
        assert total(daemon.url, job_name="second") == 0
    assert "job second is not watched" in caplog.text
