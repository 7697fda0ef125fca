"""The attachments of one kind. They have a file and a limit of their own, so that they push out nothing else."""

from pathlib import Path

from msgspec.structs import asdict

from jitterscope.daemon.history.database import Database
from jitterscope.daemon.history.entries import Attachment, AttachmentKind

_SCHEMA = """
    CREATE TABLE attachments (
        key TEXT PRIMARY KEY, job TEXT, revision INTEGER, final INTEGER, recorded_ns INTEGER, data BLOB
    );
    CREATE INDEX attachments_by_age ON attachments (recorded_ns);
    CREATE INDEX unfinished ON attachments (recorded_ns) WHERE NOT final
"""
_COLUMNS = "key, job, revision, final, data"


class Attachments:
    def __init__(self, kind: AttachmentKind, path: Path | None) -> None:
        self._kind = kind
        self.database = Database(path, _SCHEMA)

    def put(self, entries: list[tuple[Attachment, int]]) -> None:
        with self.database.writing() as db:
            db.executemany(
                "INSERT OR REPLACE INTO attachments SELECT :key, :job, :revision, :final, :now, :data "
                "WHERE NOT EXISTS (SELECT 1 FROM attachments WHERE key = :key AND revision >= :revision)",
                [asdict(entry) | {"now": now_ns} for entry, now_ns in entries],
            )

    def get(self, key: str) -> Attachment | None:
        with self.database.reading() as db:
            row = db.execute(f"SELECT {_COLUMNS} FROM attachments WHERE key = ?", (key,)).fetchone()
        return Attachment(self._kind, *row) if row else None

    def unfinished(self) -> list[Attachment]:
        """The oldest first."""
        with self.database.reading() as db:
            rows = db.execute(f"SELECT {_COLUMNS} FROM attachments WHERE NOT final ORDER BY recorded_ns")
            return [Attachment(self._kind, *row) for row in rows]

    def remove_oldest(self, before_ns: int) -> int:
        """Returns how many it removed: one at most, as each may be large."""
        with self.database.writing() as db:
            oldest = "SELECT rowid FROM attachments WHERE recorded_ns < ? ORDER BY recorded_ns LIMIT 1"
            return db.execute(f"DELETE FROM attachments WHERE rowid IN ({oldest})", (before_ns,)).rowcount
