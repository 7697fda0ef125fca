"""The communicator, size and peer that NCCL, from 2.25, attaches to its NVTX ranges."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitterscope.collectors.reading.database import Database
from jitterscope.collectors.reading.timeline import Names, Place, Rows, small

_HEADER = struct.Struct("<QQQQ")
"""Before each payload; its second word is the schema's id, and its third the payload's size."""
_WIDTHS = {5: 4, 18: 8, 22: 8}
"""By NVTX's type: int, uint64_t and size_t."""
_ID, _SIZE, _PEER, _RANK, _RANKS = (
    "NCCL communicator ID",
    "Message size [bytes]",
    "Peer rank",
    "Rank",
    "No. of ranks",
)
_PER_RANK = ("ncclAllGather", "ncclReduceScatter")


class _Call(NamedTuple):
    communicator: str
    size: int
    peer: int
    receives: bool = False


def label_ranges(
    database: Database, rows: Rows, names: Names, ids: np.ndarray
) -> dict[int, dict[str, Place]]:
    """Labels the rows of NVTX_EVENTS. Peers stay as their communicator numbers them.

    Returns each process's place in the communicators that it was seen to create.
    """
    places: dict[int, dict[str, Place]] = defaultdict(dict)
    payloads = {row: fields for row, fields in _payloads(database) if row < len(rows)}
    if not payloads:
        return places
    sizes = {}
    for row, fields in payloads.items():
        if fields[_ID] and 0 <= fields.get(_RANK, -1) < fields.get(_RANKS, 0):
            sizes[fields[_ID]] = fields[_RANKS]
            places[int(ids[row]) >> 24][f"{fields[_ID]:016x}"] = Place(fields[_RANK], fields[_RANKS])
    texts, calls = names.texts(), {}
    for row, fields in payloads.items():
        if _SIZE in fields:
            name = texts[rows.name[row]]
            size = fields[_SIZE] * (sizes.get(fields[_ID], 0) if name in _PER_RANK else 1)
            calls[row] = _Call(f"{fields[_ID]:016x}", size, fields.get(_PEER, -1), name == "ncclRecv")
    calls |= _group_ends(calls, rows, texts, ids)
    labels = np.tile(np.array([-1, 0, -1]), (len(rows), 1))
    for row, call in calls.items():
        labels[row] = names.code(call.communicator), call.size if call.size < 2**62 else 0, call.peer
    rows.set(communicator=labels[:, 0], bytes=labels[:, 1], peer=small(labels[:, 2]))
    return places


def _payloads(database: Database) -> Iterator[tuple[int, dict[str, int]]]:
    schemas: dict[int, dict[str, slice]] = defaultdict(dict)
    entries = database.select("NVTX_PAYLOAD_SCHEMA_ENTRIES", "schemaId", "name", "type", "offset")
    for schema, name, kind, offset in entries:
        if name in (_ID, _SIZE, _PEER, _RANK, _RANKS) and kind in _WIDTHS and isinstance(offset or 0, int):
            schemas[schema][name] = slice(offset or 0, (offset or 0) + _WIDTHS[kind])
    layouts = {schema: layout for schema, layout in schemas.items() if _ID in layout}
    blobs = database.select("NVTX_EVENTS", "binaryData", template="CAST({} AS BLOB)") if layouts else ()
    for row, (blob,) in enumerate(blobs):
        if blob and len(blob) > _HEADER.size:
            _, schema, size, _ = _HEADER.unpack_from(blob)
            layout, payload = layouts.get(schema & 2**32 - 1), blob[_HEADER.size :][:size]
            if layout and all(part.stop <= len(payload) for part in layout.values()):
                values = {name: int.from_bytes(payload[part], "little") for name, part in layout.items()}
                yield (
                    row,
                    {name: value for name, value in values.items() if name in (_ID, _SIZE) or value < 2**31},
                )


def _group_ends(calls: dict[int, _Call], rows: Rows, texts: list[str], ids: np.ndarray) -> dict[int, _Call]:
    """Grouped calls are launched by the outermost ncclGroupEnd. It takes what they agree on."""
    depths = np.array([{"ncclGroupStart": 1, "ncclGroupEnd": -1}.get(text, 0) for text in texts])[rows.name]
    wanted = np.union1d(np.flatnonzero(depths), np.array(list(calls), np.int64))
    ends, depth, grouped = {}, defaultdict[int, int](int), defaultdict[int, list[_Call]](list)
    for row in wanted[np.argsort(rows.start_ns[wanted], kind="stable")].tolist():
        thread = int(ids[row])
        depth[thread] = max(depth[thread] + int(depths[row]), 0)
        if depth[thread] and row in calls:
            grouped[thread].append(calls[row])
        elif not depth[thread] and len({call.communicator for call in grouped.get(thread, ())}) == 1:
            own = grouped[thread]
            size = max(sum(call.size for call in own if call.receives == way) for way in (False, True))
            ends[row] = _Call(
                own[0].communicator, size, own[0].peer if len({c.peer for c in own}) == 1 else -1
            )
        if not depth[thread]:
            grouped.pop(thread, None)
    return ends
