"""The table of findings, and the table of what each is charged to."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from jitterscope.daemon.history.entries import LossRow
from jitterscope.daemon.history.query import Cursor, FindingsQuery
from jitterscope.events.table import MAX_TIME_NS
from jitterscope.events.text import dated
from jitterscope.processors.finding import Finding
from jitterscope.processors.settings import SECOND

# Each index holds all that a query filters on, so that only the findings of the answer are read.
# Lost time is split into seconds and a rest, as 64 bits of nanoseconds hold only 292 GPU-years.
SCHEMA = """
    CREATE TABLE findings (
        number INTEGER PRIMARY KEY, id TEXT, detected_ns INTEGER, revision INTEGER, job TEXT, state TEXT,
        cause TEXT, until_ns INTEGER, opened_ns INTEGER, recorded_ns INTEGER, body BLOB, UNIQUE (id, detected_ns)
    );
    CREATE INDEX findings_by_job ON findings (job, detected_ns, id, state, cause, until_ns);
    CREATE INDEX findings_by_time ON findings (until_ns, id, state, cause);
    CREATE INDEX findings_by_age ON findings (recorded_ns);
    CREATE TABLE charges (
        dimension TEXT, key TEXT, job TEXT, finding INTEGER, until_ns INTEGER, lost_s INTEGER, lost_ns INTEGER,
        PRIMARY KEY (dimension, key, job, finding)
    ) WITHOUT ROWID;
"""
_STILL_OPEN = MAX_TIME_NS
"""The `until_ns` of an open finding."""
decode = msgspec.json.Decoder(Finding).decode


class _Charged(msgspec.Struct):
    """The part of a finding that its charges are made of. Removing one must not depend on the rest."""

    job: str
    cause: str
    hosts: list[str]
    gpus: list[str]
    lost_gpu_ns: int


class Page(NamedTuple):
    bodies: list[bytes]
    """Each finding's JSON, as it was stored."""
    next: Cursor | None


def put(db: sqlite3.Connection, finding: Finding, now_ns: int) -> None:
    number, revision, opened_ns = db.execute(
        "SELECT number, revision, opened_ns FROM findings WHERE id = ? AND detected_ns = ?",
        (finding.id, finding.detected_ns),
    ).fetchone() or (None, -1, None)
    if finding.revision <= revision:
        return
    if number is not None:
        _remove(db, number)
    number = db.execute(
        "INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        finding_row(finding, number, opened_ns, now_ns),
    ).lastrowid
    db.executemany("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?)", charge_rows(finding, number, now_ns))


def finding_row(
    finding: Finding, number: int | None, opened_ns: int | None, now_ns: int
) -> tuple[object, ...]:
    """`opened_ns` is when the history first saw it open, and stays NULL if it never did."""
    opened_ns = opened_ns or (now_ns if finding.state == "open" else None)
    return (
        *(number, finding.id, finding.detected_ns, finding.revision, finding.job, finding.state),
        *(finding.cause, _until_ns(finding, now_ns), opened_ns, now_ns, msgspec.json.encode(finding)),
    )


def charge_rows(finding: Finding, number: int | None, now_ns: int) -> list[tuple[object, ...]]:
    until_ns = _until_ns(finding, now_ns)
    return [(*key, finding.job, number, until_ns, *divmod(ns, SECOND)) for key, ns in _charges(finding)]


def remove_oldest(db: sqlite3.Connection, before_ns: int, most: int) -> int:
    """Of those that have closed. Returns how many there were."""
    rows = db.execute(
        "SELECT number FROM findings WHERE recorded_ns < ? AND state != 'open' ORDER BY recorded_ns LIMIT ?",
        (before_ns, most),
    ).fetchall()
    for (number,) in rows:
        _remove(db, number)
    return len(rows)


def page(db: sqlite3.Connection, query: FindingsQuery, most: int, now_ns: int) -> Page:
    clauses, values = _since(query.since_ns, now_ns)
    for column in ("job", "cause", "state", "id"):
        if value := getattr(query, column):
            clauses.append(f"{column} = ?")
            values.append(value)
    if query.host:
        clauses.append("number IN (SELECT finding FROM charges WHERE dimension = 'host' AND key = ?)")
        values.append(query.host)
    if query.state == "open":
        clauses.append(f"until_ns = {_STILL_OPEN}")
    time, order = ("until_ns", "until_ns DESC, id DESC") if query.newest_first else ("detected_ns", "1, 2, 3")
    if query.after:
        clauses.append(
            "(until_ns, id) < (?, ?)" if query.newest_first else "(job, detected_ns, id) > (?, ?, ?)"
        )
        values += query.after[1:] if query.newest_first else query.after
    rows = db.execute(
        f"SELECT job, {time}, id, number FROM findings {_index(query)} "
        f"WHERE {' AND '.join(clauses)} ORDER BY {order} LIMIT ?",
        (*values, most + 1),
    ).fetchall()
    found = (
        db.execute("SELECT body FROM findings WHERE number = ?", row[3:]).fetchone() for row in rows[:most]
    )
    return Page([row[0] for row in found if row], rows[most - 1][:3] if len(rows) > most else None)


def losses(db: sqlite3.Connection, by: str, since_ns: int | None, now_ns: int) -> list[LossRow]:
    clauses, values = _since(since_ns, now_ns)
    rows = db.execute(
        "SELECT key, count(*), count(DISTINCT job), sum(lost_s), sum(lost_ns) FROM charges "
        f"WHERE dimension = ? AND {' AND '.join(clauses)} GROUP BY key",
        ("job" if by == "team" else by, *values),
    )
    sums: dict[str, tuple[int, int, int]] = {}
    for key, findings, jobs, lost_s, lost_ns in rows:
        key = key.partition("/")[0] if by == "team" else key
        known = sums.get(key, (0, 0, 0))
        sums[key] = (known[0] + findings, known[1] + jobs, known[2] + lost_s * SECOND + lost_ns)
    return sorted(
        (LossRow(key, *own) for key, own in sums.items()), key=lambda row: (-row.lost_gpu_ns, row.key)
    )


def shares(total: int, keys: list[str]) -> Iterator[tuple[str, int]]:
    """Equal parts that add up.

    >>> dict(shares(8, ["a", "b", "c"]))
    {'a': 3, 'b': 3, 'c': 2}
    """
    distinct = sorted(set(keys))
    return ((key, (total + len(distinct) - 1 - place) // len(distinct)) for place, key in enumerate(distinct))


def _charges(finding: Finding | _Charged) -> Iterator[tuple[tuple[str, str], int]]:
    yield ("job", finding.job), finding.lost_gpu_ns
    yield ("cause", finding.cause), finding.lost_gpu_ns
    for dimension, keys in (("host", finding.hosts), ("gpu", finding.gpus)):
        for key, ns in shares(finding.lost_gpu_ns, keys):
            yield (dimension, key), ns


def _remove(db: sqlite3.Connection, number: int) -> None:
    (body,) = db.execute("SELECT body FROM findings WHERE number = ?", (number,)).fetchone()
    old = msgspec.json.decode(body, type=_Charged)
    db.executemany(
        "DELETE FROM charges WHERE dimension = ? AND key = ? AND job = ? AND finding = ?",
        [(*key, old.job, number) for key, _ in _charges(old)],
    )
    db.execute("DELETE FROM findings WHERE number = ?", (number,))


def _until_ns(finding: Finding, now_ns: int) -> int:
    """When it was last going on. If its clock tells no date, that is now."""
    if finding.state == "open":
        return _STILL_OPEN
    if not dated(finding.detected_ns):
        return now_ns
    lasted_ns = finding.lost_ns + (round(finding.lost_ns / finding.slowdown) if finding.slowdown > 0 else 0)
    return min(finding.end_ns or max(finding.start_ns + lasted_ns, finding.detected_ns), _STILL_OPEN - 1)


def _since(since_ns: int | None, now_ns: int) -> tuple[list[str], list[object]]:
    if since_ns is None:
        return ["1"], []
    closed = [f"until_ns < {_STILL_OPEN}"] if since_ns > now_ns else []
    return ["until_ns >= ?", *closed], [since_ns]


def _index(query: FindingsQuery) -> str:
    """SQLite knows nothing of how selective a filter is, and could pick an index that reads every row."""
    if query.id or (query.host and not query.job):
        return ""
    by_time = not query.job and (query.newest_first or query.state == "open")
    return f"INDEXED BY findings_by_{'time' if by_time else 'job'}"
