"""A blocking client of the daemon's HTTP API."""

import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, ProtocolError, SSLError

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
        self._pool, self._prefix = _pool(self.url, tls_ca, timeout_s)
        self._is_connected = False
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
        self._pool.close()

    def _attempt(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], expect: int
    ) -> bytes:
        try:
            response = self._exchange(method, path, body, headers)
        except HTTPError as error:
            raise _failure(self.url, error) from None
        if response.status == expect:
            return response.data
        reason = f"{self.url} answered {response.status}: {_explain(response)}"
        if response.status not in _PASSING:
            raise RefusedError(reason, response.status)
        with suppress(InvalidHeader, ValueError):
            raise UnreachableError(reason, retry_after_s=urllib3.Retry().get_retry_after(response) or 0)
        raise UnreachableError(reason)

    def _exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> urllib3.BaseHTTPResponse:
        was_connected, self._is_connected = self._is_connected, False
        try:
            # A redirect is never followed, as the token would go with it.
            response = self._pool.urlopen(
                method, self._prefix + path, body, headers, redirect=False, decode_content=False
            )
        except (ProtocolError, SSLError):
            if not was_connected:
                raise
            # A server may close an idle connection at any time, and that is no outage.
            return self._exchange(method, path, body, headers)
        self._is_connected = True
        return response


def _pool(url: str, tls_ca: Path | None, timeout_s: float) -> tuple[urllib3.HTTPConnectionPool, str]:
    """With the path before the routes. It connects directly, whatever proxy the environment names."""
    with suppress(ValueError):
        parts = urllib3.util.parse_url(url)
        if parts.auth is not None:
            raise InputError("the daemon's address takes no user or password; use --token-file")
        if parts.scheme == "http" and tls_ca:
            raise InputError(f"--tls-ca needs an address that begins with https://, not {url}")
        if parts.scheme in ("http", "https") and (parts.host or "").encode("idna"):
            tls = {"ssl_context": client_tls(tls_ca)} if parts.scheme == "https" else {}
            return urllib3.connection_from_url(url, timeout=timeout_s, retries=False, **tls), parts.path or ""
    raise InputError(f"{url!r} is no daemon's address; write it like http://127.0.0.1:9470")


def _failure(url: str, error: BaseException) -> InputError:
    while isinstance(error, HTTPError) and (cause := error.__cause__ or error.__context__):
        error = cause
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


def _explain(response: urllib3.BaseHTTPResponse) -> str:
    try:
        return msgspec.json.decode(response.data, type=_Problem).error
    except (msgspec.DecodeError, UnicodeError):
        return (response.reason or "") + (
            "" if response.status in _PASSING else "; is it a jitterscope daemon?"
        )
