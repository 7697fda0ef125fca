"""A blocking client of the daemon's HTTP API."""

import http.client
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec

from jitterscope.daemon.security import client_tls, read_token
from jitterscope.daemon.sending.patience import Patience, RefusedError, UnreachableError
from jitterscope.events.errors import InputError

__all__ = ["Client", "RefusedError", "UnreachableError"]

_TIMEOUT_S = 30.0
_PASSING = {408, 502, 503, 504}
_NOT_TLS = {"WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"}


class _Problem(msgspec.Struct):
    error: str


class Client:
    """Keeps one connection, and repeats a request for `patience_s` while the daemon is away or busy."""

    def __init__(
        self,
        url: str,
        *,
        token_file: Path | None = None,
        tls_ca: Path | None = None,
        patience_s: float = 0.0,
        on_wait: Callable[[str], None] = lambda reason: None,
    ) -> None:
        """`on_wait` hears the reason when a request first has to be repeated."""
        self.url = (url if "://" in url else f"http://{url}").strip().rstrip("/")
        timeout_s = min(max(patience_s, 5.0), _TIMEOUT_S) if patience_s else _TIMEOUT_S
        self._connection, self._prefix = _connection(self.url, tls_ca, timeout_s)
        self._headers = {"Authorization": f"Bearer {read_token(token_file)}"} if token_file else {}
        self._patience = Patience(patience_s, on_wait)

    def request(
        self, method: str, path: str, body: bytes | None = None, content_type: str = "", expect: int = 200
    ) -> bytes:
        """The answer's body. Raises UnreachableError or RefusedError. Every route is safe to repeat."""
        headers = self._headers | ({"Content-Type": content_type} if content_type else {})
        return self._patience.persist(lambda: self._attempt(method, path, body, headers, expect))

    def interrupt(self) -> None:
        """From any thread: repeat no request from now on."""
        self._patience.interrupted.set()

    def close(self) -> None:
        self._connection.close()

    def _attempt(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], expect: int
    ) -> bytes:
        try:
            response, answer = self._exchange(method, path, body, headers)
        except (OSError, http.client.HTTPException) as error:
            raise _failure(self.url, error) from None
        if response.status == expect:
            return answer
        reason = f"{self.url} answered {response.status}: {_explain(response, answer)}"
        if response.status not in _PASSING:
            raise RefusedError(reason, response.status)
        wait = response.getheader("Retry-After", "")
        raise UnreachableError(reason, retry_after_s=int(wait) if wait.isdecimal() else 0)

    def _exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> tuple[http.client.HTTPResponse, bytes]:
        reused = self._connection.sock is not None
        try:
            self._connection.request(method, self._prefix + path, body, headers)
            response = self._connection.getresponse()
            return response, response.read()
        except BaseException as error:
            self._connection.close()
            # A server may close an idle connection at any time, and that is no outage.
            if reused and isinstance(error, ConnectionError | ssl.SSLEOFError):
                return self._exchange(method, path, body, headers)
            raise


def _connection(url: str, tls_ca: Path | None, timeout_s: float) -> tuple[http.client.HTTPConnection, str]:
    with suppress(ValueError, http.client.InvalidURL):
        parts = urlsplit(url)
        if parts.username is not None:
            raise InputError("the daemon's address takes no user or password; use --token-file")
        host, prefix = (parts.hostname or "").encode("idna").decode(), quote(parts.path, safe="/%")
        if host and parts.scheme == "https":
            context = client_tls(tls_ca)
            secure = http.client.HTTPSConnection(host, parts.port or 443, timeout=timeout_s, context=context)
            return secure, prefix
        if host and parts.scheme == "http":
            if tls_ca:
                raise InputError(f"--tls-ca needs an address that begins with https://, not {url}")
            return http.client.HTTPConnection(host, parts.port or 80, timeout=timeout_s), prefix
    raise InputError(f"{url!r} is no daemon's address; write it like http://127.0.0.1:9470")


def _failure(url: str, error: BaseException) -> InputError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return InputError(
            f"the certificate of {url} is not trusted: {error.verify_message}; "
            "check the host's name, or give the certificate's authority with --tls-ca"
        )
    if isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS:
        return InputError(f"{url} does not speak TLS; try http://")
    hint = "; check the address, and that `jitterscope serve` runs there"
    if isinstance(error, ConnectionResetError) and url.startswith("http:"):
        hint += " (with TLS, the address begins with https://)"
    return UnreachableError(f"cannot reach {url}: {getattr(error, 'strerror', None) or error}", hint)


def _explain(response: http.client.HTTPResponse, answer: bytes) -> str:
    try:
        return msgspec.json.decode(answer, type=_Problem).error
    except (msgspec.DecodeError, UnicodeError):
        return response.reason + ("" if response.status in _PASSING else "; is it a jitterscope daemon?")
