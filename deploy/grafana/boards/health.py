"""The dashboard of jitterscope's own health."""

from deploy.grafana.panels import (
    board,
    line_chart,
    stat_panel,
    variable,
)
from deploy.grafana.queries import latest, rate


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
