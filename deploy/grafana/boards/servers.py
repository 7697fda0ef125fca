"""The dashboard of inference servers."""

from deploy.grafana.panels import (
    board,
    heat_map,
    line_chart,
    stat_panel,
    variable,
)
from deploy.grafana.queries import JOB, count_findings, findings, latest, rate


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
