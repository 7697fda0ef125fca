"""State and summaries as bytes: versioned MessagePack, never pickle."""

import struct
from functools import lru_cache
from typing import Any, TypeVar, get_args, get_origin

import msgspec
import numpy as np

from jitterscope.events.envelope import ZstdEnvelope
from jitterscope.events.errors import SchemaError
from jitterscope.processors.measure.stats.backend import Accumulator, Backend, NumpyAccumulator
from jitterscope.processors.measure.stats.cells import Cells
from jitterscope.processors.state import version1

VERSION = 2
"""To change what is stored, raise this and add a migration. `tests/stored/test_schema.py` fails until then."""
_MIGRATIONS = {1: version1.MIGRATIONS}
_ENVELOPE = ZstdEnvelope(b"JSST", "QI")

# MessagePack extensions: a vector's code is the place of its type here, and its body the raw values.
_TYPES = [np.dtype(name) for name in ("<i8", "<f8", "<i4", "<f4", "u1", "?")]
_CODES = {dtype: code for code, dtype in enumerate(_TYPES)}
_MATRIX = 32
"""Added to the code if the body begins with the counts of rows and columns."""
_SHAPE = struct.Struct("<QQ")
_ACCUMULATOR = 64

_MISFITS = (
    msgspec.DecodeError,
    struct.error,
    RecursionError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
)

T = TypeVar("T")


def dump(state: object) -> bytes:
    return _ENVELOPE.pack(VERSION, _ENCODER.encode(state))


def load(data: bytes, kind: type[T], backend: Backend = NumpyAccumulator, most_bytes: int = 2**36) -> T:
    """Raises InputError for damage, and its subclass SchemaError for whole data that it cannot read."""
    version, body = _ENVELOPE.unpack(data, "the saved state", VERSION, most_bytes)
    key: Any = kind
    try:
        if version < VERSION:
            body = _ENCODER.encode(_migrated(_decoder(Any, None).decode(body), kind, version))
        state: T = _decoder(key, backend).decode(body)
    except _MISFITS as error:
        raise SchemaError(
            f"the saved state is whole, but not what its version {version} should hold: {error}"
        ) from None
    return state


def _migrated(data: Any, kind: Any, version: int) -> Any:
    if get_origin(kind) is tuple:
        return [
            _migrated(part, part_kind, version) for part, part_kind in zip(data, get_args(kind), strict=True)
        ]
    for old in range(version, VERSION):
        if migrate := _MIGRATIONS[old].get(kind.__name__):
            data = migrate(data)
    return data


@lru_cache(32)
def _decoder(kind: Any, backend: Backend | None) -> msgspec.msgpack.Decoder[Any]:
    def from_extension(code: int, body: memoryview) -> Any:
        # Copies, as a view would keep the whole body and give the garbage collector two more objects to visit.
        if code < _MATRIX:
            return np.frombuffer(body, _TYPES[code]).copy()
        if code == _ACCUMULATOR:
            if backend:
                return backend(_decoder(Cells, backend).decode(body))
            return msgspec.msgpack.Ext(code, bytes(body))
        values = np.frombuffer(body, _TYPES[code - _MATRIX], offset=_SHAPE.size)
        return values.reshape(_SHAPE.unpack_from(body)).copy()

    return msgspec.msgpack.Decoder(kind, ext_hook=from_extension)


def _to_extension(value: object) -> object:
    if isinstance(value, np.ndarray):
        if value.ndim == 1:
            return msgspec.msgpack.Ext(_CODES[value.dtype], value.tobytes())
        return msgspec.msgpack.Ext(_MATRIX + _CODES[value.dtype], _SHAPE.pack(*value.shape) + value.tobytes())
    if isinstance(value, Accumulator):
        return msgspec.msgpack.Ext(
            _ACCUMULATOR, msgspec.msgpack.encode(value.cells(), enc_hook=_to_extension)
        )
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(type(value))


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_to_extension)
