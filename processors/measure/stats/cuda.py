"""The windows' statistics on a GPU, through CuPy. The kernels are in cells.cu."""

from functools import partial
from importlib.resources import files
from typing import Any, Protocol

import numpy as np

from jitterscope.events.errors import InputError
from jitterscope.events.table import Ints
from jitterscope.processors.measure.stats.backend import Accumulator, Backend
from jitterscope.processors.measure.stats.cells import BUCKET_BITS, FINE_BITS, Cells

OPTIONS = (f"-DBUCKET_BITS={BUCKET_BITS}", f"-DFINE_BITS={FINE_BITS}")
_FIELDS = len(Cells.__struct_fields__)
_MOST_ROWS = 2**16
"""Each row of a launch may need a new cell, so this bounds the spare capacity that the table needs."""
_BLOCK, _MOST_BLOCKS = 256, 1024


class Device(Protocol):
    """Its arrays are flat, of 64-bit integers. Operations run in the order of the calls."""

    def zeros(self, size: int) -> Any: ...

    def upload(self, values: Ints) -> Any: ...

    def download(self, array: Any) -> Ints: ...

    def launch(self, kernel: str, count: int, *arguments: Any) -> None: ...


class DeviceAccumulator(Accumulator):
    """Its cells stay on the device until the window closes."""

    def __init__(self, device: Device, cells: Cells) -> None:
        self._device = device
        self._rebuild_table(cells, 0)

    def _rebuild_table(self, cells: Cells, capacity: int) -> None:
        self._count_bound = len(cells.key)
        self._slots, self._table, self._cell_count = 0, None, None
        if needed := self._count_bound + capacity:
            self._slots = 1 << (needed * 3).bit_length()
            self._table, self._cell_count = self._device.zeros(self._slots * _FIELDS), self._device.zeros(1)
        if self._count_bound:
            columns = [getattr(cells, field) for field in Cells.__struct_fields__]
            self._add("add_cells", self._count_bound, np.column_stack(columns).ravel())

    def _add(self, kernel: str, count: int, values: Ints) -> None:
        self._device.launch(
            kernel, count, self._device.upload(values), self._table, self._slots, self._cell_count
        )

    def _count(self) -> int:
        """The exact number of cells. It waits for the device, so `add` tries the upper bound first."""
        self._count_bound = int(self._device.download(self._cell_count)[0]) if self._count_bound else 0
        return self._count_bound

    def add(self, shape: Ints, duration_ns: Ints) -> None:
        for begin in range(0, len(shape), _MOST_ROWS):
            rows = np.concatenate([column[begin : begin + _MOST_ROWS] for column in (shape, duration_ns)])
            count, capacity = len(rows) // 2, self._slots * 3 // 4
            if self._count_bound + count > capacity and self._count() + count > capacity:
                self._rebuild_table(self.cells(), count)
            self._add("add_rows", count, rows.astype(np.int64, copy=False))
            self._count_bound += count

    def cells(self) -> Cells:
        if not (count := self._count()):
            return Cells.empty()
        packed = self._device.zeros(count * _FIELDS)
        self._device.launch("pack", self._slots, self._table, packed, self._device.zeros(1))
        rows = self._device.download(packed).reshape(count, _FIELDS)
        return Cells(*np.ascontiguousarray(rows[np.argsort(rows[:, 0])].T))

    def clear(self) -> None:
        self._rebuild_table(Cells.empty(), 0)


def source() -> str:
    return files("jitterscope.processors.measure.stats").joinpath("cells.cu").read_text()


class _CuPyDevice:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        module = cupy.RawModule(code=source(), options=OPTIONS)
        self._kernels = {name: module.get_function(name) for name in ("add_rows", "add_cells", "pack")}

    def zeros(self, size: int) -> Any:
        return self._cupy.zeros(size, np.int64)

    def upload(self, values: Ints) -> Any:
        return self._cupy.asarray(values)

    def download(self, array: Any) -> Ints:
        values: Ints = array.get()
        return values

    def launch(self, kernel: str, count: int, *arguments: Any) -> None:
        typed = tuple(np.uint64(one) if isinstance(one, int) else one for one in (count, *arguments))
        self._kernels[kernel]((min(-(-count // _BLOCK), _MOST_BLOCKS),), (_BLOCK,), typed)


def backend() -> Backend:
    """Raises InputError, with the reason, unless a GPU has just summed a sample correctly."""
    try:
        import cupy
    except ImportError as error:
        raise InputError(
            f"--stats cupy needs CuPy, which did not load ({_first_line(error)}); "
            "install jitterscope's extra `cupy` (`cupy12` for CUDA 12), or use --stats numpy"
        ) from None
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            raise RuntimeError("CUDA sees no device")
    except RuntimeError as error:
        raise InputError(
            f"--stats cupy needs a GPU, and there is none ({_first_line(error)}); use --stats numpy"
        ) from None
    try:
        chosen = partial(DeviceAccumulator, _CuPyDevice(cupy))
        trial = chosen(Cells.of(np.array([1]), np.array([5])))
        trial.add(np.array([1, 2]), np.array([5, 900]))
        if trial.cells().total_ns.tolist() != [10, 900]:
            raise RuntimeError("its sums are wrong")
    except Exception as error:  # CuPy's errors have no common base
        raise InputError(
            f"--stats cupy cannot run on this GPU ({_first_line(error)}); use --stats numpy"
        ) from None
    return chosen


def _first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)
