"""Large jobs: a slow NIC among 4,096 ranks, both stages' memory at 1,024, and stage 2's speed at 10,000."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import msgspec

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.pipeline import Pipeline, PipelineScenario
from jitterscope.collectors.simulator.scenario import Fault, Scenario
from jitterscope.processors import state
from jitterscope.processors.core import Core
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.stage1 import Stage1
from jitterscope.processors.stage2 import Stage2


def both_stages(ranks: int, marks: bool) -> None:
    slow, core = ranks * 2 // 3, Core(Settings())
    fault = Fault("thermal", (slow,), 0.25, 25)
    scenario = Scenario(ranks=ranks, faults=(fault,), layers=64, compute_ns=0.9 * SECOND, marks=marks)
    for _, batches in islice(live(Cluster(scenario), SECOND), 45):
        for batch in batches:
            core.feed(batch)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    blamed = [(finding.ranks, finding.cause) for finding in core.stage2.findings()]
    print(
        f"{ranks} ranks: peak {peak_mb:.0f} MB with the simulator; saved state {len(core.save()) / 1e6:.0f} MB"
    )
    print(f"  rank {slow} was throttled; blamed: {blamed}")


def slow_nic(ranks: int) -> None:
    slow, core = ranks * 2 // 3, Core(Settings())
    scenario = PipelineScenario(
        stages=8, replicas=ranks // 32, shards=4, per_host=8, faults=(Fault("nic", (slow,), 8, 16),)
    )
    pipeline = Pipeline(scenario)
    for _, batches in live(pipeline, SECOND):
        for batch in batches:
            core.feed(batch)
        if len(pipeline.ends_ns) > 30:
            break
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"a pipeline of {ranks} ranks: peak {peak_mb:.0f} MB with the simulator; the target is under 1,000")
    print(f"  rank {slow} had a slow NIC; found: {[finding.summary for finding in core.stage2.findings()]}")


def stage2_alone(ranks: int, distinct: int = 50) -> None:
    """Stage 1 runs on a few ranks only, and their summaries stand for all. One is slow, and is used once."""
    scenario = Scenario(
        ranks=distinct, faults=(Fault("device", (0,), 0.25, 25),), layers=64, compute_ns=0.9 * SECOND
    )
    cluster, stage1, stage2 = Cluster(scenario), Stage1(Settings()), Stage2(Settings())
    sources = [
        msgspec.structs.replace(cluster.sources[0], rank=rank, world=ranks, roster=ranks)
        for rank in range(ranks)
    ]
    seconds = 0.0
    for _, batches in islice(live(cluster, SECOND), 40):
        made = [
            stage1.feed(msgspec.structs.replace(batch, source=source))[0]
            for batch, source in zip(batches, sources, strict=False)
        ]
        picks = (made[source.rank and 1 + source.rank % (distinct - 1)] for source in sources)
        messages = [
            state.dump(msgspec.structs.replace(pick, source=source))
            for pick, source in zip(picks, sources, strict=True)
        ]
        began = time.process_time()
        for message in messages:
            stage2.feed(state.load(message, type(made[0])))
        seconds += time.process_time() - began
    steps = stage2.jobs()[0].runs[0].steps
    print(
        f"stage 2 at {ranks} ranks: {seconds / steps:.2f} CPU-seconds a step, with decoding; the target is under 1"
    )
    print(f"  rank 0 was slow; blamed: {[(finding.ranks, finding.cause) for finding in stage2.findings()]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--stage2-ranks", type=int, default=10_000)
    parser.add_argument("--pipeline-ranks", type=int, default=4096)
    parser.add_argument("--no-marks", action="store_true")
    arguments = parser.parse_args()
    if arguments.pipeline_ranks:
        with ProcessPoolExecutor(1) as pool:  # for a peak of its own
            pool.submit(slow_nic, arguments.pipeline_ranks).result()
    if arguments.ranks:
        both_stages(arguments.ranks, not arguments.no_marks)
    if arguments.stage2_ranks:
        stage2_alone(arguments.stage2_ranks)
