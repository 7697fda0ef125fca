"""How fast `analyze` reads each format, and how much memory it needs for a PyTorch trace of about 1 GB."""

import argparse
import sys
import tempfile

from benchmarks.streaming import MOST_MEGABYTES, cost_of, written

KERNELS = {"json": 1_100_000, "sqlite": 1_000_000, "parquet": 10_000_000, "csv": 10_000_000}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    met = True
    for suffix, kernels in KERNELS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = written(folder, suffix, kernels)
            megabytes, (seconds, peak_mb) = path.stat().st_size / 1e6, cost_of("analyze", path, kernels)
        met &= peak_mb < MOST_MEGABYTES
        print(
            f"analyze, {kernels:,} kernels in {megabytes:,.0f} MB of {suffix}: {kernels / seconds:,.0f} kernels and "
            f"{megabytes / seconds:.0f} MB per CPU-second, peak {peak_mb:.0f} MB (target: under {MOST_MEGABYTES})",
            flush=True,
        )
    sys.exit(not met)


if __name__ == "__main__":
    main()
