"""Writes that outlive a crash of the machine."""

import os
import re
from contextlib import suppress
from pathlib import Path


def replace(path: Path, data: bytes) -> None:
    """After a crash the file is either the old one or the new one."""
    # Numbered files share a draft, so that crashes leave one at most.
    draft = path.with_name("draft-" + re.sub(r"-[0-9]+$", "", path.name))
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
