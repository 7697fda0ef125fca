"""Tests the collector, and the path from it to a finding, on this machine's GPU.

Exits 0 if nothing failed, 1 if something did, and 2 if it cannot start.
"""

import argparse
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.gpu_check.parts import PARTS
from benchmarks.gpu_check.report import Report
from benchmarks.gpu_check.runner import describe_machine, run_parts
from benchmarks.gpu_check.session import Session
from jitterscope.events.errors import InputError

BUDGET_S = 460
"""Leaves 20 s of eight minutes for ending the last workload and saving its recording."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/gpu-check"), help="the folder for the report")
    names = [part.name for part in PARTS]
    parser.add_argument("--only", nargs="+", choices=names, metavar="PART", help=", ".join(names))
    parser.add_argument("--spent", type=float, default=0, help="seconds that the installation has taken")
    options = parser.parse_args()
    deadline_s = time.monotonic() + BUDGET_S - options.spent
    # So that the workloads, which have process groups of their own, are ended too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    try:
        with closing(Report(options.out)) as report, closing(Session()) as session:
            if not describe_machine(session, report):
                return 2
            parts = [part for part in PARTS if part.name in (options.only or names)]
            run_parts(parts, session, report, deadline_s)
            return int(bool(report.failures))
    except InputError as error:
        print(f"gpu-check cannot run here: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
