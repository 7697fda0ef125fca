"""A run as the API, the page and the metrics show it."""

import math

import numpy as np

from jitterscope.events.table import NO_TIME
from jitterscope.processors.baseline.stragglers import skew
from jitterscope.processors.incidents.wording import places
from jitterscope.processors.jobs.replica import Replica
from jitterscope.processors.jobs.run import Run
from jitterscope.processors.settings import SECOND, Settings
from jitterscope.processors.views import Liveness, ReplicaView, RunView, SourceView, Unjudged


def run_view(run: Run, now_ns: int, settings: Settings, history: bool) -> RunView:
    """Its step, baseline and history are those of the replica with the most sources."""
    main = max(
        run.replicas.values(), key=lambda each: (not each.ended, len(each.sources), -each.sources[0].rank)
    )
    others = sorted(
        (each for each in run.replicas.values() if each is not main), key=lambda each: each.sources[0].key
    )
    expert_loads, rank_max_mean, gini = main.history.routing()
    own = _sources(main, expert_loads, run, now_ns, settings)
    sources = own + [
        source
        for each in others
        for source in _sources(each, each.history.routing()[0], run, now_ns, settings)
    ]
    states = {source.state for source in sources}
    baseline = main.baseline
    steps_by = main.aligner.by or run.members[main.sources[0].key].steps_by
    replicas = [
        _replica(name, each, run, now_ns, settings, history)
        for name, each in sorted(run.replicas.items())
        if each.costs
    ]
    judged = any(not each.unjudged for each in replicas)
    timed = sorted(source.step_ns for source in own if source.step_ns is not None)
    points = main.history.points() if history else []
    for point in points:
        point.own_ns.extend([0] * (len(sources) - len(own)))
    groups = baseline.groups if baseline else np.unique([one.group for one in own], return_inverse=True)[1]
    return RunView(
        run=main.sources[0].run,
        state=_combined(states),
        world=max(source.world for source in main.sources),
        steps_by=steps_by,
        paced=bool(baseline and baseline.metric.terms.paced),
        steps=max([main.history.rounds, *(each.iterations for each in replicas)]),
        step_ns=timed[(len(timed) - 1) // 2] if timed else None,
        baseline_ns=round(baseline.fit.clean) if baseline and baseline.metric.terms.evidence_key else None,
        sources=sources,
        history=points,
        expert_rank_max_mean=rank_max_mean,
        expert_gini=gini,
        skew=skew(np.array([source.own_ns or np.nan for source in own]), groups),
        unjudged="" if judged else _why_unjudged(main, run, now_ns, settings),
        kind="server" if replicas or steps_by == "iterations" else "training",
        replicas=sorted(replicas, key=lambda each: (each.ranks, each.hosts)),
        label=next(filter(None, (source.label for source in main.sources)), ""),
    )


def _combined(states: set[Liveness]) -> Liveness:
    return "live" if "live" in states else "silent" if "silent" in states else "ended"


def _why_unjudged(replica: Replica, run: Run, now_ns: int, settings: Settings) -> str:
    members = [run.members[source.key] for source in replica.sources]
    if not replica.ended and all(member.state(now_ns, settings) != "live" for member in members):
        reason = next((member.stopped for member in members if member.stopped), "")
        return f"{Unjudged.STOPPED} ({reason})" if reason else Unjudged.SILENT
    if members[0].steps_by == "iterations" and not replica.costs:
        return Unjudged.NO_ITERATIONS
    return replica.judge.model.unjudged if replica.judge else Unjudged.WAITING


def _quiet_ns(replica: Replica, now_ns: int) -> int:
    """How long it has been idle, beyond the delay of a window and of a daemon that joins small batches."""
    return 0 if replica.ended else max(now_ns - replica.delivered_ns - 8 * SECOND, 0)


def _replica(
    name: str, replica: Replica, run: Run, now_ns: int, settings: Settings, history: bool
) -> ReplicaView:
    costs = replica.costs
    states = {run.members[source.key].state(now_ns, settings) for source in replica.sources}
    assert costs is not None
    named, (whole, prefill, decode) = places(replica.sources), costs.ratios()
    return ReplicaView(
        name or "all",
        named["ranks"],
        named["hosts"],
        _combined(states),
        _why_unjudged(replica, run, now_ns, settings),
        costs.iterations,
        whole,
        prefill,
        decode,
        costs.tokens_per_s(_quiet_ns(replica, now_ns)),
        costs.sizes(),
        costs.cost_points() if history else [],
    )


def _sources(
    replica: Replica, expert_loads: list[float | None], run: Run, now_ns: int, settings: Settings
) -> list[SourceView]:
    size, judge = len(replica.sources), replica.judge
    unknown = [math.nan] * size
    step_ns, own_ns = (
        (ns.tolist() for ns in replica.history.medians()) if replica.history.recent else (unknown, unknown)
    )
    usual_ns = baseline.fit.own.tolist() if (baseline := replica.baseline) else unknown
    busy = [None] * size
    if replica.costs:
        busy = replica.costs.busy(size, _quiet_ns(replica, now_ns)).round(4).tolist()
    began_ns = [
        judge.window.began(judge.window.rounds - 1, row)[1] if judge else NO_TIME for row in range(size)
    ]
    views = []
    for row, source in enumerate(replica.sources):
        member = run.members[source.key]
        times = [
            round(ns[row]) if ns[row] == ns[row] and member.steps_by != "windows" else None
            for ns in (step_ns, own_ns, usual_ns)
        ]
        views.append(
            SourceView(
                *(source.rank, source.host, source.gpu, source.group, member.state(now_ns, settings)),
                *(member.totals.kernels, member.totals.breakdown, times[0], times[1]),
                clock_ahead_ns=began_ns[row] - began_ns[0],
                model=source.model,
                expert_load=expert_loads[row] if expert_loads else None,
                usual_own_ns=times[2],
                reason=member.stopped,
                peers=int(baseline.groups[row]) if baseline else 0,
                replica=member.replica,
                busy=busy[row],
            )
        )
    return views
