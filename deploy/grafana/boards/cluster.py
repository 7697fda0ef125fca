"""The dashboard of all jobs."""

from deploy.grafana.panels import (
    bar_chart,
    board,
    line_chart,
    stat_panel,
    table_panel,
    variable,
    with_job_links,
)
from deploy.grafana.queries import JOBS, count_findings, findings, latest, lost, shares, slowdown


def cluster():
    live = f'jitterscope_sources{{{JOBS}, state="live"}}'
    blamed = (
        "sum by (UUID, job_name) "
        f'(increase(jitterscope_blamed_gpu_seconds_total{{{JOBS}, UUID!=""}}[$__range])) > 0'
    )
    hosts = 'max by (UUID, host) (last_over_time(jitterscope_finding_open{UUID!=""}[$__range]))'
    on_host = f"topk by (UUID) (1, {hosts})"

    def by_gpu(way):
        each = f"{way} by (UUID) ({blamed})"
        return f"{each} * on (UUID) group_left (host) {on_host} or on (UUID) {each}"

    return board(
        "Cluster",
        "Which jobs are slow, and which GPUs to drain.",
        count_findings(JOBS),
        stat_panel(
            "Live jobs", "Jobs that report.", "short", f"count(sum by (job_name) ({live}) > 0) or vector(0)"
        ),
        stat_panel("Live GPUs", "Processes on GPUs that report.", "short", f"sum({live}) or vector(0)"),
        stat_panel("GPU time lost", "To findings, in the time shown.", "s", lost(JOBS)),
        findings(JOBS),
        "Jobs",
        with_job_links(
            line_chart(
                "Step time over baseline",
                "The 20 jobs that are furthest over their healthy step time.",
                "percentunit",
                {"{{job_name}}": f"topk(20, {slowdown('job_name', JOBS)})"},
            )
        ).min(-0.1),
        with_job_links(
            line_chart(
                "Rank skew",
                "The slowest rank's own time over its group's median, for the 20 worst jobs.",
                "percentunit",
                {"{{job_name}}": f"topk(20, {latest('rank_skew_ratio', 'job_name', JOBS)})"},
            )
        ),
        "Lost time",
        bar_chart(
            "GPU time lost by cause",
            "In the time shown.",
            "s",
            "{{cause}}",
            f"sort_desc({lost(JOBS, 'cause')} > 0)",
        ),
        line_chart(
            "Where the GPUs' time goes",
            "Over all chosen jobs.",
            "percentunit",
            {"{{part}}": shares(JOBS)},
            stacked=True,
        ),
        table_panel(
            "GPU time lost by the GPU to blame",
            "What the jobs lost while they waited for this GPU.",
            "s",
            "lost",
            ["host", "UUID"],
            by_gpu("sum"),
            width=12,
        ),
        table_panel(
            "Jobs that each GPU has slowed",
            "A GPU that slows several jobs is likely to be at fault itself.",
            "short",
            "jobs",
            ["host", "UUID"],
            by_gpu("count"),
            width=12,
        ),
        variables=[variable("job_name", "Job", "jitterscope_kernels_total", many=True)],
    )
