"""Every way in which reading can lose a record or a file."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from jitterscope.events.text import printable

REASONS = {
    "untimed": "with no timestamp (a start of zero)",
    "negative_duration": "with a negative duration",
    "impossible_duration": "with an impossible duration (over 7 days)",
    "impossible_start": "with an impossible start time",
    "missing_field": "with a missing or unreadable name, time, duration or rank",
    "malformed": "too malformed to read",
    "cut_off": "where the file is cut off",
    "unmatched": "leaving a range that was never entered",
    "unjoined_telemetry": "of telemetry from a rank or a time with no kernels",
    "unreadable_file": "",
    "duplicate_file": "",
}


@dataclass
class Losses:
    """What was dropped, and the warnings that say so."""

    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def warn(self, path: Path, text: str) -> None:
        line = printable(f"{path}: {text}")
        if line not in self.warnings:
            self.warnings.append(line)

    def skip_records(self, path: Path, reason: str, count: int) -> None:
        if count:
            self.skipped[reason] += count
            self.warn(path, f"skipped {count:,} record{'' if count == 1 else 's'} {REASONS[reason]}")

    def skip_file(self, path: Path, reason: str, cause: str) -> None:
        self.skipped[reason] += 1
        self.warn(path, f"skipped: {cause}")

    def add(self, other: "Losses") -> None:
        self.skipped.update(other.skipped)
        self.warnings += other.warnings
