"""A file as a reader sees it: unzipped, in chunks, with somewhere to count what is lost."""

import codecs
import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from jitterscope.collectors.reading.scratch import scratch_folder
from jitterscope.collectors.reading.skips import REASONS
from jitterscope.collectors.reading.sorting import sort_into_tables
from jitterscope.collectors.reading.spool import Spool, writing_temporary
from jitterscope.collectors.reading.timeline import Timeline
from jitterscope.events.errors import InputError

HELD_ROWS = 2**18
"""So many rows stay in memory: of a file while it is read, and afterwards of all the files together."""
CHUNK_BYTES = 2**20
HEAD_BYTES = 2**16
MAX_GZIP_RATIO = 200
"""Real traces unpack to 10 to 40 times their size."""
GZIP_ALLOWANCE_BYTES = 32 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"


class TraceFile:
    def __init__(self, path: Path, *, detail: bool = True) -> None:
        self.path = path
        self.detail = detail
        """False if only GPU work and what launched it is wanted. A reader may then leave out the rest."""
        self.spool: Spool | None = None
        """Where rows wait that are too many to hold."""
        self.companions: list[TraceFile] = []
        """The other files of a recording that has several."""
        self.skipped: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.cut_off = False
        self.on_read: Callable[[int], None] = lambda position: None
        self._digest: str | None = None

    def skip(self, reason: str, count: int = 1) -> None:
        """Counts dropped records under one of `skips.REASONS`."""
        assert reason in REASONS, reason
        self.skipped[reason] += int(count)

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def make_room(self, timelines: Collection[Timeline]) -> None:
        """Moves their `rows` to the spool if they are many. A reader that streams calls it after each piece."""
        if self.spool and sum(len(rows) for timeline in timelines for rows in timeline.rows) >= HELD_ROWS:
            for timeline in timelines:
                sort_into_tables(timeline, self.spool, detail=self.detail)

    def adopt(self, paths: Iterable[Path]) -> None:
        """Adds companions that the recording cannot be read without, though the user did not name them."""
        known = {companion.path for companion in self.companions}
        self.companions += [TraceFile(path, detail=self.detail) for path in sorted(set(paths) - known)]

    def parts(self, readable: Callable[["TraceFile"], bool]) -> Iterator["TraceFile"]:
        """This file, and those of its companions that can be read. The others are counted."""
        yield self
        for companion in self.companions:
            if readable(companion):
                yield companion
            elif companion.head.strip():
                companion.skip("malformed")

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB of the content."""
        with self.path.open("rb") as stream:
            return next(_at_least(HEAD_BYTES, self._unpacked(stream, HEAD_BYTES)), b"")[:HEAD_BYTES]

    @cached_property
    def text_head(self) -> bytes:
        """`head` as UTF-8, if it is in UTF-16 or has a byte-order mark."""
        return b"".join(as_utf8(self.head, [self.head]))

    @property
    def zipped(self) -> bool:
        with self.path.open("rb") as stream:
            return stream.read(2) == _GZIP_MAGIC

    def chunks(self) -> Iterator[bytes]:
        """The content, as far as it can be unpacked."""
        digest = hashlib.sha256()
        with self.path.open("rb") as stream:
            for chunk in _at_least(CHUNK_BYTES // 2, self._unpacked(stream, CHUNK_BYTES)):
                digest.update(chunk)
                self.on_read(stream.tell())
                yield chunk
        self._digest = digest.hexdigest()

    def text_chunks(self) -> Iterator[bytes]:
        return as_utf8(self.head, self.chunks())

    def content(self) -> bytes:
        return b"".join(self.chunks())

    def digest(self) -> str:
        """A hash of the content, zipped or not, and that of the companions."""
        if self._digest is None:
            for _ in self.chunks():
                pass
        parts = sorted(companion.digest() for companion in self.companions)
        return hashlib.sha256(" ".join([str(self._digest), *parts]).encode()).hexdigest()

    @contextmanager
    def unzipped(self) -> Iterator[Path]:
        """A path to the content, for libraries that must seek."""
        if not self.zipped:
            yield self.path
            return
        with scratch_folder() as folder:
            with (folder / "unzipped").open("wb", buffering=0) as copy:
                for chunk in self.chunks():
                    with writing_temporary():
                        while chunk:
                            chunk = chunk[copy.write(chunk) :]
            yield folder / "unzipped"

    def _unpacked(self, stream: BinaryIO, size: int) -> Iterator[bytes]:
        data = stream.read(size)
        if not data.startswith(_GZIP_MAGIC):
            while data:
                yield data
                data = stream.read(size)
            return
        # Not the gzip module: it withholds what it has unpacked when it meets the cut.
        unpacker, total = zlib.decompressobj(31), 0
        while True:
            before = unpacker.copy()
            try:
                chunk = unpacker.decompress(data, size)
            except zlib.error:
                self.cut_off = True
                yield _until_error(before.decompress, data)
                return
            total += len(chunk)
            packed = stream.tell() - len(unpacker.unconsumed_tail)
            if total > GZIP_ALLOWANCE_BYTES + MAX_GZIP_RATIO * packed:
                raise InputError(
                    f"it unpacks to over {MAX_GZIP_RATIO} times its size, which is the limit for gzip; "
                    "if you trust it, gunzip it first"
                )
            if chunk:
                yield chunk
            if unpacker.eof:
                data = unpacker.unused_data + stream.read(2)
                if not data.startswith(_GZIP_MAGIC):
                    self.cut_off |= bool(data.strip(b"\0\r\n"))
                    return
                unpacker = zlib.decompressobj(31)
            elif not (data := unpacker.unconsumed_tail or stream.read(size // 8)) and not chunk:
                self.cut_off = True
                return


def as_utf8(head: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Undoes a byte-order mark and UTF-16, which Windows' shells and spreadsheets write."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif head.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    elif len(head) >= 8 and not any(head[1:8:2]) and all(head[0:8:2]):
        encoding = "utf-16-le"
    elif len(head) >= 8 and not any(head[0:8:2]) and all(head[1:8:2]):
        encoding = "utf-16-be"
    else:
        return iter(chunks)
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))


def _at_least(size: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
    held, length = [], 0
    for piece in pieces:
        held.append(piece)
        if (length := length + len(piece)) >= size:
            yield b"".join(held)
            held, length = [], 0
    if length:
        yield b"".join(held)


def _until_error(unpack: Callable[[bytes], bytes], data: bytes) -> bytes:
    """What lies before the fault, which is less than a chunk."""
    parts = []
    for index in range(len(data)):
        try:
            parts.append(unpack(data[index : index + 1]))
        except zlib.error:
            break
    return b"".join(parts)
