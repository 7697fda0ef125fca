"""`jitterscope losses`"""

from typing import Annotated

import click

from jitterscope.cli import options, output, remote
from jitterscope.cli.declare import command, option
from jitterscope.events.text import duration, printable

_HOUR_NS = 3.6e12


@command
def losses(
    by: Annotated[
        str,
        option(
            "--by",
            "WHAT",
            "Rank each job, team, host, gpu or cause.",
            type=click.Choice(["job", "team", "host", "gpu", "cause"], case_sensitive=False),
            default="job",
        ),
    ],
    since: remote.Since,
    limit: remote.Limit,
    json: options.Json,
    api: remote.Api,
) -> None:
    """Rank jobs, teams, hosts, GPUs or causes by GPU time lost.

    A team is a job's name up to its first slash.

    Example:
      jitterscope losses --by host --since 30d
    """
    from rich.text import Text

    from jitterscope.analysis.terminal import table
    from jitterscope.daemon.history.entries import LossRow

    body, answer = api.call(
        "GET", "/api/v1/losses", dict[str, list[LossRow]], by=by, since=since, limit=limit
    )
    if json:
        remote.write_json(body)
    elif rows := answer.get("rows"):
        shown = table(by, "GPU time lost", "findings", "jobs")
        for row in rows:
            ns = row.lost_gpu_ns
            lost = f"{ns / _HOUR_NS:,.1f} h" if ns >= _HOUR_NS else duration(ns)
            shown.add_row(Text(printable(row.key)), lost, f"{row.findings:,}", f"{row.jobs:,}")
        output.show(shown)
    else:
        print(f"No finding blames a {by}." if by in ("host", "gpu") else "No findings.")
