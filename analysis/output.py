"""A file that appears whole or not at all."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from jitterscope.collectors.reading.scratch import temporary
from jitterscope.events.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Zipped if its name ends in .gz."""
    try:
        with (
            _draft_of(path) as draft,
            gzip.open(draft, "wb", 3) if path.suffix.lower() == ".gz" else draft.open("wb") as out,
        ):
            yield cast(BinaryIO, out)
    except OSError as error:
        raise InputError(f"{path}: it cannot be written: {error.strerror or error}") from None


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        yield path  # such as /dev/stdout, which a rename would replace with a plain file
        return
    # Hidden, so that --watch leaves it alone.
    with temporary(path.with_name(f".jitterscope-{os.getpid()}.partial")) as draft:
        yield draft
        draft.replace(path)
