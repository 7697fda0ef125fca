"""Random faults on real brokers and real workers: `python -m tests.daemon.kafka.chaos --faults 30 --seed 1`."""

import argparse
import shutil
import time
from pathlib import Path
from tempfile import mkdtemp

from jitterscope.daemon.kafka.access import Access
from tests.daemon.kafka.faults import FAULTS, QUORUM_FAULTS, Trial
from tests.daemon.kafka.quorum import Quorum
from tests.daemon.kafka.reading import largest_checkpoint, revisions_stepped_back
from tests.daemon.kafka.rig import Rig

TAKEOVER_TARGET_S = 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--brokers", type=int, choices=(1, 3, 5), default=3)
    options = parser.parse_args()
    folder, began = Path(mkdtemp(prefix="jitterscope-chaos-")), time.monotonic()
    print(f"Seed {options.seed}. If it fails, the logs stay in {folder}", flush=True)
    with (
        Quorum(folder / "brokers", options.brokers) as broker,
        Rig(broker, Access(broker.address), folder) as rig,
    ):
        trial = Trial(rig, options.faults, options.seed)
        faults = ((QUORUM_FAULTS * (options.brokers > 1) + FAULTS) * options.faults)[: options.faults]
        trial.random.shuffle(faults)
        for number, fault in enumerate(faults, 1):
            trial.strike(fault)
            # Otherwise the next fault strikes while the cluster is still mending.
            if checked := trial.random.random() < 0.5 or number == len(faults):
                rig.verify()
            name = fault.__name__.replace("_", " ")
            print(
                f"{time.monotonic() - began:5.0f} s  {number:3}  {name}{': all equal' * checked}", flush=True
            )
        kernels = sum(sum(job.kernels.values()) for job in rig.finished)
        findings = sum(len(job.findings) for job in rig.finished)
        print(
            f"{kernels:,} kernels and {findings} findings equal analyze's, with {rig.poisons} dead letters."
        )
        print(f"No counter stepped back or was shown twice in {rig.observer.scrapes:,} scrapes.")
        print(f"The controller was killed, and moved, {trial.controller_moves} times.")
        for stage in (1, 2):
            print(f"Stage {stage}'s largest checkpoint had {largest_checkpoint(rig.access, stage):,} bytes.")
        print(f"Old revisions in the findings topic, each mended: {revisions_stepped_back(rig.access)}")
        if times := sorted(trial.takeovers_s):
            print(
                f"{len(times)} takeovers took {times[0]:.1f} to {times[-1]:.1f} s (target {TAKEOVER_TARGET_S} s)."
            )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
