"""The chart's own commands, variables and secrets carry a job's kernels from the collector to the daemon."""

import json
import ssl
import subprocess
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pytest

from tests.collectors.cupti.fixtures import double
from tests.collectors.cupti.test_records import BEGIN
from tests.daemon.history.hook import hook
from tests.daemon.kafka.fixtures import PASSWORD, USER
from tests.daemon.serving import api, post, samples, total, until
from tests.deploy.chart import EVERYTHING, KAFKA, pods, render, secrets_of, started
from tests.deploy.monitoring import free_port
from tests.needs import program

__all__ = ["double"]
SERVICE = "jitterscope.watch.svc:9470"


@pytest.fixture
def deployed(tmp_path, double):
    """Starts both pods and a job, and calls `check` with the daemon's port."""

    def deploy(values, secrets, check):
        objects, port = render(values), free_port()
        (daemon, agent), secrets = pods(objects), secrets | secrets_of(objects)
        with (
            started(daemon, tmp_path / "daemon", secrets, port),
            started(agent, tmp_path / "agent", secrets, free_port(), {SERVICE: f"127.0.0.1:{port}"}),
        ):
            rings = tmp_path / "agent" / "shm" / "jitterscope"
            double.run(
                rings,
                [*BEGIN, "burst 500"],
                JITTERSCOPE_LABEL="3f2a9c",
                POD_NAMESPACE="team",
                POD_NAME="train-0-x7k2p",
            )
            check(port)
        assert all(json.loads(line) for line in (tmp_path / "daemon" / "log").read_text().splitlines())

    return deploy


def arrived(port):
    url = f"http://127.0.0.1:{port}"
    until(lambda: total(url, job_name="team/train") == 500)
    until(lambda: total(url, "breakdown_seconds_total", host="this-node"))
    assert [post(url, b"")[0], post(url, b"", Authorization="Bearer wrong")[0]] == [401, 401]


def test_embedded(deployed, tmp_path):
    def check(port):
        arrived(port)
        url = f"http://127.0.0.1:{port}"
        assert [one.labels["url"] for one in samples(url, "page_info")] == [f"http://{SERVICE}"]
        assert [run["label"] for run in api(url, "runs?job=team/train")] == ["3f2a9c"]

    with hook(tmp_path) as slack:
        deployed({"notify.existingSecret": "slack"}, {"slack": {"url": slack.file.read_bytes()}}, check)


def test_embedded_with_tls(deployed, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    secret = {"tls.crt": cert.read_bytes(), "ca.crt": cert.read_bytes(), "tls.key": key.read_bytes()}
    client = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=cert)))

    def check(port):
        def metrics():
            with client.open(f"https://127.0.0.1:{port}/metrics") as response:
                return response.read()

        until(lambda: b'kernels_total{job_name="team/train",rank="0"} 500.0' in metrics())

    deployed({"tls.existingSecret": "tls"}, {"tls": secret}, check)


def test_kafka_with_tls_and_sasl(deployed, broker, access):
    values = KAFKA | {name: value for name, value in EVERYTHING.items() if name.startswith("kafka.")}
    values |= {
        "kafka.brokers": broker.addresses["SASL_SSL"],
        "kafka.prefix": access.prefix,
        "kafka.partitions": 2,
        "kafka.sasl.user": USER,
    }
    secrets = {
        "kafka-ca": {"ca.crt": broker.certificate.read_bytes()},
        "kafka-login": {"password": PASSWORD.encode()},
    }
    deployed(values, secrets, arrived)
