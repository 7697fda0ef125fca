"""Where the brokers are and how to get in, for both clients; and why an attempt fails."""

import asyncio
import logging
import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from jitterscope.daemon.messages import KAFKA_LIBRARIES
from jitterscope.daemon.security import client_tls, read_secret
from jitterscope.daemon.sending.patience import UnreachableError
from jitterscope.events.errors import InputError

PASSWORD_VARIABLE = "JITTERSCOPE_KAFKA_PASSWORD"
_PROBE_MS = 5000

# A program that sets up no logging, such as `send`, says once what is wrong, and shows no line for each retry.
for _library in map(logging.getLogger, KAFKA_LIBRARIES):
    _library.addHandler(logging.NullHandler())
    if not _library.level:  # a root logger at `debug` would make them print the password
        _library.setLevel(logging.WARNING)


@dataclass(frozen=True)
class Access:
    """It holds no secret: the password is read anew for each client."""

    brokers: str
    """HOST:PORT, or several with commas."""
    prefix: str = "jitterscope"
    tls: bool = False
    tls_ca: Path | None = None
    sasl: str | None = None
    """PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."""
    user: str | None = None
    password_file: Path | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.prefix):
            raise InputError(
                f"--kafka-prefix {self.prefix!r} must be up to 200 letters, digits, '.', '_' or '-'"
            )
        if self.sasl and not self.user:
            raise InputError("--kafka-sasl needs --kafka-user")
        if not self.sasl and (self.user or self.password_file):
            raise InputError(
                "a Kafka user or password needs --kafka-sasl: plain, scram-sha-256 or scram-sha-512"
            )
        self.servers()
        self.security()

    def servers(self) -> list[str]:
        """
        >>> Access("kafka://a, [::1]:9093,").servers()
        ['a:9092', '[::1]:9093']
        """
        if "@" in self.brokers:
            raise InputError("--kafka takes no user or password; use --kafka-user and --kafka-password-file")
        pattern = r"(?:kafka://|plaintext://)?(\[[0-9a-f:.]+\]|[a-z0-9_][a-z0-9_.-]*)(?::([0-9]{1,5}))?/?"
        parts = self.brokers.lower().replace(",", " ").split()
        found = [match for part in parts if (match := re.fullmatch(pattern, part))]
        if (
            not parts
            or len(found) < len(parts)
            or any(match[1].isdigit() or not 0 < int(match[2] or 1) < 2**16 for match in found)
        ):
            raise InputError(f"--kafka {self.brokers!r} is no broker's address; write it like 127.0.0.1:9092")
        return [f"{match[1]}:{match[2] or 9092}" for match in found]

    def security(self) -> dict[str, Any]:
        """Options that kafka-python and aiokafka both take. They hold the password: never log them."""
        tls = self.tls or self.tls_ca is not None
        options: dict[str, Any] = {
            "security_protocol": ("SASL_" if self.sasl else "") + ("SSL" if tls else "PLAINTEXT"),
            "ssl_context": client_tls(self.tls_ca) if tls else None,
        }
        if self.sasl:
            options["sasl_mechanism"] = self.sasl
            options["sasl_plain_username"] = self.user
            options["sasl_plain_password"] = self._password()
        return options

    def client_options(self) -> dict[str, Any]:
        return {"bootstrap_servers": self.servers(), "client_id": "jitterscope", **self.security()}

    def reader(self) -> Any:
        """A consumer in no group."""
        return AIOKafkaConsumer(
            **self.client_options(),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=200,
            request_timeout_ms=10_000,
        )

    def probe(self) -> None:
        """Raises UnreachableError, or InputError where waiting cannot help.

        The clients only time out, whatever the cause. One bare connection tells it.
        """

        async def ask_all() -> list[InputError | None]:
            return await asyncio.gather(*map(self._ask, self.servers()))

        failures = asyncio.run(ask_all())
        if all(failures):
            raise min(filter(None, failures), key=lambda failure: isinstance(failure, UnreachableError))

    async def _ask(self, server: str) -> InputError | None:
        host, _, port = server.rpartition(":")
        where, security = f"the Kafka broker at {server}", self.security()
        try:
            link = await create_conn(host.strip("[]"), int(port), request_timeout_ms=_PROBE_MS, **security)
            try:
                await link.send(MetadataRequest([]))
            finally:
                link.close()
        except ssl.SSLCertVerificationError as error:
            return InputError(
                f"the certificate of {where} is not trusted: {error.verify_message}; "
                "check the host's name, or give the certificate's authority with --kafka-tls-ca"
            )
        except errors.SaslAuthenticationFailed:
            return InputError(f"{where} refused user {self.user}: wrong user name or password ({self.sasl})")
        except errors.UnsupportedSaslMechanismError:
            return InputError(f"{where} does not offer {self.sasl}; give another --kafka-sasl")
        except errors.IllegalSaslStateError:
            return InputError(f"{where} does not use SASL on this port; leave out --kafka-sasl")
        except TimeoutError:
            return UnreachableError(f"cannot reach {where}: no answer in {_PROBE_MS // 1000} s")
        except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
            tls = "no TLS" if security["ssl_context"] else "TLS (--kafka-tls)"
            wants = tls if self.sasl else f"{tls} or SASL (--kafka-sasl)"
            return UnreachableError(f"cannot reach {where}: it hung up; it may want {wants}")
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else getattr(error, "strerror", None) or error
            return UnreachableError(f"cannot reach {where}: {cause}")
        return None

    def _password(self) -> str:
        if not self.password_file:
            if password := os.environ.get(PASSWORD_VARIABLE, "").rstrip("\r\n"):
                return password
            raise InputError(
                f"--kafka-sasl needs a password: give --kafka-password-file, or set {PASSWORD_VARIABLE}"
            )
        password = read_secret(self.password_file, "password")
        if not password or re.search("[\0\r\n\ufffd]", password):
            raise InputError(
                f"the password file {self.password_file} must hold one line of UTF-8, the password"
            )
        return password
