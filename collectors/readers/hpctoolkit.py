"""An HPCToolkit database of version 4. A call lasts while the samples stay inside it."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.stacks import CallStacks
from jitterscope.collectors.reading.timeline import Category, Names, Timeline
from jitterscope.events.errors import InputError

_HAS_FUNCTION, _HAS_SOURCE = 1, 2
_FUNCTION, _LOOP = 0, 1
_MODULE = re.compile(r" \[[^ \[]{1,200}\]$")
_SAMPLE = struct.Struct("<QI")


class _Frame(NamedTuple):
    name: int
    category: Category
    depth: int
    caller: "_Frame | None"


def recognises(file: TraceFile) -> bool:
    return file.head.startswith(b"HPCTOOLKITmeta")


def belongs(file: TraceFile, other: Path) -> bool:
    folder = file.path.parent
    if other.parent == folder and other.name in ("trace.db", "profile.db", "cct.db", "FORMATS.md"):
        return True
    return other.is_relative_to(folder / "src") or other.is_relative_to(folder / "metrics")


def read(file: TraceFile) -> Iterator[Timeline]:
    if file.head[14:15] != b"\4":
        raise InputError("only version 4 of HPCToolkit's database can be read")
    paths = [file.path.with_name(name) for name in ("trace.db", "profile.db")]
    if lacking := [path.name for path in paths if not path.is_file()]:
        raise InputError(
            f"{lacking[0]} is missing beside it; record with hpcrun -t, and keep the whole database"
        )
    file.adopt(paths)
    meta, trace, profile = file.content(), *(TraceFile(path).content() for path in paths)
    names = Names()
    frames, places = _frames(meta, names), _places(meta, profile)
    stacks: dict[int, CallStacks] = defaultdict(CallStacks)
    first, count, size, _, last_ns = _at(trace, _section(trace, 0), "QIB3xQQ")
    for thread, header in enumerate(range(first, first + count * size, size)):
        index, begin, end = _at(trace, header, "I4xQQ")
        samples = trace[begin:end]
        file.cut_off |= end > len(trace)
        rank = places[index]
        stack: _Frame | None = None
        for time_ns, context in _SAMPLE.iter_unpack(samples[: len(samples) - len(samples) % _SAMPLE.size]):
            file.skip("malformed", context not in frames)
            stack = _move(stacks[rank], thread, time_ns, stack, frames.get(context, stack))
        _move(stacks[rank], thread, last_ns, stack, None)
    for rank, calls in sorted(stacks.items()):
        yield Timeline(names, [calls.rows()], rank=rank if rank >= 0 else None)


def _move(
    stacks: CallStacks, thread: int, time_ns: int, old: _Frame | None, new: _Frame | None
) -> _Frame | None:
    """Leaves and enters what lies between two samples' frames."""
    entered, target = [], new
    while old is not new:
        if old and (not new or old.depth >= new.depth):
            stacks.leave(thread, time_ns)
            old = old.caller
        elif new:
            entered.append(new)
            new = new.caller
    for frame in reversed(entered):
        stacks.enter(thread, time_ns, frame.name, frame.category)
    return target


def _frames(meta: bytes, names: Names) -> dict[int, _Frame | None]:
    """The innermost function or loop of each context, by its id. Context 0 is a thread at rest."""
    frames: dict[int, _Frame | None] = {0: None}
    first, count, size = _at(meta, _section(meta, 3), "QHB")
    pending: list[tuple[int, int, _Frame | None]] = []
    for entry in range(first, first + count * size, size):
        length, children, context, title = _at(meta, entry, "QQI4xQ")
        frames[context] = _Frame(names.code(_text(meta, title)), Category.FUNCTION, 0, None)
        pending.append((children, children + length, frames[context]))
    seen = set()
    while pending:
        at, end, caller = pending.pop()
        while at < end:
            if at in seen:
                raise InputError("its tree of contexts runs in a circle, so it is corrupt")
            seen.add(at)
            length, children, context, flags, _, lexical, words = _at(meta, at, "QQIBBBB")
            frame = caller
            if lexical in (_FUNCTION, _LOOP):
                category = Category.LOOP if lexical == _LOOP else Category.FUNCTION
                name = names.code(_name(meta, at + 32, flags, lexical))
                frame = _Frame(name, category, caller.depth + 1 if caller else 0, caller)
            frames[context] = frame
            pending.append((children, children + length, frame))
            at += 32 + 8 * words
    return frames


def _name(meta: bytes, at: int, flags: int, lexical: int) -> str:
    if flags & _HAS_FUNCTION:
        text, module, offset = _at(meta, _at(meta, at, "Q")[0], "QQQ")
        if text:
            return _MODULE.sub("", _text(meta, text))
        return f"<unknown procedure> {offset:#x} [{_file_name(meta, module)}]"
    unnamed = "loop" if lexical == _LOOP else "<unknown procedure>"
    if flags & _HAS_SOURCE:
        source, line = _at(meta, at, "QI")
        return f"{unnamed} at {_file_name(meta, source)}:{line}"
    return unnamed


def _places(meta: bytes, profile: bytes) -> list[int]:
    """Each profile's rank, or -1."""
    titles, count = _at(meta, _section(meta, 1), "QB")
    kinds = [_text(meta, address) for address in _at(meta, titles, f"{count}Q")]
    first, count, size = _at(profile, _section(profile, 0), "QIB")
    ranks = []
    for info in range(first, first + count * size, size):
        (at,) = _at(profile, info + 32, "Q")
        ids = [
            _at(profile, at + 8 + 16 * index, "B3xI")
            for index in range(_at(profile, at, "B")[0] if at else 0)
        ]
        ranks.append(next((number for kind, number in ids if kinds[kind] == "RANK"), -1))
    return ranks


def _at(data: bytes, offset: int, layout: str) -> tuple[Any, ...]:
    return struct.unpack_from(f"<{layout}", data, offset)


def _section(data: bytes, index: int) -> int:
    return int(_at(data, 24 + 16 * index, "Q")[0])


def _text(data: bytes, offset: int) -> str:
    return data[offset : data.index(b"\0", offset)].decode(errors="replace")


def _file_name(meta: bytes, record: int) -> str:
    return PurePosixPath(_text(meta, _at(meta, record + 8, "Q")[0])).name if record else ""
