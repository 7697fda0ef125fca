"""False findings on the logged step times of real runs, and the share of slowdowns that is found in them."""

import numpy as np
import pyarrow.parquet as pq

from jitterscope.events.capture import Capture, batches
from jitterscope.events.source import Source
from jitterscope.events.table import Events, Floats
from jitterscope.processors.core import Core
from jitterscope.processors.finding import Finding
from jitterscope.processors.settings import Settings
from tests.needs import CORPUS

SLOWDOWNS = (0.08, 0.12, 0.15, 0.2)


def capture_of(times_ns: Floats) -> Capture:
    """Each step is one kernel."""
    times_ns = times_ns.astype(np.int64)
    columns = {
        "start_ns": times_ns.cumsum() - times_ns + 1,
        "duration_ns": times_ns,
        "step": np.arange(len(times_ns)),
    }
    return Capture.of(Source("log", "1", 0, roster=1), "log", Events.of(["step"], **columns))


def findings_of(times_ns: Floats) -> list[Finding]:
    core = Core(Settings())
    for batch in batches([capture_of(times_ns)]):
        core.feed(batch)
    return core.stage2.findings()


def runs(folder: str) -> dict[str, Floats]:
    paths = sorted((CORPUS / "steps" / folder).glob("*.parquet"))
    return {path.stem: pq.read_table(path)["duration_ns"].to_numpy() for path in paths}


def main() -> None:
    healthy = runs("nanogpt")
    false = sum(len(findings_of(times_ns)) for times_ns in healthy.values())
    print(f"{false} false findings in {sum(map(len, healthy.values())):,} steps of {len(healthy)} runs")
    for by in SLOWDOWNS:
        found = right = 0
        for times_ns in healthy.values():
            findings = findings_of(times_ns * (1 + by * (np.arange(len(times_ns)) >= len(times_ns) // 2)))
            found += bool(findings)
            right += len(findings) == 1 and abs(findings[0].slowdown / by - 1) <= 0.2
        print(
            f"second half {by:.0%} slower: found in {found}; one finding, of that size within a fifth, in {right}"
        )
    for name, times_ns in runs("megatron").items():
        print(f"{name}, {len(times_ns):,} steps, unlabelled:")
        for finding in findings_of(times_ns):
            print(
                f"  {finding.slowdown:.0%} for {finding.evidence['steps']} steps from {finding.evidence['first_step']}"
            )


if __name__ == "__main__":
    main()
