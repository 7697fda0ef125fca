"""Findings and runs as the history gets them."""

import json
import time
from contextlib import closing

from msgspec.structs import replace

from jitterscope.daemon.history.entries import FindingEntry
from jitterscope.daemon.history.query import FindingsQuery
from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.history.store import History
from jitterscope.processors.finding import Finding

DAY = 86_400 * 10**9
NOW = time.time_ns()
_PLAIN = Finding(
    *(
        "id",
        "job",
        "1",
        "recovered",
        2,
        "straggler",
        "thermal",
        [0],
        [],
        [],
        None,
        0,
        0,
        None,
        0.5,
        0,
        {},
        100,
    ),
    *("Rank 0 was slow.", {}, "Cool it."),
)


def finding(id, days_ago=0.0, **fields):
    time_ns = NOW - round(days_ago * DAY)
    return replace(_PLAIN, **{"id": id, "start_ns": time_ns, "detected_ns": time_ns} | fields)


def opened(folder, **retention):
    return closing(History(folder, Retention(**retention)))


def put(history, *findings, now_ns=NOW):
    history.put([(FindingEntry(one), now_ns) for one in findings])


def ids(history, **parameters):
    page = history.page(FindingsQuery.parse(parameters, NOW), 10**6)
    return [json.loads(body)["id"] for body in page.bodies]
