"""The folder that a user sends: report.txt, and archives of what each part recorded.

Both are written as the check goes, so one that is killed leaves what it had.
"""

import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks.gpu_check.part import Verdict, note
from jitterscope.events.errors import InputError
from jitterscope.events.text import printable

MOST_ARCHIVES, ARCHIVE_BYTES = 4, 15 * 10**6
_ENTRY_BYTES = 300  # the most that zip adds to a file, with its name


class Report:
    def __init__(self, folder: Path) -> None:
        self.failures: list[str] = []
        self._folder, self._title = folder, ""
        self._counts: Counter[str] = Counter()
        self._archives = [folder / f"recordings-{number + 1}.zip" for number in range(MOST_ARCHIVES)]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for earlier in self._archives:
                earlier.unlink(missing_ok=True)
            self._file = (folder / "report.txt").open("w", encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write in {folder}: {error.strerror}") from None

    def close(self) -> None:
        self._file.close()

    def heading(self, title: str) -> None:
        self._write("\n" * bool(self._title) + title)
        self._title = title

    def add(self, verdict: Verdict) -> None:
        self._counts[verdict.status] += 1
        if verdict.status == "FAILED":
            self.failures.append(f"{self._title}: {verdict.text}")
        self._write(f"  {verdict.status:8}{printable(verdict.text)}")

    def summarize(self) -> None:
        counts = self._counts
        self.heading(f"{counts['ok']} ok, {counts['FAILED']} failed, {counts['skipped']} skipped")
        for failure in self.failures:
            self._write(f"  {printable(failure)[:240]}")
        self._write(f"The report and recordings are in {self._folder}")

    def save(self, part: str, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            room = ARCHIVE_BYTES - len(data) - len(data) // 1000 - _ENTRY_BYTES
            path = next((one for one in self._archives if _size(one) <= room), None)
            if path is None:
                self.add(note(f"the archives have no room for {name}"))
                continue
            with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(f"{part}/{name}", data)

    def _write(self, line: str) -> None:
        print(line, file=self._file, flush=True)
        print(line, flush=True)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
