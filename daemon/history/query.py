"""The parameters of a request to the history, checked. An empty one counts as not given."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self, get_args

from jitterscope.events.errors import InputError
from jitterscope.events.table import MAX_TIME_NS, NO_TIME
from jitterscope.processors.finding import State

DIMENSIONS = ("job", "team", "host", "gpu", "cause")
_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Cursor = tuple[str, int, str]
"""Where a page ended: the last finding's job, the time that it is ordered by, and its id."""


@dataclass(frozen=True)
class FindingsQuery:
    job: str = ""
    host: str = ""
    cause: str = ""
    state: str = ""
    id: str = ""
    since_ns: int | None = None
    newest_first: bool = False
    limit: int | None = None
    after: Cursor | None = None

    @classmethod
    def parse(cls, given: Mapping[str, str], now_ns: int) -> Self:
        """Raises InputError, as all here do."""
        return cls(
            job=text(given, "job"),
            host=text(given, "host"),
            cause=text(given, "cause").strip().lower(),
            state=choice(given, "state", get_args(State)),
            id=text(given, "id").strip(),
            since_ns=since_ns(given.get("since", ""), now_ns),
            newest_first=choice(given, "order", ("job", "newest")) == "newest",
            limit=limit(given),
            after=_parse_cursor(given["after"]) if given.get("after") else None,
        )


def text(given: Mapping[str, str], name: str) -> str:
    return given.get(name, "").encode(errors="replace").decode()


def choice(given: Mapping[str, str], name: str, choices: Sequence[str]) -> str:
    value = given.get(name, "").strip().lower()
    if value and value not in choices:
        raise InputError(f"{name} {value[:60]!r} is none of {', '.join(choices)}")
    return value


def limit(given: Mapping[str, str]) -> int | None:
    value = given.get("limit", "").strip()
    if value and not re.fullmatch("0*[1-9][0-9]{0,17}", value[:40]):
        raise InputError(f"limit {value[:60]!r} is no whole number above zero")
    return int(value[:40]) if value else None


def since_ns(value: str, now_ns: int) -> int | None:
    """A time with no zone is in UTC. A URL turns the zone's plus sign into a space.

    >>> since_ns("1.5h", 10**13), since_ns("1970-01-01T01:00:01 01:00", 0), since_ns("1970-01-02", 0)
    (4600000000000, 1000000000, 86400000000000)
    """
    if not (value := value.strip()):
        return None
    found = None
    span = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([a-z]+)", value.lower())
    if span and span[2] in _UNITS_S:
        found = now_ns - round(float(span[1]) * _UNITS_S[span[2]] * 1e9)
    elif "-" in value:
        with suppress(ValueError):
            moment = datetime.fromisoformat(re.sub(r"(:[0-9.]+) ([0-9:]+)$", r"\1+\2", value.upper()))
            found = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    if found is None:
        raise InputError(
            f"since {value[:60]!r} is no span and no time; write it like 30m, 7d, 2025-06-01 or 2025-06-01T12:00Z"
        )
    return min(max(found, NO_TIME), MAX_TIME_NS - 1)


def format_cursor(cursor: Cursor) -> str:
    """It needs no quoting in a URL or a shell.

    >>> _parse_cursor(format_cursor(("a/b c", -5, "9f")))
    ('a/b c', -5, '9f')
    """
    job, time_ns, finding_id = cursor
    return f"{finding_id.encode().hex()}.{time_ns}.{job.encode().hex()}"


def _parse_cursor(value: str) -> Cursor:
    with suppress(ValueError):
        finding_id, time_ns, job = value.strip().split(".")
        if abs(int(time_ns)) < 2**63:
            return bytes.fromhex(job).decode(), int(time_ns), bytes.fromhex(finding_id).decode()
    raise InputError(f"after {value[:60]!r} is not the `next` of an earlier answer")
