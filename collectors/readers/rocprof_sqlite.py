"""rocprofv3's default output, the `rocpd` SQLite database."""

import re
from collections.abc import Iterator

import numpy as np

from jitterscope.collectors.reading.database import Columns, Database, opened, tables_of
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.jsonstream import member
from jitterscope.collectors.reading.rocm import call_category, copy_name, shapes
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Rows, Timeline, between, small
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, Ints

_DISPATCHES = re.compile(r"rocpd_kernel_dispatch(\w*)", re.ASCII)
_SIDES = [[f"{of}_size_{axis}" for axis in "xyz"] for of in ("grid", "workgroup")]


def recognises(file: TraceFile) -> bool:
    return any(map(_DISPATCHES.fullmatch, tables_of(file)))


def read(file: TraceFile) -> Iterator[Timeline]:
    with opened(file) as database:
        for table in sorted(database.tables):
            if found := _DISPATCHES.fullmatch(table):
                yield _Process(database, found[1]).timeline()


class _Process:
    """Each process has its own tables, whose names end in its id."""

    def __init__(self, database: Database, suffix: str) -> None:
        self._database, self._suffix, self._names = database, suffix, Names()
        agents = database.select(self._table("info_agent"), "id", "type", "type_index", "product_name")
        self._gpus = {
            agent: (index, Gpu(model=str(model or "")))
            for agent, kind, index, model in agents
            if kind == "GPU" and isinstance(index, int) and 0 <= index < 2**20
        }
        events = database.integers(self._table("event"), "id", "stack_id", "category_id")
        order = np.argsort(events["id"])
        self._events = {column: np.append(values[order], NO_TIME) for column, values in events.items()}

    def timeline(self) -> Timeline:
        hosts = [host for (host,) in self._database.select(self._table("info_node"), "hostname") if host]
        tables = [self._kernels(), self._copies(), self._calls()]
        return Timeline(
            self._names, tables, host=str(hosts[0]) if hosts else "", gpus=dict(self._gpus.values())
        )

    def _table(self, name: str) -> str:
        return f"rocpd_{name}{self._suffix}"

    def _timed(self, table: str, *columns: str) -> tuple[Rows, Columns]:
        found = self._database.integers(self._table(table), "start", "end", "event_id", *columns)
        if len(found["start"]) and (found["start"] == NO_TIME).all():
            raise InputError("this version of rocpd is not known; record with rocprofv3 --output-format json")
        correlation = np.maximum(self._of_events(found["event_id"], "stack_id"), 0)
        return Rows(**between(found["start"], found["end"]), correlation=correlation), found

    def _of_events(self, ids: Ints, column: str) -> Ints:
        places = np.searchsorted(self._events["id"][:-1], ids)
        return np.where(self._events["id"][places] == ids, self._events[column][places], NO_TIME)

    def _strings(self, ids: Ints) -> tuple[Ints, list[str | None]]:
        return self._database.strings(self._table("string"), "id", ids, "string")

    def _gpu(self, agents: Ints) -> Ints:
        distinct, places = np.unique(agents, return_inverse=True)
        return np.array([self._gpus.get(agent, (-1,))[0] for agent in distinct.tolist()], np.int64)[places]

    def _kernels(self) -> Rows:
        columns = ("agent_id", "kernel_id", "queue_id", "stream_id", *_SIDES[0], *_SIDES[1])
        rows, found = self._timed("kernel_dispatch", *columns)
        symbols = self._table("info_kernel_symbol")
        places, shown = self._database.strings(symbols, "id", found["kernel_id"], "display_name")
        _, raw = self._database.strings(symbols, "id", found["kernel_id"], "kernel_name")
        texts = [
            text or (other and other.removesuffix(".kd")) for text, other in zip(shown, raw, strict=True)
        ]
        rows.set(
            name=self._names.codes(texts)[places],
            gpu=self._gpu(found["agent_id"]),
            stream=small(found["stream_id" if (found["stream_id"] > 0).any() else "queue_id"]),
            **shapes(*([np.maximum(found[side], 0) for side in sides] for sides in _SIDES)),
        )
        return rows

    def _copies(self) -> Rows:
        rows, found = self._timed(
            "memory_copy", "name_id", "dst_agent_id", "src_agent_id", "size", "stream_id"
        )
        places, texts = self._strings(found["name_id"])
        target = self._gpu(found["dst_agent_id"])
        rows.set(
            name=self._names.codes(copy_name(text or "") for text in texts)[places],
            category=Category.COPY,
            gpu=np.where(target >= 0, target, self._gpu(found["src_agent_id"])),
            stream=small(found["stream_id"]),
            bytes=np.maximum(found["size"], 0),
        )
        return rows

    def _calls(self) -> Rows:
        rows, found = self._timed("region", "name_id", "tid")
        places, domains = self._strings(self._of_events(found["event_id"], "category_id"))
        category = np.array([call_category(domain or "") for domain in domains], np.uint8)[places]
        places, texts = self._strings(found["name_id"])
        name = self._names.codes(text or "unknown call" for text in texts)[places]
        # A marker's region is named after the ROCTX call; its text is with its event.
        marks = np.flatnonzero(category == Category.RANGE)
        places, texts = self._database.strings(
            self._table("event"), "id", found["event_id"][marks], "extdata"
        )
        messages = [member((text or "").encode(errors="replace"), "message") for text in texts]
        codes = self._names.codes(text if isinstance(text, str) else None for text in messages)[places]
        name[marks] = np.where(codes >= 0, codes, name[marks])
        rows.set(name=name, category=category, thread=np.maximum(found["tid"], 0))
        return rows
