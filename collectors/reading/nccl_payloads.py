"""The communicator, size and peer that NCCL, from 2.25, attaches to its NVTX ranges."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitterscope.collectors.reading.database import Database
from jitterscope.collectors.reading.spool import Spool
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Names, Place, Rows
from jitterscope.events.table import Mask

_HEADER = struct.Struct("<QQQQ")
"""Before each payload; its second word is the schema's id, and its third the payload's size."""
_WIDTHS = {5: 4, 18: 8, 22: 8}
"""By NVTX's type: int, uint64_t and size_t."""
_ID = "NCCL communicator ID"
_SIZE = "Message size [bytes]"
_PEER = "Peer rank"
_RANK = "Rank"
_RANKS = "No. of ranks"
_PER_RANK = ("ncclAllGather", "ncclReduceScatter")
_DEPTHS = {"ncclGroupStart": 1, "ncclGroupEnd": -1}
_TOO_LARGE = 2**62


class _Call(NamedTuple):
    communicator: int
    size: int
    peer: int
    receives: bool = False


class NcclRanges:
    """Keeps NCCL's rows of NVTX_EVENTS, whose `thread` is a global id, until all have been seen."""

    def __init__(self, database: Database, names: Names, spool: Spool | None) -> None:
        self._names, self._layouts = names, _layouts(database)
        self._blobs = database.select("NVTX_EVENTS", "binaryData", template="CAST({} AS BLOB)")
        self._kept = Table(spool)
        self._sizes: dict[int, int] = {}
        """By communicator's name."""
        self.places: dict[int, dict[str, Place]] = defaultdict(dict)
        """Each process's place in the communicators that it was seen to create."""

    def take(self, rows: Rows, wanted: Mask) -> Mask:
        """Of the next piece of the table. Returns which of the wanted rows it has kept."""
        if not self._layouts:
            return np.zeros(len(rows), bool)
        labels = np.tile(np.array([-1, 0, -1]), (len(rows), 1))
        for row, (blob,) in enumerate(itertools.islice(self._blobs, len(rows))):
            if fields := _fields(blob, self._layouts):
                name = f"{fields[_ID]:016x}"
                if fields[_ID] and 0 <= fields.get(_RANK, -1) < fields.get(_RANKS, 0):
                    self._sizes[self._names.code(name)] = fields[_RANKS]
                    self.places[int(rows.thread[row]) >> 24][name] = Place(fields[_RANK], fields[_RANKS])
                if _SIZE in fields:
                    size = min(fields[_SIZE], _TOO_LARGE)
                    labels[row] = self._names.code(name), size, fields.get(_PEER, -1)
        taken: Mask = wanted & ((labels[:, 0] >= 0) | np.isin(rows.name, self._names.codes(_DEPTHS)))
        kept = rows[taken]
        kept.set(communicator=labels[taken, 0], bytes=labels[taken, 1], peer=labels[taken, 2])
        self._kept.add(kept)
        return taken

    def labelled(self) -> Iterator[Rows]:
        """Grouped calls are launched by the outermost ncclGroupEnd. Peers stay as their communicator numbers them."""
        texts = self._names.texts()
        depths, grouped = defaultdict[int, int](int), defaultdict[int, list[_Call]](list)
        for rows in self._kept:
            labels = []
            columns = rows.name, rows.thread, rows.communicator, rows.bytes, rows.peer
            for code, thread, communicator, size, peer in zip(
                *(own.tolist() for own in columns), strict=True
            ):
                name = texts[code]
                whole = size * (self._sizes.get(communicator, 0) if name in _PER_RANK else 1)
                call = _Call(communicator, whole, peer, name == "ncclRecv")
                depths[thread] = max(depths[thread] + _DEPTHS.get(name, 0), 0)
                if not depths[thread]:
                    call = _agreed(grouped.pop(thread, [])) or call
                elif communicator >= 0:
                    grouped[thread].append(call)
                labels.append((call.communicator, call.size if call.size < _TOO_LARGE else 0, call.peer))
            rows.set(**dict(zip(("communicator", "bytes", "peer"), np.array(labels).T, strict=True)))
            yield rows


def _layouts(database: Database) -> dict[int, dict[str, slice]]:
    """By schema, where each field lies."""
    schemas: dict[int, dict[str, slice]] = defaultdict(dict)
    entries = database.select("NVTX_PAYLOAD_SCHEMA_ENTRIES", "schemaId", "name", "type", "offset")
    for schema, name, kind, offset in entries:
        if name in (_ID, _SIZE, _PEER, _RANK, _RANKS) and kind in _WIDTHS and isinstance(offset or 0, int):
            schemas[schema][name] = slice(offset or 0, (offset or 0) + _WIDTHS[kind])
    return {schema: layout for schema, layout in schemas.items() if _ID in layout}


def _fields(blob: bytes | None, layouts: dict[int, dict[str, slice]]) -> dict[str, int]:
    if not blob or len(blob) <= _HEADER.size:
        return {}
    _, schema, size, _ = _HEADER.unpack_from(blob)
    layout, payload = layouts.get(schema & 2**32 - 1), blob[_HEADER.size :][:size]
    if not layout or any(part.stop > len(payload) for part in layout.values()):
        return {}
    values = {name: int.from_bytes(payload[part], "little") for name, part in layout.items()}
    return {name: value for name, value in values.items() if name in (_ID, _SIZE) or value < 2**31}


def _agreed(group: list[_Call]) -> _Call | None:
    """None unless they have one communicator."""
    if len({call.communicator for call in group}) != 1:
        return None
    size = max(sum(call.size for call in group if call.receives == way) for way in (False, True))
    return _Call(
        group[0].communicator, size, group[0].peer if len({call.peer for call in group}) == 1 else -1
    )
