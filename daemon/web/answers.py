"""What every way of serving a request shares: who may write, and the answer to each failure."""

import hmac
import logging
from typing import NamedTuple

import msgspec

from jitterscope.daemon.history.routes import NotFoundError
from jitterscope.daemon.hosting.host import CoreError, OverLimitError, UnavailableError
from jitterscope.events.errors import InputError

log = logging.getLogger(__name__)

_RESULTS = {
    401: "unauthorized",
    413: "too_large",
    422: "core_error",
    429: "over_limit",
    500: "core_error",
    503: "unavailable",
}
_STATUSES = {InputError: 400, NotFoundError: 404, CoreError: 422, OverLimitError: 429, UnavailableError: 503}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Failure(NamedTuple):
    status: int
    message: str

    @property
    def headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json", **_HEADERS.get(self.status, {})}

    @property
    def body(self) -> bytes:
        return msgspec.json.encode({"error": self.message.encode(errors="replace").decode()})


def failure_of(error: Exception, request: str) -> Failure:
    """It logs an error that no host is meant to raise."""
    if status := next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None):
        return Failure(status, str(error))
    log.error("failed on %s; please report this bug", request, exc_info=error)
    return Failure(500, "jitterscope failed on the request; the daemon's messages say why")


def write_result(status: int) -> str:
    """The label under which `writes_total` counts it."""
    return "ok" if status < 300 else _RESULTS.get(status, "malformed")


def is_authorized(authorization: str, token: str | None) -> bool:
    if token is None:
        return True
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and given.isascii() and hmac.compare_digest(given.strip(), token)
