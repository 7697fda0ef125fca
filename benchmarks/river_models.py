"""river's drift detectors and regression beside ours, on the same real step times and simulated iterations."""

import time

import numpy as np
from river import drift, linear_model

from benchmarks import step_times
from jitterscope.collectors.simulator.feeds import record
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.events.table import Floats

DETECTORS = {
    "PageHinkley, delta 5%, threshold 0.4": lambda: drift.PageHinkley(delta=0.05, threshold=0.4, mode="up"),
    "the same, on losses clipped at 20%": lambda: drift.PageHinkley(delta=0.05, threshold=0.3, mode="up"),
    "ADWIN": drift.ADWIN,
}
STEPS, BY = 1800, 0.15


def alarms(name: str, times_ns: Floats) -> list[int]:
    if name == "ours":
        ends_ns = times_ns.cumsum()
        return [int(ends_ns.searchsorted(each.detected_ns - 2)) for each in step_times.findings_of(times_ns)]
    detector, losses = DETECTORS[name](), times_ns / np.median(times_ns[:64]) - 1
    losses = losses.clip(-0.2, 0.2) if "clipped" in name else losses
    return [
        step for step, loss in enumerate(losses.tolist()) if detector.update(loss) or detector.drift_detected
    ]


def detectors() -> None:
    runs = [times_ns[:STEPS].astype(float) for times_ns in step_times.runs("nanogpt").values()]
    noisy = step_times.runs("megatron")["nemotron-gb200"].astype(float)
    for name in ("ours", *DETECTORS):
        found = [alarms(name, times_ns * (1 + BY * (np.arange(STEPS) >= STEPS // 2))) for times_ns in runs]
        false = sum(step < STEPS // 2 for steps in found for step in steps)
        delays = [
            min(late) + 1 - STEPS // 2 for steps in found if (late := [s for s in steps if s >= STEPS // 2])
        ]
        print(
            f"{name}: {false} false alarms, {len(delays)} of {len(runs)} found, after {np.median(delays):g} steps; ",
            end="",
        )
        print(f"{len(alarms(name, noisy))} alarms on nemotron-gb200")


def regression() -> None:
    """An online line in tokens and context, given both, on a healthy server whose traffic rises."""
    fleet = Fleet(ServerScenario(declared=True, requests_per_s=lambda second: 2 if second < 30 else 14))
    events = (captures := record(fleet, 4 * 60))[0].events[captures[0].events.are_work]
    first = np.flatnonzero(np.diff(events.step, prepend=-1))
    tokens, context, took_ms = (
        events.tokens[first],
        events.context[first],
        np.add.reduceat(events.duration_ns, first) / 1e6,
    )
    model, errors, began = linear_model.BayesianLinearRegression(), [], time.process_time()
    for row, x in enumerate(
        {"one": 1, "tokens": t / 100, "context": c / 1e4} for t, c in zip(tokens, context, strict=True)
    ):
        errors.append(model.predict_one(x) - took_ms[row])
        model.learn_one(x, took_ms[row])
    each_us, second = (
        (time.process_time() - began) / len(first) * 1e6,
        (events.start_ns[first] - events.start_ns[0]) // 10**9,
    )
    worst = np.abs(np.bincount(second, errors) / np.maximum(np.bincount(second, took_ms), 1))[12:].max()
    print(
        f"BayesianLinearRegression: its worst second is off by {worst:.0%}, at {each_us:.0f} µs an iteration"
    )


if __name__ == "__main__":
    detectors()
    regression()
