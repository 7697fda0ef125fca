"""Moves each deciding number by a third either way, and counts the jobs whose findings change.

The jobs are simulated ones of each kind and the real step times, with any folders of traces that are given.
"""

import argparse
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np

from benchmarks import accuracy, step_times
from jitterscope.analysis.analyze import summarize
from jitterscope.collectors.files import load
from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import record
from jitterscope.collectors.simulator.pipeline import Pipeline, PipelineScenario
from jitterscope.collectors.simulator.scenario import CAUSES, Fault, Scenario
from jitterscope.collectors.simulator.server import SERVER_CAUSES, Fleet, ServerScenario
from jitterscope.events.capture import Capture
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1
from jitterscope.processors.stage2 import Stage2
from jitterscope.processors.summary import Summary
from jitterscope.processors.thresholds import THRESHOLDS, Thresholds


def jobs(paths: list[Path]) -> Iterator[list[Capture]]:
    for index, cause in enumerate(CAUSES):
        yield record(Cluster(accuracy.faulty(cause, (1, 2, 8)[index % 3] + (cause == "network"), 0)), 130)
    for habit in ({"warm_up": 40}, {"checkpoint_every": 9}, {"varied_lengths": True}, {"period_ns": 70e6}):
        yield record(
            Cluster(Scenario(ranks=4, layers=2, faults=(Fault("device", (1,), 0.2, 90),), **habit)), 130
        )
    for fault in (Fault("nic", (9,), 1, 30), Fault("pause", (), 0.2, 30), Fault("device", (9,), 0.6, 30)):
        yield record(Pipeline(PipelineScenario(faults=(fault,), labels=fault.cause == "nic")), 60)
    for cause in SERVER_CAUSES[1:4]:
        yield record(Fleet(ServerScenario(faults=(Fault(cause, (), 0.15, 30),))), 4 * 45)
    for times_ns in step_times.runs("megatron").values():
        yield [step_times.capture_of(times_ns[:700])]
    for path in paths:
        yield load([path]).captures


def findings(summaries: list[Summary]) -> list[tuple[object, ...]]:
    stage2 = Stage2(Settings())
    for summary in summaries:
        stage2.feed(summary)
    return [
        (each.id, each.kind, each.cause, each.ranks, each.state, each.end_ns, round(each.slowdown, 2), shares)
        for each in stage2.findings()
        for shares in [np.round(np.array([*each.ledger.values()]) / max(each.lost_ns, 1), 1).tolist()]
    ]


def main(paths: list[Path], only: list[str]) -> None:
    measured = [list(summarize(captures, Stage1(Settings()))) for captures in jobs(paths)]
    usual, hints = (
        [findings(summaries) for summaries in measured],
        get_type_hints(Thresholds, include_extras=True),
    )
    print(f"of {len(measured)} jobs, those that change when a number is a third less, and a third more:")
    for field in fields(Thresholds):
        value, changed = getattr(THRESHOLDS, field.name), []
        for factor in (2 / 3, 4 / 3) if field.name in only or not only else ():
            moved = round(value * factor) if isinstance(value, int) else value * factor
            object.__setattr__(THRESHOLDS, field.name, min(moved, 0.999) if value < 1 else moved)
            changed.append(sum(findings(each) != old for each, old in zip(measured, usual, strict=True)))
        object.__setattr__(THRESHOLDS, field.name, value)
        if changed:
            print(
                f"{field.name} = {value:g} {get_args(hints[field.name])[1].unit}: {changed[0]}, {changed[1]}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="*")
    parser.add_argument("--only", nargs="*", default=[])
    arguments = parser.parse_args()
    main(arguments.traces, arguments.only)
