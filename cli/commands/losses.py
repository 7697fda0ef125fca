"""`jitterscope losses`"""

import click

from jitterscope.cli import options, output, remote
from jitterscope.events.text import duration

_HOUR_NS = 3.6e12


@click.command
@click.option(
    "--by",
    type=click.Choice(["job", "team", "host", "gpu", "cause"], case_sensitive=False),
    default="job",
    help="What to rank.",
)
@remote.since
@remote.limit
@options.json
@remote.api_options
def losses(by: str, since: str | None, limit: int | None, json: bool, api: remote.Api) -> None:
    """Rank jobs, teams, hosts, GPUs or causes by GPU time lost.

    A team is a job's name up to its first slash.

    \b
    Example:
      jitterscope losses --by host --since 30d
    """
    from jitterscope.analysis.terminal import table
    from jitterscope.daemon.history.entries import LossRow

    body, answer = api.call(
        "GET", "/api/v1/losses", dict[str, list[LossRow]], by=by, since=since, limit=limit
    )
    if json:
        remote.write_json(body)
    elif rows := answer.get("rows"):
        cells = [[row.key, _hours(row.lost_gpu_ns), f"{row.findings:,}", f"{row.jobs:,}"] for row in rows]
        output.show(table([by, "GPU time lost", "findings", "jobs"], cells))
    else:
        output.say(f"No finding blames a {by}." if by in ("host", "gpu") else "No findings.")


def _hours(ns: int) -> str:
    return f"{ns / _HOUR_NS:,.1f} h" if ns >= _HOUR_NS else duration(ns)
