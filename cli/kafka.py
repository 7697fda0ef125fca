"""The options for Kafka."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jitterscope.cli import parse
from jitterscope.cli.options import option_with_variable, together

if TYPE_CHECKING:
    from jitterscope.daemon.kafka.access import Access
    from jitterscope.daemon.kafka.topics import Layout


session_timeout = option_with_variable(
    "--kafka-session-timeout",
    "session_s",
    default="6s",
    type=parse.SECONDS.within("2s", "30m"),
    help="A worker that is silent for this long is replaced.",
)


@dataclass(frozen=True)
class Kafka:
    """Where the brokers are and how to get in, for workers and senders."""

    brokers: str | None
    prefix: str
    tls: bool
    ca_file: Path | None
    sasl: str | None
    user: str | None
    password_file: Path | None

    def access(self) -> "Access | None":
        if self.brokers is None:
            return None
        from jitterscope.daemon.kafka.access import Access

        sasl = self.sasl and self.sasl.upper()
        return Access(self.brokers, self.prefix, self.tls, self.ca_file, sasl, self.user, self.password_file)


kafka_options = together(
    "kafka",
    Kafka,
    option_with_variable(
        "--kafka", "brokers", metavar="HOST:PORT", help="A Kafka broker, or several with commas."
    ),
    option_with_variable(
        "--kafka-prefix", "prefix", metavar="NAME", default="jitterscope", help="Begins the topics' names."
    ),
    option_with_variable("--kafka-tls", "tls", is_flag=True, help="Speak TLS to Kafka."),
    option_with_variable(
        "--kafka-tls-ca",
        "ca_file",
        type=parse.FILE,
        help="Speak TLS to Kafka, and trust these certificates (PEM).",
    ),
    option_with_variable(
        "--kafka-sasl",
        "sasl",
        type=click.Choice(["plain", "scram-sha-256", "scram-sha-512"], case_sensitive=False),
        help="How to log in to Kafka.",
    ),
    option_with_variable("--kafka-user", "user", metavar="NAME", help="The user for SASL."),
    option_with_variable(
        "--kafka-password-file",
        "password_file",
        type=parse.FILE,
        help="Holds the password for SASL. Or set JITTERSCOPE_KAFKA_PASSWORD.",
    ),
)


@dataclass(frozen=True)
class NewTopics:
    partitions: int | None
    replication: int | None
    retention_s: float | None

    def layout(self) -> "Layout":
        from jitterscope.daemon.kafka.topics import Layout

        return Layout(
            self.partitions, self.replication, round(self.retention_s * 1000) if self.retention_s else None
        )


topic_options = together(
    "topics",
    NewTopics,
    option_with_variable(
        "--kafka-partitions",
        "partitions",
        type=parse.Count(1, 4096),
        show_default="8",
        help="For new topics: the most workers that can share the work.",
    ),
    option_with_variable(
        "--kafka-replication",
        "replication",
        type=parse.Count(1, 100),
        show_default="the brokers, up to 3",
        help="For new topics: the copies of each message.",
    ),
    option_with_variable(
        "--kafka-retention",
        "retention_s",
        show_default="1h",
        type=parse.SECONDS.within("1m", "3650d"),
        help="For new topics: how long events and summaries are kept.",
    ),
)
