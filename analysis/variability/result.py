"""What `variability` finds. These are the fields of its JSON; docs/variability.md describes them."""

from typing import Literal

import msgspec

Role = Literal["direct", "indirect", "both", "linked", "unclear", "none"]
Basis = Literal["known", "declared", "default", "data"]


class Influence(msgspec.Struct, frozen=True):
    name: str
    weight: float
    """The share of the target's variance that is removed when the driver is held at its median."""
    interval: tuple[float, float]
    role: Role
    through: list[str]


class Edge(msgspec.Struct, frozen=True, rename={"cause": "from", "effect": "to"}):
    cause: str
    effect: str
    basis: Basis
    assumed: bool
    weight: float | None
    """As an influence's, along this edge alone; None if the edge does not lead to the target."""


class Fit(msgspec.Struct, frozen=True):
    """The target's mechanism, judged on rows that it was not fitted to."""

    method: Literal["additive", "boosted"]
    device: str
    external_memory: bool
    fitted_rows: int
    held_out_rows: int
    rmse: float
    additive_rmse: float
    target_sd: float


class Explanation(msgspec.Struct, kw_only=True):
    influences: list[Influence] = []
    edges: list[Edge] = []
    effects: list[str] = []
    unexplained: float | None = None
    fit: Fit | None = None
    notes: list[str] = []


class Outlier(msgspec.Struct, frozen=True):
    kind: Literal["gpu", "kernel", "shard"]
    name: str
    trace: str
    rows: int
    ratio: float | None
    """Relative to the usual value: a GPU's median, a kernel's coefficient of variation, a shard's distance."""
    summary: str


class Gpu(msgspec.Struct, frozen=True):
    name: str
    rows: int
    median: float
    sd: float
    ratio: float | None


class Shape(msgspec.Struct, frozen=True):
    name: str
    grid: str
    block: str
    group: str
    comm: bool
    rows: int
    mean_ns: float
    cv: float
    distance_ns: int
    """The sum of its calls' distances from their mean."""


class Shard(msgspec.Struct, frozen=True):
    name: str
    rows: int
    median: float
    distance: float
    """The mean distance of the target from its usual value."""


class Part(Explanation, kw_only=True):
    """One trace or table."""

    name: str
    kind: Literal["kernels", "table"]
    rows: int
    id: str | None
    outliers: list[Outlier]
    gpus: list[Gpu]
    shapes: list[Shape]
    shards: list[Shard]


class Lines(msgspec.Struct, frozen=True):
    """The rows that a parallel-coordinates chart draws, worst last."""

    axes: list[str] = []
    values: list[list[float | None]] = []
    labels: list[str] = []
    worst: int = 0
    logs: list[str] = []
    """The axes that hold the logarithm of a ratio."""


class Result(Explanation, kw_only=True):
    """The explanation of all the traces together, and each one's own in `traces`."""

    schema: int = 1
    target: str
    rows: int
    outliers: list[Outlier]
    traces: list[Part]
    skipped: dict[str, int]
    warnings: list[str]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))
