"""Migrates what 0.1.0 stored to version 2. It works on plain data, and imports none of today's structs.

A field that a function does not name is passed on, so that the struct which lacks it refuses it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Data = dict[str, Any]

_MEASURED, _MEASURED_NOW = 30, 37
"""Step figures. In profiles, the derived ones followed them in reverse order."""
_SUBJECTS = {-5: "WholeJob", -4: "ExtraWork", -3: "WholeRun"}


def _stage1(state: Data) -> Data:
    state["streams"] = state.pop("tracks")
    for stream in state["streams"].values():
        stream["counter"] = stream.pop("timeline")
        cutter, stream["stalls"] = stream.pop("cutter"), {"active_ns": stream.pop("active_ns")}
        # A source is looked at anew, as 0.1.0 did not know servers. Its rows are not withheld meanwhile.
        stream["segmenter"] = {"cutter": cutter, "recognizer": {"looks": 1, "look_at": 16_384}}
    return state


def _summary(summary: Data) -> Data:
    return summary | {"steps": [_with_figures(steps) for steps in summary.get("steps", [])]}


def _stage2(state: Data) -> Data:
    for job in state["jobs"].values():
        job["previous"] = _previous_run(job.pop("precedent"))
        job["runs"] = {name: _run(run) for name, run in job["runs"].items()}
    return state


MIGRATIONS: dict[str, Callable[[Data], Data]] = {
    "Stage1State": _stage1,
    "Stage2State": _stage2,
    "Summary": _summary,
}
"""By the struct's name. The others have not changed."""


def _fields(data: Data, names: str) -> list[Any]:
    if odd := data.keys() ^ set(names.split()):
        raise LookupError(f"unknown or missing field {', '.join(sorted(odd))}")
    return [data[name] for name in names.split()]


def _widened(figures: Any, fill: float = np.nan) -> Any:
    more = np.full((*figures.shape[:-1], _MEASURED_NOW - _MEASURED), fill)
    return np.concatenate([figures[..., :_MEASURED], more], -1)


def _derived(figures: Any) -> Any:
    return figures[..., : _MEASURED - 1 : -1].copy()


def _with_figures(steps: Data) -> Data:
    return steps | {"figures": _widened(steps["figures"])}


def _typical(typical: Data) -> Data:
    return _with_figures(typical) | {"derived": _derived(typical["figures"])}


def _noise(noise: Data) -> Data:
    sigma, rounds, slow_rate, _, spikes = _fields(noise, "sigma steps hot_rate spike_rate spikes")
    return {"sigma": sigma, "rounds": rounds, "slow_rate": slow_rate, "spikes": spikes}


def _previous_run(precedent: Data | None) -> Data | None:
    if precedent is None:
        return None
    series, paced, typical, _ = _fields(precedent.pop("gauge"), "series paced typical blind")
    timed = "" if series["by"] == "windows" else "gpu_time_ns" if paced else "step_ns"
    return precedent | {
        "series": series,
        "timed": timed,
        "usual": _typical(typical),
        "noise": _noise(precedent["noise"]),
    }


def _run(run: Data) -> Data:
    sources, texts, operators, faults = _fields(run.pop("roster"), "sources texts operators faults")
    aligner, judge, history = run.pop("assembly"), run.pop("judge"), run.pop("history")
    aligner["queues"] = aligner.pop("lanes")
    members = {}
    for source, member, queue in zip(sources, run.pop("members"), aligner["queues"], strict=True):
        parts = [_with_figures(steps) for steps in queue.pop("queue")]
        queue |= {"parts": parts, "skipped": queue.pop("aside"), "delivered": True}
        key = source["job"], source["run"], source["rank"], source.get("host", ""), source.get("gpu", "")
        members[key] = member | {
            "replica": "",
            "ended": queue["ended"],
            "hardware_errors": faults.pop(source["rank"], {}),
        }
    samples = zip(history.pop("times_ns"), history["samples"], strict=True)
    history["samples"] = [((index + 1) * history["stride"], *sample) for index, sample in enumerate(samples)]
    replica = {"sources": sources, "aligner": aligner, "judge": judge and _judge(judge), "history": history}
    replica |= {name: run.pop(name) for name in ("hangs", "joined_ns", "advanced_ns")} | {
        "ended": run["ended"],
        "drained": run["ended"],
    }
    run["previous"] = _previous_run(run.pop("precedent"))
    return run | {
        "members": members,
        "replicas": {"": replica},
        "names": {"texts": texts, "operators": operators},
    }


def _judge(judge: Data) -> Data:
    """Rounds that the baseline had not yet learned are left out, as is a faster level that was on trial."""
    trail, precedent, learner, incidents, latest, foreign, _ = _fields(
        judge, "trail precedent learner incidents latest foreign stale"
    )
    baseline, block, _, _, accepted, warm_up = _fields(
        learner, "baseline block times faster accepted warm_up"
    )
    losses = trail.pop("losses")
    ranks, (job, work, previous, shared, step_ns) = losses[:, :-5].copy(), losses[:, -5:].T
    if baseline and baseline["norm"]["coupled"]:
        # The job's loss now includes that of the ranks that were slow from the start.
        job = job + np.float32(baseline["norm"]["level"] / baseline["norm"]["clean"] - 1)
    window = trail | {
        "ranks": ranks,
        "job": np.column_stack([job, work, previous, shared, 0 * job, step_ns, 0 * job + 1]),
        "end_ns": latest["end_ns"] if latest else trail["start_ns"][0] * 0,
        "slow": [(index, _with_figures(round)) for index, round in trail["slow"]],
    }
    model = {
        "type": "StepModel",
        "previous": _previous_run(precedent),
        "baseline": baseline and _baseline(baseline),
        "block": [] if baseline else [_with_figures(round) for round in block],
        **{
            "accepted": accepted,
            "warm_up": warm_up,
            "judged": trail["rounds"] - trail["since"],
            "other_work": foreign,
        },
    }
    return {
        "model": model,
        "window": window,
        "tracker": {"incidents": [_incident(each) for each in incidents]},
    }


def _baseline(baseline: Data) -> Data:
    series, paced, typical, blind = _fields(baseline.pop("gauge"), "series paced typical blind")
    rows, profile, fit = np.arange(len(baseline["groups"])), baseline["profile"], baseline.pop("norm")
    metric: Data = {"type": "WholeStep", "hidden_waits": np.isin(rows, blind)}
    if paced or series["by"] == "windows":
        metric = {"type": "KernelSpeed" if series["by"] == "windows" else "BusyTime"}
    sums, profile["transfers"] = profile["sums"], {"table": np.zeros((0, 8)), "blocks": np.zeros(0)}
    profile |= {
        "sums": _widened(sums, 0),
        "known": _widened(profile["known"], 0),
        "derived_sums": _derived(sums),
    }
    seen = dict(zip(("time", "work", "slowness", "mhz"), baseline.pop("history").T.copy(), strict=True))
    seen["own"], fit["slow_from_start"] = baseline.pop("own_history"), fit.pop("handicapped")
    seen["declared"] = seen["own"][:, :0]
    fit["own"] = fit["own"] + fit.pop("slack") * fit["slow_from_start"]
    fit |= {name: _noise(fit[name]) for name in ("job_noise", "work_noise", "rank_noise")}
    baseline |= {"series": series, "metric": metric, "usual": _typical(typical), "seen": seen, "fit": fit}
    return baseline | {"accepted": np.isin(rows, baseline["accepted"]), "absorbed": np.zeros(len(rows))}


def _incident(incident: Data) -> Data:
    columns, rounds = incident.pop("columns"), max(incident["accounted"] - incident["onset"], 1)
    incident["subject"] = (
        {"type": _SUBJECTS[columns[0]]} if columns[0] < 0 else {"type": "Ranks", "rows": columns}
    )
    incident["slow_rounds"] = incident.pop("hot")
    steady = incident["slow_rounds"] >= 0.65 * rounds
    incident["slowdown"] = (
        float(np.median(incident["samples"] or [0])) if steady else incident["loss_sum"] / rounds
    )
    del incident["reviewed_ns"], incident["loss_sum"]
    age_ns = round(rounds * incident["step_ns"] + incident["lost_ns"])
    return incident | {"usual_ns": rounds * incident["step_ns"], "age_ns": age_ns, "reviewed_age_ns": age_ns}
