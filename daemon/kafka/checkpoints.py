"""A partition's checkpoints as entries of a Faust table.

Each has keys of its own, and its writer deletes only earlier ones. So no crash, and no write of a worker that
was paused and replaced, can damage the latest whole one.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from jitterscope.daemon.kafka import wire
from jitterscope.daemon.kafka.wire import Checkpoint

_KEY = re.compile(rb"([0-9]{1,9})/([0-9]{1,19})/([0-9a-f]+)/([0-9]{1,9})of([0-9]{1,9})")
_DECODER = msgspec.msgpack.Decoder(Checkpoint)


class _Name(NamedTuple):
    offset: int
    writer: bytes
    parts: int


def entries(partition: int, checkpoint: Checkpoint) -> dict[bytes, bytes]:
    parts = wire.cut(wire.encode(checkpoint))
    name = f"{partition}/{checkpoint.offset}/{uuid.uuid4().hex[:16]}"
    return {f"{name}/{number}of{len(parts)}".encode(): part for number, part in enumerate(parts, 1)}


def whole(table: Mapping[bytes, bytes], partition: int) -> Iterator[bytes]:
    """Those that have all their parts, the latest first."""
    for name, keys in sorted(_by_name(table, partition).items(), reverse=True):
        if len(keys) == name.parts:
            yield b"".join(table[key] for _, key in sorted(keys))


def decode(data: bytes) -> Checkpoint:
    return wire.decode(data, _DECODER)


def keys_before(table: Iterable[bytes], partition: int, offset: int) -> list[bytes]:
    found = _by_name(table, partition)
    return [key for name, keys in found.items() if name.offset < offset for _, key in keys]


def partition_of(key: bytes | None) -> int | None:
    return int(match[1]) if (match := _KEY.fullmatch(key or b"")) else None


def _by_name(table: Iterable[bytes], partition: int) -> dict[_Name, list[tuple[int, bytes]]]:
    found = defaultdict(list)
    for key in table:
        if (match := _KEY.fullmatch(key or b"")) and int(match[1]) == partition:
            found[_Name(int(match[2]), match[3], int(match[5]))].append((int(match[4]), key))
    return found
