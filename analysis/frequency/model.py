"""The fitted model, as it is stored."""

import gzip
import zlib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from jitterscope.analysis.frequency import law
from jitterscope.analysis.frequency.axes import AXES, CONTEXT, row
from jitterscope.events.errors import FutureVersionError, InputError
from jitterscope.events.table import Floats

VERSION = 1
FORMAT = "jitterscope-frequency-model"
MAX_SETTINGS = 20_000
MAX_LAYERS = 1_000
TAIL_SHARES = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0001, 0.0)
_MAX_BYTES = 2**25

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
Positive = Annotated[float, msgspec.Meta(ge=1e-15, le=1e20)]
Polynomial = tuple[Amount, Amount, Amount]
Tail = Annotated[list[Positive], msgspec.Meta(min_length=len(TAIL_SHARES), max_length=len(TAIL_SHARES))]
"""The latency that each of TAIL_SHARES of the samples exceeded, over the median."""


class Layer(msgspec.Struct, frozen=True):
    """Times are at the highest clocks measured. A polynomial is in the context over the longest measured."""

    name: str
    host_fixed_ms: Amount
    gpu_fixed_ms: Amount
    overlap: Annotated[float, msgspec.Meta(ge=0, le=1)]
    sharpness: Annotated[float, msgspec.Meta(ge=1, le=17)]
    host_ms: Polynomial
    core_ms: Polynomial
    memory_ms: Polynomial

    @classmethod
    def of(cls, name: str, numbers: Floats) -> "Layer":
        host_fixed, gpu_fixed, overlap, log_sharpness = numbers[:4].tolist()
        host, core, memory = (tuple(numbers[terms].tolist()) for terms in (law.HOST, law.CORE, law.MEMORY))
        return cls(name, host_fixed, gpu_fixed, overlap, float(np.exp(log_sharpness)), host, core, memory)

    def numbers(self) -> list[float]:
        single = (self.host_fixed_ms, self.gpu_fixed_ms, self.overlap, np.log(self.sharpness))
        return [*single, *self.host_ms, *self.core_ms, *self.memory_ms]


class Point(msgspec.Struct, frozen=True):
    """A measured setting."""

    setting: dict[str, Amount]
    samples: Annotated[int, msgspec.Meta(ge=1, le=2**53)]
    latency_ms: Positive
    """The median, as is the power."""
    power_w: Positive | None
    tail: Tail


class Error(msgspec.Struct, frozen=True):
    """Relative errors on settings that were left out of the fit in turn."""

    mean: Amount
    rms: Amount
    worst: Amount


class Model(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    cross_validated_error: Error
    layer_latency: Literal["own", "whole"] = "own"
    """What latency_ms meant in a row with a layer."""
    rest_ms: Amount
    layers: Annotated[list[Layer], msgspec.Meta(min_length=1, max_length=MAX_LAYERS)]
    points: Annotated[list[Point], msgspec.Meta(min_length=3, max_length=MAX_SETTINGS)]

    def __post_init__(self) -> None:
        axes = self.points[0].setting.keys()
        if not axes <= set(AXES) or any(point.setting.keys() != axes for point in self.points):
            raise ValueError("its settings differ in their clocks")
        if (self.settings()[:, :CONTEXT] < 1e-9).any() or len(self.points) < len(self.varying()) + 2:
            raise ValueError("its settings are impossible")
        if not self.varying():
            raise ValueError("its settings are all the same")

    def settings(self) -> Floats:
        return np.array([row(point.setting) for point in self.points])

    def latencies_ms(self) -> Floats:
        return np.array([point.latency_ms for point in self.points])

    def levels(self) -> dict[str, list[float]]:
        """The values that were measured of each axis, rising."""
        axes = [axis for axis in AXES if axis in self.points[0].setting]
        return {axis: sorted({point.setting[axis] for point in self.points}) for axis in axes}

    def varying(self) -> list[str]:
        return [axis for axis, values in self.levels().items() if len(values) > 1]

    def law(self) -> law.Law:
        layers = np.array([each.numbers() for each in self.layers])
        return law.Law(self.settings().max(0), layers, self.rest_ms)

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class _Label(msgspec.Struct):
    format: str = ""
    version: int = 0


def load(path: Path) -> Model:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
        data = data.removeprefix(b"\xef\xbb\xbf")
        label = msgspec.json.decode(data, type=_Label)
        if label.format == FORMAT and label.version > VERSION:
            raise FutureVersionError(f"the model {path}", label.version, VERSION)
        if (label.format, label.version) != (FORMAT, VERSION):
            raise ValueError("it names another format")
        return msgspec.json.decode(data, type=Model)
    except OSError as error:
        raise InputError(f"{path}: cannot read the model: {error.strerror or error}") from None
    except (ValueError, EOFError, zlib.error, RecursionError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path}: it is no frequency model ({error}); make one with `jitterscope frequency fit`"
        ) from None
