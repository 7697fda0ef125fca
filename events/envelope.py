"""What begins every stored or sent format: four letters, a 16-bit version, and the format's own fields."""

import struct
import zlib
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from jitterscope.events.errors import BadRecordError, FutureVersionError

T = TypeVar("T")
_ZSTD = pa.Codec("zstd")


class Envelope:
    def __init__(self, magic: bytes, fields: str = "") -> None:
        """`fields` are in the letters of `struct`, and little-endian."""
        self.magic, self._head = magic, struct.Struct(f"<4sH{fields}")
        self.size = self._head.size

    def head(self, version: int, *fields: int) -> bytes:
        return self._head.pack(self.magic, version, *fields)

    def read_head(self, data: bytes, what: str, newest: int) -> tuple[Any, ...]:
        """The version and the fields. Raises BadRecordError, or FutureVersionError past the `newest` version."""
        if len(data) < self.size or not data.startswith(self.magic):
            raise BadRecordError(f"{what} is not in jitterscope's format")
        fields = self._head.unpack_from(data)[1:]
        if fields[0] > newest:
            raise FutureVersionError(what, fields[0], newest)
        return fields


class ZstdEnvelope(Envelope):
    """Its two fields are the body's size and the CRC-32 of the zstd frame that follows."""

    def pack(self, version: int, body: bytes) -> bytes:
        packed: bytes = _ZSTD.compress(body, asbytes=True)
        return self.head(version, len(body), zlib.crc32(packed)) + packed

    def unpack(self, data: bytes, what: str, newest: int, most_bytes: int) -> tuple[int, bytes]:
        """The version and the body. Raises as `read_head` does."""
        version, size, checksum = self.read_head(data, what, newest)
        if size > most_bytes:
            raise BadRecordError(f"{what} unpacks to {size} bytes, over the limit of {most_bytes}")
        packed = memoryview(data)[self.size :]
        if not version or zlib.crc32(packed) != checksum:
            raise BadRecordError(f"{what} is cut short or corrupt: its checksum is wrong")
        try:
            # As bytes, since msgspec asks for the buffer again at every array, and Arrow's is slow to give it.
            return version, _ZSTD.decompress(packed, size, asbytes=True)
        except (OSError, ValueError, MemoryError) as error:
            raise BadRecordError(f"{what} is malformed: {error}") from None


def decode_body(decoder: msgspec.msgpack.Decoder[T], body: bytes | memoryview, what: str) -> T:
    """Raises BadRecordError."""
    try:
        return decoder.decode(body)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadRecordError(f"{what} is malformed: {error}") from None
