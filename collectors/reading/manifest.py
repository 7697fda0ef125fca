"""What a file that jitterscope wrote says about itself, in Parquet's metadata or at the head of its JSON."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Rows, Timeline, groups
from jitterscope.events.errors import FutureVersionError
from jitterscope.events.source import Count
from jitterscope.events.table import Ints

KEY = "jitterscope"
VERSION = 2
CHROME_CATS = {
    Category.COMPUTE: "kernel",
    Category.COMM: "kernel",
    Category.COPY: "gpu_memcpy",
    Category.SYNC: "cuda_sync",
    Category.RUNTIME: "cuda_runtime",
    Category.OPERATOR: "cpu_op",
    Category.RANGE: "user_annotation",
}
"""PyTorch's words, which other tools know. The other categories go by their own names."""
WIDE_ARGS = ("correlation", "awaited", "bytes", "step", "context")
SMALL_ARGS = ("depth", "stream", "peer", "tokens", "prefill")
"""The columns of 64 and of 32 bits that Chrome JSON has as arguments of the same name."""


class About(msgspec.Struct, frozen=True, omit_defaults=True):
    """One process of one of the original files."""

    rank: Count | None = None
    host: str = ""
    group: str = ""
    world: Count = 0
    gpus: dict[int, Gpu] = {}
    versions: dict[str, str] = {}
    local_time: bool = False
    replica: str = ""
    server: bool = False
    members: dict[str, Annotated[list[Count], msgspec.Meta(min_length=1)]] = {}


class Manifest(msgspec.Struct, frozen=True):
    version: int
    captures: Sequence[About] = ()
    pids: Sequence[tuple[Count, int]] = ()
    """In Chrome JSON, the capture and the GPU (or -1) of each pid, from 1."""
    origin_ns: int = 0

    @classmethod
    def of(cls, data: object) -> "Manifest":
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise FutureVersionError("it", version, VERSION)
        return msgspec.convert(data, cls, str_keys=True)

    def timelines(self, pieces: Iterable[tuple[Rows, Ints]], names: Names, file: TraceFile) -> list[Timeline]:
        """Of rows that come with their captures."""
        found: dict[int, Timeline] = {}
        for rows, captures in pieces:
            for capture, own in groups(captures):
                if capture not in found:
                    found[capture] = Timeline(names, **msgspec.structs.asdict(self.captures[capture]))
                found[capture].rows.append(rows[own].shrunk())
            file.make_room(found.values())
        return [found[capture] for capture in sorted(found)]
