"""A run as the API, the page and the metrics show it."""

import numpy as np

from jitterscope.events.table import NO_TIME
from jitterscope.processors.baseline.stragglers import skew
from jitterscope.processors.jobs.replica import Replica
from jitterscope.processors.jobs.run import Run
from jitterscope.processors.settings import Settings
from jitterscope.processors.views import RunView, SourceView


def run_view(run: Run, now_ns: int, settings: Settings, history: bool) -> RunView:
    """Its step, baseline and history are those of the replica with the most sources."""
    main = max(run.replicas.values(), key=lambda replica: (not replica.ended, len(replica.sources)))
    others = [replica for replica in run.replicas.values() if replica is not main]
    own = _sources(main, run, now_ns, settings)
    sources = own + [source for replica in others for source in _sources(replica, run, now_ns, settings)]
    states = {source.state for source in sources}
    baseline = main.judge.model.baseline if main.judge else None
    timed = sorted(source.step_ns for source in own if source.step_ns is not None)
    points = main.history.points() if history else []
    for point in points:
        point.own_ns.extend([0] * (len(sources) - len(own)))
    _, rank_max_mean, gini = main.history.routing()
    labels = np.unique([source.group for source in own], return_inverse=True)[1]
    return RunView(
        run=main.sources[0].run,
        state="live" if "live" in states else "silent" if "silent" in states else "ended",
        world=max(source.world for source in main.sources),
        steps_by=main.aligner.by or run.members[main.sources[0].key].steps_by,
        paced=bool(baseline and baseline.metric.terms.paced),
        steps=main.history.rounds,
        step_ns=timed[(len(timed) - 1) // 2] if timed else None,
        baseline_ns=round(baseline.fit.clean) if baseline and baseline.metric.terms.evidence_key else None,
        sources=sources,
        history=points,
        expert_rank_max_mean=rank_max_mean,
        expert_gini=gini,
        skew=skew(
            np.array([source.own_ns or np.nan for source in own]), baseline.groups if baseline else labels
        ),
        unjudged=_why_unjudged(main, own),
        label=next(filter(None, (source.label for source in main.sources)), ""),
    )


def _why_unjudged(replica: Replica, sources: list[SourceView]) -> str:
    if not replica.ended and all(source.state != "live" for source in sources):
        reason = next((source.reason for source in sources if source.reason), "")
        return f"its collectors have stopped tracing ({reason})" if reason else "its sources are silent"
    return replica.judge.model.unjudged if replica.judge else "it is waiting for all its sources to report"


def _sources(replica: Replica, run: Run, now_ns: int, settings: Settings) -> list[SourceView]:
    size, judge = len(replica.sources), replica.judge
    unknown = np.full(size, np.nan)
    step_ns, own_ns = replica.history.medians() if replica.history.recent else (unknown, unknown)
    usual_ns = judge.model.baseline.fit.own if judge and judge.model.baseline else unknown
    began_ns = [
        judge.window.began(judge.window.rounds - 1, row)[1] if judge else NO_TIME for row in range(size)
    ]
    expert_loads, views = replica.history.routing()[0] or [None] * size, []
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
                expert_load=expert_loads[row],
                usual_own_ns=times[2],
                reason=member.stopped,
            )
        )
    return views
