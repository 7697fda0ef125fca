"""Tests that need something from outside skip on a user's machine, and fail in CI."""

import csv
import os
import shutil
from pathlib import Path, PosixPath

import pytest

CORPUS = Path(os.environ.get("JITTERSCOPE_CORPUS", Path(__file__).parents[2] / "shared" / "traces"))
FIELD = Path(__file__).with_name("field")
"""Small inputs that we made after public bug reports, with their right answers."""
LISTED = list(
    csv.DictReader(Path(__file__).with_name("recordings.tsv").read_text().splitlines(), delimiter="\t")
)
"""Where each public recording comes from; docs/recordings.md explains it."""
SETS = {"/".join(row["here"].split("/")[:2]) for row in LISTED}


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


class Recordings(PosixPath):
    """The folder of recordings, which may hold only some. A test that asks for an absent one skips."""

    def __truediv__(self, name):
        path = Path(self, name)
        inside = path.parts[len(CORPUS.resolve().parts) :] if path.is_relative_to(CORPUS.resolve()) else None
        if inside and len(inside) > 1:
            assert "/".join(inside[:2]) in SETS, f"add the source of {path} to tests/recordings.tsv"
        if not path.exists():
            missing(f"{path} is absent; docs/recordings.md says where it comes from")
        return Recordings(path) if inside and len(inside) == 1 and path.is_dir() else path

    def glob(self, pattern):
        return list(Path(self).glob(pattern)) or missing(f"no recording matches {pattern} in {self}")
