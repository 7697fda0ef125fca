"""What the dashboards show. Every query sums or maximises over workers, as a job may move between them."""

from deploy.grafana.panels import (
    annotation,
    bar_chart,
    board,
    heat_map,
    line_chart,
    stat_panel,
    table_panel,
    variable,
    with_job_links,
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


def kernels():
    def quantile(share):
        return {"{{kernel}}": latest("kernel_duration_seconds", "kernel", f'{KERNEL}, quantile="{share}"')}

    total = f"sum by (kernel) (increase(jitterscope_kernel_duration_seconds_sum{{{KERNEL}}}[$__range]))"
    return board(
        "Kernels",
        "One job's heaviest kernels. The rest are summed as `other`.",
        table_panel(
            "Heaviest kernels",
            "GPU time over all ranks, in the time shown.",
            "s",
            "time",
            ["kernel"],
            total,
            width=12,
        ),
        line_chart(
            "GPU time",
            "1 is one GPU kept busy. A collective's time is mostly waiting.",
            "short",
            {"{{kernel}}": rate("kernel_duration_seconds_sum", "kernel", KERNEL)},
            stacked=True,
        ),
        line_chart("Median duration", "In the latest windows.", "s", quantile(0.5)),
        line_chart("99th percentile", "In the latest windows.", "s", quantile(0.99)),
        line_chart(
            "Variability",
            "The standard deviation at one grid and block, over the mean.",
            "percentunit",
            {"{{kernel}}": latest("kernel_variability_ratio", "kernel", KERNEL)},
        ),
        line_chart(
            "Calls",
            "Over all ranks.",
            "ops",
            {"{{kernel}}": rate("kernel_duration_seconds_count", "kernel", KERNEL)},
        ),
        variables=[
            ONE_JOB,
            variable("kernel", "Kernel", f"jitterscope_kernel_duration_seconds_count{{{JOB}}}", many=True),
        ],
    )


def servers():
    where = f'{JOB}, replica_name=~"$replica_name"'

    def cost(phase, by="replica_name"):
        return latest("replica_cost_ratio", by, f'{where}, phase="{phase}"') + " - 1"

    def costs(title, phase):
        about = "The time of the same work over its usual time, for the 20 worst replicas. Traffic does not move it."
        lines = {"{{replica_name}}": f"topk(20, {cost(phase)})"}
        return line_chart(title, about, "percentunit", lines, width=8).min(-0.1)

    def by_size(metric, phase):
        return rate(metric, "tokens", f'{where}, phase="{phase}"')

    def iteration_time(title, phase):
        seconds = by_size("replica_iteration_seconds_total", phase)
        each = f"{seconds} / ({by_size('replica_iterations_total', phase)} > 0)"
        return line_chart(title, "The mean, by the tokens in an iteration.", "s", {"{{tokens}}": each})

    def iterations(title, phase):
        lines = {"{{tokens}}": by_size("replica_iterations_total", phase)}
        return line_chart(title, "By the tokens in an iteration.", "ops", lines, stacked=True)

    tokens = latest("replica_tokens_per_second", "run, replica_name", where)
    return board(
        "Servers",
        "One inference server: which replica is slow, and how much work it does.",
        stat_panel(
            "Live replicas",
            "Those that report.",
            "short",
            f'sum(jitterscope_replicas{{{JOB}, state="live"}})',
        ),
        stat_panel(
            "Worst cost over usual", "Of the slowest replica.", "percentunit", cost("all", ""), bad_from=0.1
        ),
        count_findings(JOB),
        stat_panel("Tokens a second", "Over the chosen replicas.", "short", f"sum({tokens})"),
        findings(JOB, "replica_name"),
        "Cost over usual",
        costs("All iterations", "all"),
        costs("Prefill", "prefill"),
        costs("Decode", "decode"),
        heat_map("Replicas", "Each replica's cost over usual.", "{{replica_name}}", cost("all")),
        "Batch sizes",
        iteration_time("Time of a prefill", "prefill"),
        iteration_time("Time of a decode", "decode"),
        iterations("Prefills", "prefill"),
        iterations("Decodes", "decode"),
        "Load",
        line_chart(
            "Tokens a second",
            "Unless they are declared, they include a CUDA graph's padding.",
            "short",
            {"{{replica_name}}": tokens},
            stacked=True,
        ),
        line_chart(
            "Busy share of each GPU",
            "The share of recent time that it spent in iterations.",
            "percentunit",
            {"{{replica_name}} rank {{rank}}": latest("gpu_busy_ratio", "replica_name, rank", where)},
        ),
        variables=[
            variable("job_name", "Server", "jitterscope_replicas"),
            variable("replica_name", "Replica", f"jitterscope_gpu_busy_ratio{{{JOB}}}", many=True),
        ],
    )


def health():
    host = 'host=~"$host"'
    ours = "and on (job, instance) jitterscope_build_info"
    gone = 'sum(increase(jitterscope_skipped_total{reason=~"lost|dropped|refused"}[$__range]))'
    return board(
        "Health",
        "Whether jitterscope itself keeps up and loses nothing.",
        stat_panel(
            "Daemons not ready", "/readyz says why.", "short", "sum(1 - jitterscope_ready)", bad_from=1
        ),
        stat_panel("Kernels taken in", "Each counts once.", "ops", rate("kernels_total", "")),
        stat_panel("Records lost", "In the time shown.", "short", gone, bad_from=1),
        stat_panel(
            "Silent sources",
            "They are not being judged.",
            "short",
            "sum(jitterscope_silent_sources) or vector(0)",
            bad_from=1,
        ),
        "Daemon",
        line_chart(
            "Writes",
            "HTTP requests by their result.",
            "reqps",
            {"{{result}}": rate("writes_total", "result")},
            width=8,
        ),
        line_chart(
            "Left out",
            "docs/metrics.md explains each reason.",
            "ops",
            {
                "{{reason}}": rate("skipped_total", "reason"),
                "daemon: {{reason}}": rate("losses_total", "reason"),
            },
            width=8,
        ),
        line_chart(
            "Backlog and disk",
            "Of the embedded daemon.",
            "bytes",
            {
                "backlog": "sum(jitterscope_backlog_bytes)",
                "disk": "sum(jitterscope_disk_bytes)",
            },
            width=8,
        ),
        line_chart(
            "CPU",
            "A daemon's core runs on one thread, so it is full at about 100%.",
            "percentunit",
            {
                "{{instance}}": f"rate(process_cpu_seconds_total[$__rate_interval]) {ours}",
            },
        ),
        line_chart("Memory", "Resident.", "bytes", {"{{instance}}": f"process_resident_memory_bytes {ours}"}),
        line_chart(
            "Not judged",
            "The metrics' label `reason` says why. A new job is still learning.",
            "short",
            {
                "runs": "sum(jitterscope_run_unjudged) or vector(0)",
                "replicas": "sum(jitterscope_replica_unjudged) or vector(0)",
                "sources that are not traced": "sum(jitterscope_stopped_sources) or vector(0)",
            },
            width=24,
        ),
        "Kafka",
        line_chart(
            "Lag",
            "Messages that wait for a worker. Always 0 without Kafka.",
            "short",
            {
                "lag": "sum(jitterscope_consumer_lag_records) or vector(0)",
            },
        ),
        line_chart(
            "Dead letters",
            "Messages that a worker could not use. Always 0 without Kafka.",
            "ops",
            {
                "dead letters": f"{rate('dead_letters_total', '')} or vector(0)",
            },
        ),
        "Agents",
        line_chart(
            "Fullest ring",
            "At 100% the collector drops records. The 10 worst nodes.",
            "percentunit",
            {
                "{{host}}": f"topk(10, {latest('agent_ring_fill_ratio', 'host', host)})",
            },
            width=8,
        ),
        line_chart(
            "Dropped on the nodes",
            "By reason.",
            "ops",
            {"{{reason}}": rate("agent_dropped_total", "reason", host)},
            width=8,
        ),
        line_chart(
            "Failed sends",
            "Each is tried again.",
            "ops",
            {
                "{{reason}}": rate("agent_send_failures_total", "reason", host),
            },
            width=8,
        ),
        variables=[variable("host", "Node", "jitterscope_agent_build_info", many=True)],
    )


BOARDS = (cluster, job, kernels, servers, health)
