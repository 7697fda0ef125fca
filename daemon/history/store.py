"""The history in SQLite. The embedded daemon has it in its data folder, and a worker has a copy of the topics."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import msgspec

from jitterscope.daemon.history import findings
from jitterscope.daemon.history.attachments import Attachments
from jitterscope.daemon.history.database import Database
from jitterscope.daemon.history.entries import (
    Attachment,
    AttachmentKind,
    Entry,
    FindingEntry,
    LossRow,
    Notice,
    Posted,
    RunEntry,
)
from jitterscope.daemon.history.query import FindingsQuery
from jitterscope.daemon.history.retention import Retention
from jitterscope.events.table import MAX_TIME_NS
from jitterscope.processors.finding import Finding

_SCHEMA = f"""
    {findings.SCHEMA}
    CREATE TABLE runs (
        job TEXT, received_ns INTEGER, revision INTEGER, recorded_ns INTEGER, body BLOB, UNIQUE (job, received_ns)
    );
    CREATE INDEX runs_by_age ON runs (recorded_ns);
    CREATE TABLE notices (
        id TEXT, detected_ns INTEGER, posted INTEGER, recorded_ns INTEGER, body BLOB, UNIQUE (id, detected_ns)
    );
    CREATE INDEX notices_by_age ON notices (recorded_ns);
    CREATE INDEX unposted ON notices (recorded_ns) WHERE posted < {Posted.CLOSING}
"""
_REMOVED_AT_ONCE = 64


class History:
    """For any thread. Each method may raise OSError."""

    def __init__(self, folder: Path | None, retention: Retention) -> None:
        """Writes nothing yet. Raises FutureVersionError."""
        self._retention = retention
        self._database = Database(folder and folder / "history.sqlite", _SCHEMA)
        self.attachments: dict[AttachmentKind, Attachments] = {
            kind: Attachments(kind, folder and folder / f"{kind}.sqlite") for kind in get_args(AttachmentKind)
        }
        self._parts: dict[str, tuple[Database, Callable[[int], int]]] = {
            "history": (self._database, self._remove_oldest),
            **{kind: (own.database, own.remove_oldest) for kind, own in self.attachments.items()},
        }
        self.used_bytes = dict.fromkeys(self._parts, 0)
        """As of the last `prune`."""
        self.evicted = Counter(dict.fromkeys(self._parts, 0))
        """Entries that went before their time, for want of room."""

    @property
    def times_damaged(self) -> int:
        return sum(database.times_damaged for database, _ in self._parts.values())

    def put(self, entries: Sequence[tuple[Entry, int]]) -> None:
        """Each entry comes with the time of its recording.

        Attachments go first, so that whoever sees a finding or a run also finds what belongs to it.
        """
        for kind, attachments in self.attachments.items():
            if own := [(one, ns) for one, ns in entries if isinstance(one, Attachment) and one.kind == kind]:
                attachments.put(own)
        with self._database.writing() as db:
            for entry, now_ns in entries:
                if isinstance(entry, FindingEntry):
                    findings.put(db, entry.finding, now_ns)
                elif isinstance(entry, RunEntry):
                    _put_run(db, entry, now_ns)
                elif isinstance(entry, Notice):
                    _put_notice(db, entry, now_ns)

    def page(self, query: FindingsQuery, most: int) -> findings.Page:
        with self._database.reading() as db:
            return findings.page(db, query, most, time.time_ns())

    def finding(self, finding_id: str) -> Finding | None:
        """The latest with that id."""
        query = FindingsQuery(newest_first=True, id=finding_id.encode(errors="replace").decode())
        return next(map(findings.decode, self.page(query, 1).bodies), None) if finding_id else None

    def open_findings(self) -> list[Finding]:
        return list(map(findings.decode, self.page(FindingsQuery(state="open"), 2**31).bodies))

    def losses(self, by: str, since_ns: int | None) -> list[LossRow]:
        with self._database.reading() as db:
            return findings.losses(db, by, since_ns, time.time_ns())

    def runs(self, job: str, most: int | None = None) -> list[bytes]:
        """The JSON of the newest runs, of all jobs if `job` is empty; the oldest of them first."""
        with self._database.reading() as db:
            rows = db.execute(
                f"SELECT rowid FROM runs WHERE {'job' if job else '?1'} = ?1 ORDER BY received_ns DESC, job LIMIT ?2",
                (job, most or -1),
            ).fetchall()
            found = (
                db.execute("SELECT body FROM runs WHERE rowid = ?", row).fetchone() for row in rows[::-1]
            )
            return [row[0] for row in found if row]

    def due_for_notice(self, open_for_ns: int, recorded_since_ns: int) -> list[Finding]:
        """The findings with no notice that are open, or closed lately, and have been open for that long."""
        with self._database.reading() as db:
            rows = db.execute(
                "SELECT body FROM findings WHERE number IN ("
                f"    SELECT number FROM findings WHERE until_ns = {MAX_TIME_NS}"
                "     UNION ALL SELECT number FROM findings WHERE recorded_ns >= ?"
                ") AND CASE state WHEN 'open' THEN ? ELSE recorded_ns END - opened_ns >= ? AND NOT EXISTS ("
                "    SELECT 1 FROM notices WHERE id = findings.id AND detected_ns = findings.detected_ns"
                ")",
                (recorded_since_ns, time.time_ns(), open_for_ns),
            )
            return [findings.decode(body) for (body,) in rows]

    def unposted(self) -> list[tuple[Finding, int]]:
        """Each finding as it is to be posted, opening or closing, and since when that has been due."""
        with self._database.reading() as db:
            rows = db.execute(
                f"SELECT CASE posted WHEN {Posted.NOTHING} THEN n.body ELSE f.body END, "
                f"CASE posted WHEN {Posted.NOTHING} THEN n.recorded_ns ELSE max(n.recorded_ns, f.recorded_ns) END "
                "FROM notices n INDEXED BY unposted CROSS JOIN findings f USING (id, detected_ns) "
                f"WHERE posted < {Posted.CLOSING} AND (posted = {Posted.NOTHING} OR state != 'open')"
            )
            return [(findings.decode(body), since_ns) for body, since_ns in rows]

    def prune(self, now_ns: int) -> None:
        """Removes what is too old, and then the oldest of what is too much, in short transactions."""
        for name, (database, remove_oldest) in self._parts.items():
            while remove_oldest(now_ns - self._retention.keep_ns):
                database.shrink()
            while (used := database.used_bytes()) > self._retention.limit_bytes(name):
                if not (removed := remove_oldest(MAX_TIME_NS)):
                    break
                self.evicted[name] += removed
                database.shrink()
            self.used_bytes[name] = used

    def sync(self) -> None:
        for database, _ in self._parts.values():
            database.sync()

    def close(self) -> None:
        for database, _ in self._parts.values():
            database.close()

    def _remove_oldest(self, before_ns: int) -> int:
        """An open finding stays, and so does the notice of any finding that does."""
        with self._database.writing() as db:
            ages = db.execute(
                "SELECT recorded_ns FROM findings WHERE recorded_ns < ?1 AND state != 'open' "
                "UNION ALL SELECT recorded_ns FROM runs WHERE recorded_ns < ?1 ORDER BY 1 LIMIT ?2",
                (before_ns, _REMOVED_AT_ONCE),
            ).fetchall()
            if not ages:
                return 0
            before_ns = ages[-1][0] + 1
            removed = findings.remove_oldest(db, before_ns, _REMOVED_AT_ONCE)
            removed += db.execute("DELETE FROM runs WHERE recorded_ns < ?", (before_ns,)).rowcount
            db.execute(
                "DELETE FROM notices WHERE recorded_ns < ? AND NOT EXISTS "
                "(SELECT 1 FROM findings WHERE id = notices.id AND detected_ns = notices.detected_ns)",
                (before_ns,),
            )
            return removed


def _put_run(db: sqlite3.Connection, entry: RunEntry, now_ns: int) -> None:
    db.execute(
        "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (job, received_ns) "
        "DO UPDATE SET revision = ?3, recorded_ns = ?4, body = ?5 WHERE revision < ?3",
        (entry.run.job, entry.run.received_ns, entry.revision, now_ns, msgspec.json.encode(entry.run)),
    )


def _put_notice(db: sqlite3.Connection, notice: Notice, now_ns: int) -> None:
    body = msgspec.json.encode(notice.finding) if notice.posted == Posted.NOTHING else None
    db.execute(
        "INSERT INTO notices VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id, detected_ns) "
        "DO UPDATE SET posted = ?3, recorded_ns = ?4, body = ?5 WHERE posted < ?3",
        (notice.finding.id, notice.finding.detected_ns, int(notice.posted), now_ns, body),
    )
