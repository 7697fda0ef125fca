"""How long a daemon with a million findings takes to answer, over HTTP.

python -m benchmarks.history [FINDINGS]
"""

import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import msgspec
import psutil

from jitterscope.daemon.history.findings import charge_rows, finding_row
from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.history.store import History
from jitterscope.processors.core import Core
from jitterscope.processors.finding import Finding
from jitterscope.processors.settings import Settings
from tests.daemon.samples import job_batches
from tests.daemon.serving import call, serve_process

JOBS, TEAMS, HOSTS = 5000, 50, 1250
SPAN_NS = 89 * 86_400 * 10**9
CAUSES = ("thermal", "power", "device", "input", "network", "kernel")
TARGET_S = 1.0
_BULK = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -100000;
    CREATE TEMPORARY TABLE unsorted AS SELECT * FROM charges;
"""
QUERIES = (
    "findings?limit=100",
    "findings?order=newest&limit=100",
    "findings?job=team-7/job-57",
    "findings?host=node-57",
    "findings?host=node-57&cause=thermal&since=30d",
    "findings?cause=thermal&limit=100",
    "findings?cause=experts",
    "findings?state=open",
    "findings?state=accepted&order=newest",
    "findings?since=1h",
    "findings?since=1d",
    *(
        f"losses?by={by}{since}"
        for by in ("job", "team", "host", "gpu", "cause")
        for since in ("", "&since=30d")
    ),
)


def invented(count: int) -> Iterator[Finding]:
    """A real finding's text, with jobs, hosts and causes drawn evenly. Each blames one GPU."""
    core, chance, now_ns = Core(Settings()), random.Random(0), time.time_ns()
    for batch in job_batches(slow_rank=2):
        core.feed(batch)
    (model,) = core.stage2.findings()
    for number in range(count):
        job, gpu = chance.randrange(JOBS), chance.randrange(8 * HOSTS)
        time_ns = now_ns - SPAN_NS + SPAN_NS * number // count
        yield msgspec.structs.replace(
            model,
            id=f"{chance.getrandbits(64):016x}",
            job=f"team-{job % TEAMS}/job-{job}",
            state="open" if number >= count - 50 else "recovered",
            cause=chance.choice(CAUSES),
            hosts=[f"node-{gpu // 8}"],
            gpus=[f"GPU-{gpu:08x}-1111-2222-3333-444444444444"],
            start_ns=time_ns,
            detected_ns=time_ns,
            end_ns=time_ns,
            lost_gpu_ns=chance.randrange(10**14),
        )


def fill(folder: Path, count: int) -> None:
    """The daemon's own rows, with no journal, and sorted into their indexes at the end."""
    with closing(History(folder, Retention())) as history:
        history.sync()
    numbered = enumerate(invented(count), 1)
    with closing(sqlite3.connect(folder / "history.sqlite")) as db, db:
        indexes = db.execute("SELECT name, sql FROM sqlite_master WHERE name LIKE 'findings_by_%'").fetchall()
        db.executescript(_BULK + "".join(f"DROP INDEX {name};" for name, _ in indexes))
        while some := list(islice(numbered, 100)):
            rows = [finding_row(one, number, None, one.detected_ns) for number, one in some]
            charges = [row for number, one in some for row in charge_rows(one, number, one.detected_ns)]
            for table, values in (("findings", rows), ("unsorted", charges)):
                db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values[0]))})", values)
        db.execute("INSERT INTO charges SELECT * FROM unsorted ORDER BY dimension, key, job, finding")
        for _, definition in indexes:
            db.execute(definition)


def measure(folder: Path) -> float:
    """Returns the time of the slowest query. Each is the median of three."""
    slowest_s = 0.0
    with serve_process(folder) as daemon:
        process = psutil.Process(daemon.pid)
        for query in QUERIES:
            times_s = []
            for _ in range(3):
                began = (time.perf_counter(), sum(process.cpu_times()[:2]))
                status, _, body = call(f"{daemon.url}/api/v1/{query}")
                times_s.append((time.perf_counter() - began[0], sum(process.cpu_times()[:2]) - began[1]))
                assert status == 200, body
            rows = len(next(iter(msgspec.json.decode(body).values())))
            wall_s, cpu_s = map(statistics.median, zip(*times_s, strict=True))
            print(f"{query:50} {rows:7,} rows {wall_s:6.2f} s, {cpu_s:5.2f} s of CPU", flush=True)
            slowest_s = max(slowest_s, wall_s)
    return slowest_s


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 10**6
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "data")).mkdir()
        fill(folder, count)
        print(f"{count:,} findings take {(folder / 'history.sqlite').stat().st_size / 2**20:,.0f} MiB")
        print(f"filling took {time.process_time():.0f} s of CPU", flush=True)
        sys.exit(measure(folder) >= TARGET_S)


if __name__ == "__main__":
    main()
