"""The Chrome JSON that `convert` writes, which may hold many ranks."""

import re
from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from jitterscope.collectors.reading import manifest
from jitterscope.collectors.reading.chrome import ChromeFile, Event, Int, durations_ns, ids, starts_ns
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.jsonstream import BROKEN, member
from jitterscope.collectors.reading.timeline import Category, Names, Rows, Timeline, small
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Ints, pack_dims

_CATEGORIES = {category.name.lower(): category for category in Category}
_CATEGORIES |= {cat: category for category, cat in manifest.CHROME_CATS.items()}
_CATEGORIES["kernel"] = Category.COMPUTE
_OPENING = re.compile(
    rb'\s*\{\s*(?:"(?:baseTimeNanoseconds|displayTimeUnit)"[^,]*,\s*)*"%s"\s*:' % manifest.KEY.encode()
)


class _Args(msgspec.Struct, gc=False):
    comm: bool = False
    thread: Int = 0
    depth: Int = -1
    stream: Int = -1
    grid: tuple[Int, Int, Int] = (0, 1, 1)
    block: tuple[Int, Int, Int] = (0, 1, 1)
    correlation: Int = 0
    awaited: Int = 0
    bytes: Int = 0
    peer: Int = -1
    value: float = 0
    step: Int = -1
    launch_delay_ns: Int | None = None
    operator: str | None = None
    communicator: str | None = None
    tokens: Int = -1
    context: Annotated[int, msgspec.Meta(ge=-1, le=MAX_TIME_NS)] = -1
    prefill: Int = -1


_ARGS = msgspec.json.Decoder(_Args)


def recognises(file: TraceFile) -> bool:
    """Also after a tool such as `jq -S` has sorted its keys."""
    return bool(_OPENING.match(file.text_head))


def read(file: TraceFile) -> Iterator[Timeline]:
    chrome, names = ChromeFile(file), Names()
    about = manifest.Manifest.of(member(chrome.metadata, manifest.KEY))
    yield from about.timelines(_pieces(chrome, about, names, file), names, file)


def _pieces(
    chrome: ChromeFile, about: manifest.Manifest, names: Names, file: TraceFile
) -> Iterator[tuple[Rows, Ints]]:
    for events in chrome.events():
        whole = [
            (event, args)
            for event in events
            if event.cat in _CATEGORIES
            if (args := _args(event, about, file))
        ]
        if whole:
            capture, gpu = np.array(about.pids)[ids([event.pid for event, _ in whole]) - 1].T
            rows = _rows([event for event, _ in whole], [args for _, args in whole], names, about.origin_ns)
            rows.set(gpu=small(gpu))
            yield rows, capture


def _args(event: Event, about: manifest.Manifest, file: TraceFile) -> _Args | None:
    if event.ph != "X":
        event.dur = 0
    if None in (event.ts, event.dur, event.name) or event.pid not in range(1, len(about.pids) + 1):
        file.skip("missing_field")
        return None
    try:
        return _ARGS.decode(event.args)
    except BROKEN:
        file.skip("malformed")
        return None


def _rows(events: list[Event], args: list[_Args], names: Names, origin_ns: int) -> Rows:
    start_ns = starts_ns(events).clip(max=MAX_TIME_NS - 1) + origin_ns
    delay = np.array([NO_TIME if a.launch_delay_ns is None else a.launch_delay_ns for a in args], np.int64)
    tids = ids([event.tid if event.ph == "C" else 0 for event in events])
    return Rows(
        start_ns=start_ns,
        duration_ns=durations_ns(events),
        name=names.codes(event.name for event in events),
        category=[
            Category.COMM if a.comm else _CATEGORIES[e.cat or ""] for e, a in zip(events, args, strict=True)
        ],
        thread=tids + [a.thread for a in args],
        grid=pack_dims(*np.array([a.grid for a in args]).T),
        block=pack_dims(*np.array([a.block for a in args]).T),
        launch_ns=np.where(delay == NO_TIME, NO_TIME, start_ns - delay),
        operator=names.codes(a.operator for a in args),
        communicator=names.codes(a.communicator for a in args),
        **{column: small([getattr(a, column) for a in args]) for column in manifest.SMALL_ARGS},
        **{column: [getattr(a, column) for a in args] for column in (*manifest.WIDE_ARGS, "value")},
    )
