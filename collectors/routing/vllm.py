"""vLLM's `routed_experts`, by token, layer and choice: in saved responses, or as a .npy file."""

import base64
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.routing.counts import Counts, Layer, tally
from jitterscope.collectors.routing.lines import opening, records
from jitterscope.events.errors import InputError
from jitterscope.events.table import Ints

_NPY = b"\x93NUMPY"
_KEYS = ("routed_experts", "prompt_routed_experts")
_MAX_LAYERS = 2**12


def recognises(file: TraceFile) -> bool:
    return file.head.startswith(_NPY) or b'routed_experts":' in opening(file).replace(b" ", b"")


def read(file: TraceFile) -> Iterator[Counts]:
    """Each response is a step."""
    yield Counts.of(_vectors(file), "serial")


def _vectors(file: TraceFile) -> Iterator[tuple[int, Layer, int, Ints]]:
    for step, chosen in enumerate(_arrays(file)):
        if chosen.ndim != 3 or chosen.dtype.kind not in "iu" or chosen.shape[1] > _MAX_LAYERS:
            raise InputError(
                f"routed_experts must be integers by token, layer and choice, not {chosen.dtype} {chosen.shape}"
            )
        for layer in range(chosen.shape[1]):
            # Dense layers and tokens that were not run are left as zeros. No token takes an expert twice.
            own = chosen[:, layer]
            if own.any():
                yield step, layer, -1, tally(own[own.any(1)] if own.shape[1] > 1 else own)


def _arrays(file: TraceFile) -> Iterator[Ints]:
    if file.head.startswith(_NPY):
        yield _npy(file.content())
        return
    for response in records(file, dict[str, Any]):
        yield from _within(response)


def _within(value: Any) -> Iterator[Ints]:
    if isinstance(value, list):
        for each in value:
            yield from _within(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            if key in _KEYS and each:
                yield _npy(base64.b64decode(each)) if isinstance(each, str) else _listed(each)
            else:
                yield from _within(each)


def _listed(values: Any) -> Ints:
    """Some writers give every number a decimal point."""
    array = np.array(values)
    whole = array.dtype.kind == "f" and (np.abs(array) < 2**53).all() and (array % 1 == 0).all()
    return array.astype(np.int64) if whole else array


def _npy(data: bytes) -> Ints:
    """Avoids np.load, which allocates as much memory as the header asks for."""
    if not data.startswith(_NPY):
        raise InputError("routed_experts is not a .npy array in base64, so its shape is unknown")
    stream, npy = io.BytesIO(data), np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    shape, by_column, dtype = header(stream)
    if dtype.kind not in "iu":
        raise InputError(f"the array holds {dtype}, not the numbers of experts")
    values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if by_column else "C")
