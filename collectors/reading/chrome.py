"""The events of Chrome's JSON format, as writers really produce them."""

import re
import zlib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Any

import msgspec
import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.jsonstream import ArrayStream, check_size, unquote
from jitterscope.events.errors import InputError
from jitterscope.events.table import MAX_TIME_NS, Ints

Int = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_MAX_US = MAX_TIME_NS // 1000
_KEYS = rb"ph|name|cat|pid|tid|ts|dur|args|bp"
_OPENING = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_NUMBER = rb'"?(-?\d{1,30}(?:[.,]\d{1,30})?(?:[eE][-+]?\d{1,3})?)"?\s*[,}\r\n]'
_TIMES = {key: re.compile(rb'"%s"\s*:\s*%s' % (key.encode(), _NUMBER)) for key in ("ts", "dur")}
_WORDS = {
    key: re.compile(rb'"%s"\s*:\s*(?:"([^"]{0,200})"|(-?\d{1,30}))' % key.encode())
    for key in ("ph", "cat", "pid", "tid")
}
_NAME_KEY = re.compile(rb'"name"\s*:\s*"')
_NAME = re.compile(rb'"name"\s*:\s*"(.*?)"\s*(?:,\s*"(?:%s|id|s)"\s*:|\}[\s,]*\Z)' % _KEYS, re.DOTALL)
_ARGS = re.compile(rb'"args"\s*:\s*(?=\{)')
_RESTART = re.compile(rb'(?=\{\s*"ph"\s*:)')


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str | None = ""
    name: str | None = None
    pid: int | str | None = 0
    tid: int | str | None = 0
    ts: int | Decimal | None = None
    """Microseconds. A float cannot hold an epoch time to the nanosecond."""
    dur: float | None = None
    args: msgspec.Raw = msgspec.Raw(b"{}")


class ChromeFile:
    def __init__(self, file: TraceFile) -> None:
        self._file, self._chunks, data = file, file.text_chunks(), b""
        while not (opening := _OPENING.search(data)):
            check_size(data)
            if (chunk := next(self._chunks, None)) is None:
                raise InputError("it is JSON, but holds no traceEvents; it is cut off, or is no trace")
            data += chunk
        self._data = data[opening.end() :]
        self.metadata = data[: opening.start()]
        """The text around the events. What follows them is added once they are read."""

    def events(self) -> Iterator[list[Event]]:
        stream = ArrayStream(Event, _KEYS, _salvage, self._file)
        yield from stream.read(self._data, self._chunks)
        if stream.closed:
            self.metadata += stream.rest
            for chunk in self._chunks:
                self.metadata += chunk
                check_size(self.metadata)
        elif self.metadata:  # only a bare array may be left open
            self._file.cut_off = True


def _salvage(text: bytes) -> list[Event]:
    """A writer that was interrupted may have begun the next event inside this one."""
    return [event for piece in _RESTART.split(text) if (event := _fields(piece)).ph or event.cat]


def _fields(text: bytes) -> Event:
    """Picks the fields out of an event that is not valid JSON, or has values of odd types."""
    fields: dict[str, Any] = {}
    if args := _ARGS.search(text):
        fields["args"] = msgspec.Raw(text[args.end() :])
        if _TIMES["ts"].search(text, 0, args.start()):
            text = text[: args.start()] + b'"args":' + text[args.end() :].partition(b"}")[2]
    if (key := _NAME_KEY.search(text)) and (name := _NAME.match(text, key.start())):
        fields["name"] = unquote(name[1])
        text = text[: name.start(1)] + text[name.end(1) :]
    for field, pattern in _WORDS.items():
        if found := pattern.search(text):
            is_id = found[2] and field in ("pid", "tid")
            fields[field] = int(found[2]) if is_id else (found[1] or b"").decode(errors="replace")
    for field, kind in (("ts", Decimal), ("dur", float)):
        if found := _TIMES[field].search(text):
            fields[field] = kind(found[1].decode().replace(",", "."))
    return Event(**fields)


def starts_ns(events: Sequence[Event]) -> Ints:
    """Exact. A time that does not fit becomes MAX_TIME_NS, and so is dropped later."""
    times: list[Any] = [event.ts for event in events]
    try:
        if min(times) > -_MAX_US and max(times) < _MAX_US:
            return np.array([round(time * 1000) for time in times], np.int64)
    except ArithmeticError:
        pass
    fits = [Decimal(time).is_finite() and -_MAX_US < time < _MAX_US for time in times]
    return np.array([round(t * 1000) if fit else MAX_TIME_NS for t, fit in zip(times, fits, strict=True)])


def durations_ns(events: Sequence[Event]) -> Ints:
    micros = np.array([event.dur for event in events], float)
    return np.asarray(np.rint(np.clip(micros, -_MAX_US, _MAX_US) * 1000), np.int64)


def ids(values: Sequence[int | str | None]) -> Ints:
    """Process or thread ids as numbers.

    >>> ids([7, "7", "stream 7", -1]).tolist()
    [7, 7, 7, -1]
    """
    numbers = {value: _id(value) for value in set(values)}
    return np.array([numbers[value] for value in values], np.int64)


def _id(value: int | str | None) -> int:
    if number := re.fullmatch(r"\D{0,40}?(-?[0-9]{1,18})\s*", str(value)):
        return int(number[1])
    return -2 - zlib.crc32(str(value).encode(errors="replace"))
