"""What the dashboards share. Every query sums or maximises over workers, as a job may move between them."""

from deploy.grafana.panels import (
    stat_panel,
    table_panel,
    variable,
)

JOB = 'job_name="$job_name"'
JOBS = 'job_name=~"$job_name"'
RUN = f'{JOB}, run=~"$run"'
KERNEL = f'{JOB}, kernel=~"$kernel"'
ONE_JOB = variable("job_name", "Job", "jitterscope_kernels_total")


def aggregate(way, by, expr):
    return f"{way} by ({by}) ({expr})" if by else f"{way}({expr})"


def rate(metric, by, where=""):
    return aggregate("sum", by, f"rate(jitterscope_{metric}{where and f'{{{where}}}'}[$__rate_interval])")


def latest(metric, by, where):
    return aggregate("max", by, f"jitterscope_{metric}{{{where}}}")


def lost(where, by=""):
    return aggregate("sum", by, f"increase(jitterscope_lost_gpu_seconds_total{{{where}}}[$__range])")


def slowdown(by, where):
    return aggregate(
        "max", by, f"jitterscope_step_seconds{{{where}}} / jitterscope_step_baseline_seconds - 1"
    )


def shares(where):
    parts = rate("breakdown_seconds_total", "part", where)
    return f"{parts} / scalar(sum({parts}))"


def count_findings(where):
    expr = f"count(count by (finding) (jitterscope_finding_open{{{where}}})) or vector(0)"
    return stat_panel("Open findings", "Incidents that are going on now.", "short", expr, bad_from=1)


def findings(where, *more):
    columns = ["job_name", "kind", "cause", *more, "rank", "host", "UUID", "finding"]
    expr = (
        f"{latest('finding_open', ', '.join(columns), where)} * on (finding) group_left ()"
        f" {latest('finding_slowdown_ratio', 'finding', where)}"
    )
    about = "A row for each GPU to blame. The rank is empty when it is the whole job."
    return table_panel("Open findings", about, "percentunit", "slowdown", columns, expr)
