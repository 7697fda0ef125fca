"""How often the findings on simulated jobs are right, how soon they come, and how many are false."""

import argparse
import statistics
from collections import defaultdict
from dataclasses import replace

import numpy as np

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import live, record
from jitterscope.collectors.simulator.scenario import CAUSES, Fault, Scenario
from jitterscope.events.capture import batches
from jitterscope.processors.core import Core
from jitterscope.processors.finding import Finding
from jitterscope.processors.settings import Settings

STEPS = 160
HABITS: list[dict] = [{}, {"warm_up": 6}, {"checkpoint_every": 25}, {}]


def findings_of(cluster: Cluster, steps: int) -> list[Finding]:
    core = Core(Settings())
    for batch in batches(record(cluster, steps)):
        core.feed(batch)
    return core.stage2.findings()


def faulty(cause: str, ranks: int, seed: int) -> Scenario:
    rng = np.random.default_rng([seed, ranks, CAUSES.index(cause)])
    everyone = cause in ("network", "overlap") or ranks == 1 or rng.random() < 0.25
    struck = () if everyone else tuple(sorted(rng.choice(ranks, 1 + ranks // 64, replace=False).tolist()))
    start = int(rng.integers(55, 80))
    stop = start + 40 if cause != "pause" and rng.random() < 0.5 else STEPS
    fault = Fault(cause, struck, float(rng.choice([0.2, 0.3, 0.6])), start, stop)
    marked = bool(rng.random() < 0.5)
    return Scenario(
        ranks=ranks,
        faults=(fault,),
        seed=int(rng.integers(2**31)),
        marks=marked,
        host_calls=marked or cause in ("allocator", "host"),
        skew_ns=60 * 10**9,
        **HABITS[rng.integers(len(HABITS))],
    )


def score(scenario: Scenario) -> dict[str, float]:
    (fault,) = scenario.faults
    cluster, healthy = Cluster(scenario), Cluster(replace(scenario, faults=()))
    found = findings_of(cluster, STEPS)
    record(healthy, STEPS)
    longer = (np.diff(cluster.ends_ns) / np.diff(healthy.ends_ns) - 1)[fault.start - 1 : fault.stop - 1]
    size = np.mean(longer) if fault.cause == "pause" else np.median(longer)
    if size < 0.12:
        return {}
    if not found:
        return {"found": False}
    main = max(found, key=lambda finding: finding.lost_ns)
    detected_ns = main.detected_ns - cluster.origin_ns[min(main.ranks, default=0)]
    kind = "jitter" if fault.cause == "pause" else "straggler" if fault.ranks else "regression"
    marks = {
        "found": True,
        "single": len(found) == 1,
        "ranks": tuple(main.ranks) == fault.ranks,
        "cause": main.cause == fault.cause,
        "kind": main.kind == kind,
        "closed": (main.state == "recovered") == (fault.stop < STEPS),
    }
    if fault.cause != "pause":
        marks["size"] = abs(main.slowdown / size - 1) <= 0.2
        marks["delay"] = int(np.searchsorted(cluster.ends_ns, detected_ns - 1e5)) + 1 - fault.start
    return marks


def hang_is_found(ranks: int) -> bool:
    core, absent = Core(Settings()), (ranks // 2,)
    for now_ns, sent in live(
        Cluster(Scenario(ranks=ranks, faults=(Fault("hang", absent, 90, 20, 21),))), 5e9
    ):
        for batch in sent:
            core.feed(batch)
        if now_ns > 70e9:
            break
    return [(finding.kind, tuple(finding.ranks)) for finding in core.stage2.findings()] == [("hang", absent)]


def accuracy(sizes: list[int], seeds: int) -> None:
    for ranks in sizes:
        results = defaultdict(list)
        for cause in CAUSES:
            for seed in range(seeds if ranks > 1 or cause not in ("network", "overlap") else 0):
                scenario = faulty(cause, ranks, seed)
                marks = score(scenario)
                for mark, value in marks.items():
                    results[mark].append(value)
                if wrong := [mark for mark, value in marks.items() if mark != "delay" and not value]:
                    print(f"  wrong {', '.join(wrong)}: {cause}, seed {seed}, {scenario.faults[0]}")
        delay = statistics.median(results.pop("delay"))
        counts = ", ".join(f"{mark} {sum(values)}/{len(values)}" for mark, values in results.items())
        hang = f", hang {'found' if hang_is_found(ranks) else 'MISSED'}" if ranks > 1 else ""
        print(f"{ranks} ranks: {counts}, median delay {delay:g} steps{hang}", flush=True)


def false_findings(steps: int, jobs: int = 10) -> None:
    habits = [{}, {"warm_up": 6}, {"checkpoint_every": 50}, {"varied_lengths": True}, {"period_ns": 100e6}]
    false = []
    for seed in range(jobs):
        scenario = Scenario(seed=seed, layers=1, marks=seed % 2 == 0, **habits[seed % len(habits)])
        false += findings_of(Cluster(scenario), steps // jobs)
    print(f"{len(false)} false findings in {steps:,} steps of {jobs} healthy 8-rank jobs")
    for finding in false:
        print(f"  {finding.summary}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="*", default=[1, 2, 8, 32, 256])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--healthy-steps", type=int, default=100_000)
    arguments = parser.parse_args()
    accuracy(arguments.ranks, arguments.seeds)
    if arguments.healthy_steps:
        false_findings(arguments.healthy_steps)
