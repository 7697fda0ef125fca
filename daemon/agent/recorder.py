"""A sender that writes the kernels and telemetry tables as Parquet, a row group at a time."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jitterscope.events.errors import InputError, explaining_os_error
from jitterscope.events.kinds import GAUGES, Kind
from jitterscope.events.records import Batch
from jitterscope.events.source import Source, SourceKey
from jitterscope.events.table import NO_TIME, Events, Ints, unpack_dims

_GROUP_ROWS = 2**17
_MOST_PARTS = 256
_CLASSES = ["compute", "comm", "comm", "copy", "graph", "host", "host", "host"]  # by Kind


class _Table:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = 0
        self._parts: list[Any] = []
        self._writer: Any = None

    def add(self, columns: dict[str, Any]) -> None:
        if not len(part := pa.table(columns)):
            return
        self._parts.append(part)
        self.rows += len(part)
        if len(self._parts) >= _MOST_PARTS or sum(map(len, self._parts)) >= _GROUP_ROWS:
            self._write()

    def _write(self, *, last: bool = False) -> None:
        with explaining_os_error(f"cannot write {self.path}"):
            if self._parts:
                table = pa.concat_tables(self._parts).unify_dictionaries()
                if not self._writer:
                    # By a file of our own: Arrow would take a path with a colon for an address.
                    self._file = self.path.open("wb")
                    self._writer = pq.ParquetWriter(self._file, table.schema, compression="zstd")
                self._writer.write_table(table)
                self._parts.clear()
            if last and self._writer:
                self._writer.close()
                self._file.close()

    def close(self) -> None:
        self._write(last=True)

    def discard(self) -> None:
        if self.path.is_file() and not self.path.is_symlink():  # and not /dev/null, say
            with suppress(OSError):
                self.path.unlink()


def telemetry_path(path: Path) -> Path:
    return path.parent / f"{path.stem}.telemetry.parquet"


class Recorder:
    """The files can be read only after `close`, which leaves none if there was no GPU work."""

    def __init__(self, path: Path) -> None:
        self.kernels, self.telemetry = _Table(path), _Table(telemetry_path(path))
        self._ranks: dict[SourceKey, int] = {}
        self._failure: InputError | None = None
        with explaining_os_error(f"cannot write {path}"):
            path.open("wb").close()
            self.telemetry.path.unlink(missing_ok=True)  # an earlier run's would be joined to this one

    def send(self, batch: Batch) -> None:
        if self._failure:
            raise self._failure
        sampled, rank = batch.events.kind == Kind.SAMPLE, self._rank(batch.source)
        try:
            self.kernels.add(_kernel_columns(batch.source, rank, batch.events[~sampled]))
            if sampled.any():
                self.telemetry.add(_telemetry_columns(rank, batch.events[sampled]))
        except InputError as error:
            self._failure = error
            raise

    def _rank(self, source: Source) -> int:
        """The table tells sources apart by rank alone, so one whose rank is taken gets a new one."""
        if source.key not in self._ranks:
            taken = self._ranks.values()
            self._ranks[source.key] = (
                max(*taken, source.world - 1) + 1 if source.rank in taken else source.rank
            )
        return self._ranks[source.key]

    def flush(self) -> None:
        """A trace is whole or nothing."""

    def interrupt(self) -> None:
        """It never waits."""

    def close(self) -> None:
        if self._failure:
            raise self._failure
        self.kernels.close()
        self.telemetry.close()
        if not self.kernels.rows:
            self.kernels.discard()
            self.telemetry.discard()


def _labels(codes: Any, texts: Any, missing: Any = None) -> Any:
    return pa.DictionaryArray.from_arrays(
        pa.array(codes, pa.int32(), mask=missing), pa.array(texts, pa.string())
    )


def _known(values: Any) -> Any:
    return pa.array(values, mask=values < 0)


def _dims(packed: Ints) -> Any:
    distinct, codes = np.unique(packed, return_inverse=True)
    return _labels(codes, ["x".join(map(str, unpack_dims(one))) for one in distinct.tolist()], packed == 0)


def _kernel_columns(source: Source, rank: int, events: Events) -> dict[str, Any]:
    same, communicator = np.zeros(len(events), np.int32), events.optional("communicator")
    return {
        "name": _labels(events.name, events.names),
        "start_ns": events.start_ns,
        "duration_ns": events.duration_ns,
        "rank": same + rank,
        "stream": _known(events.stream),
        "grid": _dims(events.grid),
        "block": _dims(events.block),
        "step": _known(events.step),
        "group": _labels(same, [source.group]),
        "uuid": _labels(same, [source.gpu]),
        "class": _labels(np.array([*map(_CLASSES.index, _CLASSES)])[events.kind], _CLASSES),
        "launch_ns": pa.array(events.launch_ns, mask=events.launch_ns == NO_TIME),
        "bytes": events.value,
        "host": _labels(same, [source.host]),
        "replica": _labels(same, [source.replica]),
        "communicator": _labels(np.maximum(communicator, 0), events.names, communicator < 0),
        **{name: _known(events.optional(name)) for name in ("tokens", "context", "prefill")},
    }


def _telemetry_columns(rank: int, samples: Events) -> dict[str, Any]:
    time_ns, row = np.unique(samples.start_ns, return_inverse=True)
    columns = {"time_ns": time_ns, "rank": np.full(len(time_ns), rank)}
    for gauge in GAUGES:
        own = np.array([name == gauge for name in samples.names])[samples.name]
        values = np.full(len(time_ns), -1)
        values[row[own]] = samples.value[own]
        columns[gauge] = _known(values)
    return columns
