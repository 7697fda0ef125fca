"""SGLang's expert distribution recorder: JSON, or a torch.save file, read without PyTorch or running its code."""

import io
import math
import pickle
import pickletools
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.routing.counts import MAX_CELLS, Counts, check_size
from jitterscope.events.errors import InputError

_STORAGES = {"Long": "<i8", "Int": "<i4", "Short": "<i2", "Byte": "u1", "Float": "<f4", "Double": "<f8"}
_MAX_PICKLE_BYTES = 2**20
_MODE = "record with --expert-distribution-recorder-mode stat"


class _Tensors(pickle.Unpickler):
    """Loads only tensors and plain containers. No name in the file is ever imported."""

    def __init__(self, archive: zipfile.ZipFile, index: str) -> None:
        if archive.getinfo(index).file_size > _MAX_PICKLE_BYTES:
            raise InputError(f"it holds far more than logical_count; {_MODE}")
        data = archive.read(index)
        # The unpickler grows its memo to the largest index in the file, so a huge index exhausts memory.
        if any("PUT" in op.name and int(place or 0) > len(data) for op, place, _ in pickletools.genops(data)):
            raise InputError("its pickle is corrupt")
        super().__init__(io.BytesIO(data))
        self._archive, self._folder, self._read_bytes = archive, index.removesuffix(".pkl"), 0

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *parts: _tensor(*parts[:4])
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch" and name.removesuffix("Storage") in _STORAGES:
            return _STORAGES[name.removesuffix("Storage")]
        raise InputError(f"it asks for {module[:80]}.{name[:80]}, and only plain tensors are loaded")

    def persistent_load(self, pid: Any) -> Any:
        member = self._archive.getinfo(f"{self._folder}/{pid[2]}")
        self._read_bytes += member.file_size
        check_size(self._read_bytes // 8)
        if pid[1] not in _STORAGES.values():
            raise InputError("a tensor is of an unknown type")
        return np.frombuffer(self._archive.read(member), pid[1])


def _tensor(storage: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    if not isinstance(storage, np.ndarray) or not all(type(n) is int for n in (offset, *shape, *strides)):
        raise InputError("a tensor is corrupt")
    check_size(math.prod(shape))
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


def recognises(file: TraceFile) -> bool:
    return _is_json(file) or (file.head.startswith(b"PK\x03\x04") and b"data.pkl" in file.head[:1024])


def _is_json(file: TraceFile) -> bool:
    return file.text_head.lstrip().startswith(b"{") and b'"logical_count"' in file.text_head


def _from_json(file: TraceFile) -> Any:
    """The form that --init-expert-location takes."""
    pieces, commas = [], 0
    for piece in file.text_chunks():
        pieces.append(piece)
        check_size(commas := commas + piece.count(b","))
    try:
        return np.array(msgspec.json.decode(b"".join(pieces)).get("logical_count"), float)
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise InputError(
            f"it is cut off, or logical_count is no table of numbers: {str(error)[:200]}"
        ) from None


def _from_torch(file: TraceFile) -> Any:
    try:
        with file.unzipped() as path, zipfile.ZipFile(path) as archive:
            saved = _Tensors(archive, archive.namelist()[0]).load()
    except (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, RuntimeError) as error:
        raise InputError(f"it is cut off or corrupt: {error}") from None
    return saved.get("logical_count") if isinstance(saved, dict) else None


def read(file: TraceFile) -> Iterator[Counts]:
    tokens = _from_json(file) if _is_json(file) else _from_torch(file)
    if not isinstance(tokens, np.ndarray) or tokens.ndim not in (2, 3) or not tokens.size:
        raise InputError(f"it has no logical_count by step, layer and expert; {_MODE}")
    if not (np.abs(tokens) < MAX_CELLS**2).all():
        raise InputError("logical_count holds values that are no counts")
    tokens = tokens.reshape(-1, *tokens.shape[-2:])
    # The recorder's ring is padded with zeros, and so are dense layers.
    used = np.argwhere(tokens.any(2)).tolist()
    yield Counts.of(((s, layer, -1, tokens[s, layer].astype(np.int64)) for s, layer in used), "serial")
