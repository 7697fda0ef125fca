"""The dashboard of one job."""

from deploy.grafana.panels import (
    annotation,
    board,
    heat_map,
    line_chart,
    stat_panel,
    variable,
)
from deploy.grafana.queries import (
    JOB,
    ONE_JOB,
    RUN,
    count_findings,
    findings,
    latest,
    lost,
    rate,
    shares,
    slowdown,
)


def job():
    own = latest("rank_own_seconds", "run, rank, host", RUN)
    return board(
        "Job",
        "One job: since when it is slow, on which rank, and why.",
        stat_panel("Step time", "The median of recent steps.", "s", latest("step_seconds", "", RUN)),
        stat_panel(
            "Over baseline", "Against its healthy step time.", "percentunit", slowdown("", RUN), bad_from=0.1
        ),
        count_findings(RUN),
        stat_panel("GPU time lost", "To findings, in the time shown.", "s", lost(JOB)),
        findings(RUN),
        "Steps and ranks",
        line_chart(
            "Step time",
            "The baseline stays frozen while a finding is open.",
            "s",
            {
                "run {{run}}": latest("step_seconds", "run", RUN),
                "baseline of {{run}}": latest("step_baseline_seconds", "run", RUN),
            },
        ),
        line_chart(
            "Rank skew",
            "The slowest rank's own time over its group's median.",
            "percentunit",
            {"run {{run}}": latest("rank_skew_ratio", "run", RUN)},
        ),
        heat_map(
            "Ranks",
            "Each rank's own time, without its waits for the others, over the run's median.",
            "rank {{rank}} {{host}}",
            f"{own} / on (run) group_left () quantile by (run) (0.5, {own}) - 1",
        ),
        "Time",
        line_chart(
            "Where the GPUs' time goes",
            "Over all ranks.",
            "percentunit",
            {"{{part}}": shares(RUN)},
            stacked=True,
            width=8,
        ),
        line_chart(
            "GPUs' worth of time being lost",
            "By cause. 2 means as much as two GPUs standing idle.",
            "short",
            {"{{cause}}": f"{rate('lost_gpu_seconds_total', 'cause', JOB)} > 0"},
            stacked=True,
            width=8,
        ),
        line_chart(
            "Sources",
            "A silent source has neither reported for two minutes nor ended.",
            "short",
            {"{{state}}": f"sum by (state) (jitterscope_sources{{{RUN}}})"},
            stacked=True,
            width=8,
        ),
        "Experts",
        line_chart(
            "Tokens by rank",
            "The eight busiest ranks' tokens over the mean rank's. Empty unless the job's routing is recorded.",
            "short",
            {"rank {{rank}}": f"topk(8, {latest('expert_load_ratio', 'rank', RUN)})"},
            width=8,
        ),
        line_chart(
            "Busiest rank of a layer",
            "Its tokens over the mean rank's, as a mean over layers. Each all-to-all waits for it.",
            "short",
            {"run {{run}}": latest("expert_rank_max_mean_ratio", "run", RUN)},
            width=8,
        ),
        line_chart(
            "Gini of the experts",
            "0 is even routing. Few tokens in a step raise it by chance.",
            "short",
            {"run {{run}}": latest("expert_gini_ratio", "run", RUN)},
            width=8,
        ),
        variables=[ONE_JOB, variable("run", "Run", f"jitterscope_sources{{{JOB}}}", many=True)],
    ).annotation(
        annotation(
            "Findings",
            latest("finding_open", "finding, kind, cause", RUN),
            "{{kind}}: {{cause}}",
            "finding {{finding}}",
        )
    )
