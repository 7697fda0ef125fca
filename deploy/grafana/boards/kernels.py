"""The dashboard of one job's kernels."""

from deploy.grafana.panels import (
    board,
    line_chart,
    table_panel,
    variable,
)
from deploy.grafana.queries import JOB, KERNEL, ONE_JOB, latest, rate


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
