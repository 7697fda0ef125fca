"""Reads the objects of one huge JSON array a chunk at a time, and gets past those that are broken."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.events.errors import InputError

MAX_RECORD_BYTES = 16 * 2**20
MAX_MALFORMED = 100_000
MAX_DEPTH = 500
"""Deeper JSON may pass, until the parser's stack is full."""

Record = TypeVar("Record")
_BETWEEN = re.compile(rb"[\s,\0]*")
_ANY_BOUNDARY = re.compile(rb"\}\s*,\s*(?=\{)")
_ARRAY_END = re.compile(rb'\}[\s,]*\]\s*(?=,\s*"[^"]{1,80}"\s*:|\}?\s*\Z)')
_LENIENT = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
_ESCAPE = re.compile(r'\\(u[0-9a-fA-F]{4}|["\\/bfnrt])?')
_fields_of = cache(msgspec.structs.fields)
BROKEN = (ValueError, ArithmeticError, msgspec.MsgspecError)


class ArrayStream(Generic[Record]):
    """`keys` matches the keys that a record may begin with. `salvage` makes what it can of a broken one."""

    def __init__(
        self, record: type[Record], keys: bytes, salvage: Callable[[bytes], list[Record]], file: TraceFile
    ) -> None:
        self._file = file
        self._many = msgspec.json.Decoder(list[record])  # type: ignore[valid-type]
        self._one = msgspec.json.Decoder(record)
        self._boundary = re.compile(rb'\}[\s,\0]*(?=\{\s*"(?:%s)"\s*:)' % keys)
        self._salvage = salvage
        self.closed = False
        self.rest = b""
        """Once it is read: what follows the array if it is closed, else the record that was cut off."""

    def read(self, data: bytes, chunks: Iterator[bytes]) -> Iterator[list[Record]]:
        """`data` begins just inside the array, and `chunks` follows it."""
        for chunk in chunks:
            data += chunk
            records, data = self._take(data, last=False)
            yield records
            if self.closed:
                break
            check_size(data)
        else:
            records, data = self._take(data, last=True)
            yield records
        self.rest = data
        self._file.skip("cut_off", bool(data) and not self.closed)

    def _take(self, data: bytes, *, last: bool) -> tuple[list[Record], bytes]:
        begin, records = _skip(data, 0), []
        if cut := self._last_boundary(data, begin):
            try:
                records = self._many.decode(b"".join([b"[", memoryview(data)[begin : cut.start() + 1], b"]"]))
                begin = cut.end()
            except BROKEN:
                pass
            else:
                if not last:
                    return records, data[begin:]
        boundary = self._boundary.search(data, begin)
        while (begin := _skip(data, begin)) < len(data):
            if boundary and boundary.start() < begin:
                boundary = self._boundary.search(data, begin)
            if data.startswith(b"]", begin):
                self.closed = True
                return records, data[begin + 1 :]
            end = self._take_one(data, begin, boundary, records, last=last)
            if end is None:
                break
            begin = end
        return records, data[begin:]

    def _last_boundary(self, data: bytes, begin: int) -> re.Match[bytes] | None:
        for pattern, reach in ((self._boundary, 2**12), (self._boundary, 2**18), (_ANY_BOUNDARY, 2**18)):
            if found := list(pattern.finditer(data, max(begin, len(data) - reach))):
                return found[-1]
        return None

    def _take_one(
        self, data: bytes, begin: int, boundary: re.Match[bytes] | None, records: list[Record], *, last: bool
    ) -> int | None:
        """Returns where the record ends, or None if that is not in sight."""
        if (
            boundary
            and boundary.start() - begin < 2**14
            and self._decode(data[begin : boundary.start() + 1], records)
        ):
            return boundary.end()
        # A boundary may be false, inside a record, so a real parser has the first word.
        end = _value_end(data, begin)
        if end is not None and (end < len(data) or last or data.endswith(b"}")):
            if not self._decode(data[begin:end], records):
                records += self._rescue(data[begin:end])
            return end
        if not last and (not boundary or len(data) - begin < 2**16):
            return None
        stop = boundary.start() + 1 if boundary else len(data)
        if closing := _ARRAY_END.search(data, begin, stop):
            stop = closing.start() + 1
        elif not boundary and not re.search(rb"\}\s*\}[\s,]*\Z", data[-64:]):
            return None
        records += self._rescue(data[begin:stop])
        return stop

    def _rescue(self, text: bytes) -> list[Record]:
        if not (records := self._salvage(text)):
            self._file.skip("malformed")
            if self._file.skipped["malformed"] > MAX_MALFORMED:
                raise InputError(
                    f"more than {MAX_MALFORMED:,} of its records are malformed, which is the limit"
                )
        return records

    def _decode(self, text: bytes, records: list[Record]) -> bool:
        try:
            records.append(self._one.decode(text))
        except BROKEN:
            return False
        return True


def _skip(data: bytes, begin: int) -> int:
    between = _BETWEEN.match(data, begin)
    return between.end() if between else begin


def _value_end(data: bytes, begin: int) -> int | None:
    """Where the JSON value at `begin` ends; None if it is broken or cut off."""
    reach = 2**11
    while True:
        try:
            return begin + _LENIENT.raw_decode(data[begin : begin + reach].decode("latin-1"))[1]
        except json.JSONDecodeError as error:
            starved = error.pos >= reach - 16 or error.msg.startswith("Unterminated")
            if not starved or begin + reach >= len(data):
                return None
        reach *= 8


def check_size(data: bytes) -> None:
    if len(data) > MAX_RECORD_BYTES:
        raise InputError(f"one JSON record is over the limit of {MAX_RECORD_BYTES >> 20} MiB")


def member(text: bytes, key: str) -> Any:
    """The value of the first key of that name, even in broken JSON; None if there is none to read."""
    for found in re.finditer(rb'"%s"\s*:\s*' % re.escape(key).encode(), text):
        if end := _value_end(text, found.end()):
            try:
                return json.loads(text[found.end() : end].decode(errors="replace"), strict=False)
            except ValueError:
                continue
    return None


def readable_fields(text: bytes, shape: type[msgspec.Struct]) -> dict[str, Any]:
    """Those fields of a struct that can still be read from JSON that is broken, or has values of odd types."""
    fields = {}
    for field in _fields_of(shape):
        if f'"{field.encode_name}"'.encode() in text:
            with suppress(*BROKEN):
                fields[field.name] = msgspec.convert(
                    member(text, field.encode_name), field.type, strict=False
                )
    return fields


def unquote(raw: bytes) -> str:
    r"""The inside of a string that may have been written with no escapes.

    >>> print(unquote(rb'a\utils\timer "b"'), unquote(rb'\u00b5s \"c\"'))
    a\utils\timer "b" µs "c"
    """
    text = raw.decode(errors="replace")
    if not all(escape[1] for escape in _ESCAPE.finditer(text)):
        return text
    return _ESCAPE.sub(lambda escape: str(json.loads(f'"{escape[0]}"')), text)
