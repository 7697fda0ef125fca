"""Peak memory of each command on a recording in each format, and on one ten times as long."""

import argparse
import asyncio
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import WRITERS

MOST_GROWTH, MOST_MEGABYTES = 1.5, 500
KERNELS = {"parquet": 300_000, "csv": 300_000, "sqlite": 50_000, "json": 50_000, "json.gz": 50_000}
"""Of the shorter recording."""
COMMANDS = {
    "analyze": "jitterscope analyze {path} --json",
    "html": "jitterscope analyze {path} --html {path}.html",
    "compare": "jitterscope compare {path} {path}",
    "send": "jitterscope send {path} --to {url}",
    "watch": "benchmarks.streaming --read-as-watched {path}",
    "to-parquet": "jitterscope convert {path} -o {path}.out.parquet",
    "to-json": "jitterscope convert {path} -o {path}.out.json.gz",
}


class Cost(NamedTuple):
    seconds: float
    """Of CPU time."""
    peak_mb: float


class _Sink(BaseHTTPRequestHandler):
    """Takes batches as a daemon would, and drops them."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def written(folder: str, suffix: str, kernels: int) -> Path:
    """By another process, as a child's peak starts from its parent's size."""
    path = Path(folder, f"rank-0.{suffix}")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(WRITERS[suffix], (path, kernels))
    return path


def cost_of(command: str, path: Path, kernels: int, url: str = "") -> Cost:
    arguments = [word.format(path=path, url=url) for word in COMMANDS[command].split()]
    with tempfile.TemporaryFile() as out:
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", *arguments], stdout=out).pid, 0)
        out.seek(0)
        if status:
            sys.exit(f"{command} failed")
        if command == "analyze" and sum(source["kernels"] for source in json.load(out)["sources"]) != kernels:
            sys.exit("analyze miscounted the kernels")
    return Cost(
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


async def _read_as_watched(path: Path) -> None:
    """`serve --watch` reads in a process of its own, whose peak counts as this one's."""
    from jitterscope.daemon.watch import reader

    async for message in reader.read([path], "job", ()):
        if isinstance(message, reader.Bad):
            sys.exit(message.reason)


def _meets_target(suffix: str, kernels: int, commands: list[str], url: str) -> bool:
    costs, met = [], True
    for count in (kernels, 10 * kernels):
        with tempfile.TemporaryDirectory() as folder:
            path = written(folder, suffix, count)
            costs.append([cost_of(command, path, count, url) for command in commands])
    for command, short, long in zip(commands, *costs, strict=True):
        met &= long.peak_mb <= min(MOST_GROWTH * short.peak_mb, MOST_MEGABYTES)
        print(
            f"{suffix}, {command}: {short.peak_mb:.0f} MB for {kernels:,} kernels and {long.peak_mb:.0f} MB for ten "
            f"times as many, {long.peak_mb / short.peak_mb:.2f} times the memory, in {long.seconds:.1f} CPU-seconds",
            flush=True,
        )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", type=int, help="of the shorter recording")
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--read-as-watched", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read_as_watched:
        return asyncio.run(_read_as_watched(options.read_as_watched))
    print(f"Target: at most {MOST_GROWTH} times the memory, and {MOST_MEGABYTES} MB", flush=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{sink.server_port}"
        met = [
            _meets_target(suffix, options.kernels or KERNELS[suffix], options.commands, url)
            for suffix in options.formats
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
