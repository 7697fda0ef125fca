"""Peak memory of the commands on a kernels table, and on one ten times as long."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MOST_GROWTH, MOST_MEGABYTES = 1.5, 500
RANKS, STEP_KERNELS, GROUP_ROWS = 8, 1000, 400_000


def write_table(path: Path, rows: int) -> None:
    """Ranks are interleaved, in steps of STEP_KERNELS kernels with 200 names."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    random, names = np.random.default_rng(0), pa.array([f"kernel_{index}" for index in range(200)])

    def groups() -> Iterator[pa.Table]:
        for begin in range(0, rows, GROUP_ROWS):
            place, rank = np.divmod(np.arange(begin, min(begin + GROUP_ROWS, rows)), RANKS)
            start_ns = 1_700_000_000 * 10**9 + place * 100_000
            yield pa.table(
                {
                    "name": names.take(place % len(names)),
                    "start_ns": start_ns,
                    "duration_ns": random.integers(90_000, 99_000, len(place)),
                    "launch_ns": start_ns - 5000,
                    "rank": rank,
                    "stream": np.full(len(place), 7),
                    "grid": place % 200 + 1,
                    "step": place // STEP_KERNELS,
                }
            )

    kind = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with kind(path, next(groups()).schema) as writer:
        for group in groups():
            writer.write_table(group)


def measure(*arguments: object) -> tuple[bytes, float, float]:
    """What the command prints, its CPU-seconds, and its peak memory in MB."""
    with tempfile.TemporaryFile() as out:
        command = [sys.executable, "-m", "jitterscope", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
        if status:
            sys.exit(f"{arguments[0]} failed")
        out.seek(0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return out.read(), usage.ru_utime + usage.ru_stime, peak


def peak_of(command: str, path: Path, rows: int) -> float:
    printed, seconds, peak = measure(command, *[path] * (2 if command == "compare" else 1), "--json")
    if command == "analyze" and sum(source["kernels"] for source in json.loads(printed)["sources"]) != rows:
        sys.exit("analyze miscounted the kernels")
    print(
        f"{command}, {rows:,} kernels as {path.suffix[1:]}: {seconds:.1f} CPU-seconds, peak {peak:.0f} MB",
        flush=True,
    )
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the shorter table")
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv"])
    parser.add_argument("--commands", nargs="+", default=["analyze", "compare"])
    parser.add_argument("--write", type=Path, help="only write such a table there")
    options, met = parser.parse_args(), True
    if options.write:
        return write_table(options.write, options.rows)
    for suffix in options.formats:
        peaks = []
        for rows in (options.rows, 10 * options.rows):
            with tempfile.TemporaryDirectory() as folder:
                # By another process, as a child's peak starts from its parent's size.
                path = Path(folder, f"kernels.{suffix}")
                subprocess.run(
                    [sys.executable, "-m", "benchmarks.streaming", "--write", path, "--rows", str(rows)],
                    check=True,
                )
                peaks.append([peak_of(command, path, rows) for command in options.commands])
        for command, short, long in zip(options.commands, *peaks, strict=True):
            met &= long <= min(MOST_GROWTH * short, MOST_MEGABYTES)
            print(
                f"  {command}: {long / short:.2f} times the memory (target: {MOST_GROWTH}, and {MOST_MEGABYTES} MB)"
            )
    sys.exit(not met)


if __name__ == "__main__":
    main()
