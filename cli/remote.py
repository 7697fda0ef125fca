"""The options of the commands that talk to a daemon."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urlencode

import click

from jitterscope.cli import output, parse
from jitterscope.cli.kafka import Kafka, kafka_options
from jitterscope.cli.options import DEFAULT_ADDRESS, Decorator, option_with_variable, together
from jitterscope.events.errors import InputError

if TYPE_CHECKING:
    from jitterscope.daemon.kafka.sender import KafkaSender
    from jitterscope.daemon.sending.sender import HttpSender

T = TypeVar("T")


to = option_with_variable("--to", "url", metavar="URL", help="The daemon's address.")
from_url = option_with_variable(
    "--from", "url", metavar="URL", default=f"http://{DEFAULT_ADDRESS}", help="The daemon's address."
)
token_file = option_with_variable(
    "--token-file", type=parse.FILE, help="Holds the daemon's token for writes."
)
tls_ca = option_with_variable(
    "--tls-ca", type=parse.FILE, help="Trust these certificates (PEM) for https, in place of the system's."
)
since = click.option(
    "--since", metavar="WHEN", help="Only what was going on since then: a span such as 7d, or an ISO time."
)
limit = click.option("--limit", type=parse.Count(1, 10**9), help="At most this many.")


def retry_for(default: str, help: str) -> Decorator:
    return option_with_variable("--retry-for", "patience_s", type=parse.SECONDS, default=default, help=help)


@dataclass(frozen=True)
class Api:
    url: str
    token_file: Path | None
    tls_ca: Path | None

    def request(self, method: str, route: str, **query: object) -> bytes:
        """A parameter that is None is left out."""
        from jitterscope.daemon.sending.client import Client

        given = {name: value for name, value in query.items() if value is not None}
        route += f"?{urlencode(given, errors='replace', quote_via=quote)}" if given else ""
        with closing(Client(self.url, token_file=self.token_file, tls_ca=self.tls_ca)) as client:
            return client.request(method, route)

    def call(self, method: str, route: str, answer_type: type[T], **query: object) -> tuple[bytes, T]:
        """The answer as it came, with any fields that this release does not know, and decoded."""
        import msgspec

        answer = self.request(method, route, **query)
        try:
            return answer, msgspec.json.decode(answer, type=answer_type)
        except (ValueError, msgspec.DecodeError):
            raise self.not_understood() from None

    def not_understood(self) -> InputError:
        return InputError(f"cannot read the answer of {self.url}; is it a jitterscope daemon?")


api_options = together("api", Api, from_url, token_file, tls_ca)


def write_json(answer: bytes) -> None:
    import json

    output.say(json.dumps(json.loads(answer), indent=2))


@dataclass(frozen=True)
class Destination:
    """Where batches go: to a daemon, or to Kafka."""

    url: str | None
    token_file: Path | None
    tls_ca: Path | None
    kafka: Kafka

    def sender(
        self,
        patience_s: float,
        on_wait: Callable[[str], None] = lambda reason: None,
        *,
        create_topics: bool = False,
    ) -> "HttpSender | KafkaSender":
        """It connects on its first batch, and its `url` says where to."""
        access = self.kafka.access()
        if access and self.url is None:
            from jitterscope.daemon.kafka.sender import KafkaSender

            return KafkaSender(access, create_topics=create_topics, patience_s=patience_s, on_wait=on_wait)
        if self.url is not None and not access:
            from jitterscope.daemon.sending.sender import HttpSender

            return HttpSender(
                self.url,
                token_file=self.token_file,
                tls_ca=self.tls_ca,
                patience_s=patience_s,
                on_wait=on_wait,
            )
        raise InputError(
            "give one of --to URL and --kafka HOST:PORT (or of JITTERSCOPE_TO and JITTERSCOPE_KAFKA)"
        )


destination_options = together("destination", Destination, to, token_file, tls_ca, kafka_options)
