"""The real broker, shared by a session's tests. Each test keeps to a prefix of its own."""

import subprocess
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.broker import Broker, jars
from jitterscope.events.errors import InputError
from tests.needs import missing, program

USER, PASSWORD = "ada", "correct-horse-41"
_LOGIN = "org.apache.kafka.common.security"


def need_kafka():
    program("java")
    try:
        jars()
    except InputError as error:
        missing(str(error))


def secured(broker, access, sasl):
    address = broker.addresses["SASL_SSL" if sasl else "SSL"]
    return replace(access, brokers=address, tls_ca=broker.certificate, sasl=sasl, user=sasl and USER)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """`address` is open to all. `addresses` has SSL and SASL_SSL too, whose certificate is `certificate`."""
    need_kafka()
    folder = tmp_path_factory.mktemp("broker")
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *make.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    compiler = [program("java"), "-m", "jdk.compiler/com.sun.tools.javac.Main", "-d", folder / "plugins"]
    (clients,) = jars().glob("kafka-clients-*.jar")
    subprocess.run([*compiler, "-cp", clients, Path(__file__).with_name("HostedPolicy.java")], check=True)
    scram = ("SCRAM-SHA-256", "SCRAM-SHA-512")
    logins = {"PLAIN": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"'}
    logins |= dict.fromkeys(scram, "scram.ScramLoginModule required")
    properties = {
        "create.topic.policy.class.name": "HostedPolicy",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "both.pem",
        "sasl.enabled.mechanisms": ",".join(logins),
        # The user may do anything until a test sets rights on its own prefix.
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
    } | {
        f"listener.name.sasl_ssl.{name.lower()}.sasl.jaas.config": f"{_LOGIN}.{login};"
        for name, login in logins.items()
    }
    users = [f"--add-scram={name}=[name={USER},password={PASSWORD}]" for name in scram]
    with Broker(
        folder, listeners=["SSL", "SASL_SSL"], properties=properties, format_options=users
    ) as running:
        running.certificate = certificate
        yield running


@pytest.fixture
def access(broker):
    """The open listener, with a new prefix."""
    return Access(broker.address, f"test-{uuid.uuid4().hex[:8]}")
