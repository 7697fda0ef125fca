"""How long the history is kept, and how large it may grow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Retention:
    keep_ns: int = 90 * 86_400 * 10**9
    history_bytes: int = 2 * 2**30
    """For findings and runs."""
    evidence_bytes: int = 512 * 2**20
    """Half for findings' traces, and half for runs' samples."""

    def limit_bytes(self, part: str) -> int:
        return self.history_bytes if part == "history" else self.evidence_bytes // 2
