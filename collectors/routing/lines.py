"""Files with a JSON record on each line, or in an array."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.events.errors import InputError

Record = TypeVar("Record")
_MAX_LINE_BYTES = 2**28
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError)


def opening(file: TraceFile) -> bytes:
    """The start of the text if it may be JSON, and else nothing."""
    head = file.text_head.lstrip()
    return head if head[:1] in (b"{", b"[") else b""


def records(file: TraceFile, shape: type[Record]) -> Iterator[Record]:
    """Counts and skips invalid records. Raises InputError, with the first cause, if none is valid."""
    decoder = msgspec.json.Decoder(shape, strict=False)  # so that 1.0 is 1
    cause, any_valid = None, False
    try:
        texts = _whole(file)
    except _DECODE_ERRORS as error:
        texts, cause = None, error
    for text, ended in _lines(file) if texts is None else ((text, True) for text in texts):
        if text := text.strip().rstrip(b","):
            try:
                record = decoder.decode(text)
            except _DECODE_ERRORS as error:
                file.skip("malformed" if ended else "cut_off")
                cause = cause or error
            else:
                any_valid = True
                yield record
    if cause and not any_valid:
        raise InputError(f"none of its records can be read: {str(cause)[:200]}")


def _whole(file: TraceFile) -> list[bytes] | None:
    """The records of a file that is one document, or None if it begins with a record on a line."""
    first, *more = opening(file).splitlines() or [b""]
    if not (more or first.startswith(b"[")):
        return None  # the line may be longer than the head
    with suppress(*_DECODE_ERRORS):
        msgspec.json.decode(first, type=msgspec.Raw)
        return None
    return _unpacked(bytes(msgspec.json.decode(b"".join(file.text_chunks()), type=msgspec.Raw)))


def _unpacked(text: bytes) -> list[bytes]:
    """The items of an array, however nested. Anything else stays as it is."""
    if text.lstrip().startswith(b"["):
        with suppress(*_DECODE_ERRORS):
            items = msgspec.json.decode(text, type=list[msgspec.Raw])
            return [record for item in items for record in _unpacked(bytes(item))]
    return [text]


def _lines(file: TraceFile) -> Iterator[tuple[bytes, bool]]:
    partial_line = bytearray()
    for chunk in file.text_chunks():
        *whole, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        for line in whole:
            yield from ((text, True) for text in _unpacked(bytes(partial_line) + line))
            partial_line.clear()
        partial_line += rest
        if len(partial_line) > _MAX_LINE_BYTES:
            raise InputError(f"a line is over the limit of {_MAX_LINE_BYTES >> 20} MiB")
    yield from ((text, False) for text in _unpacked(bytes(partial_line)))
