"""`jitterscope runs`"""

import click

from jitterscope.cli import options, output, remote
from jitterscope.events.text import dated, duration, printable


@click.command
@click.argument("job")
@remote.limit
@options.json
@remote.api_options
def runs(job: str, limit: int | None, json: bool, api: remote.Api) -> None:
    """List a job's runs that a daemon has seen, the oldest first.

    A run's label is its JITTERSCOPE_LABEL, such as a commit. `compare --job` takes two of these runs.

    \b
    Example:
      jitterscope runs research/llama --from http://127.0.0.1:9470
    """
    from jitterscope.analysis.terminal import table
    from jitterscope.daemon.history.entries import RunSummary

    body, answer = api.call("GET", "/api/v1/runs", dict[str, list[RunSummary]], job=job, limit=limit)
    if json:
        remote.write_json(body)
    elif found := answer.get("runs"):
        rows = [
            [
                *(run.run, run.label, dated(run.start_ns) or dated(run.received_ns), run.state),
                "" if run.start_ns is None or run.end_ns is None else duration(run.end_ns - run.start_ns),
                f"{run.gpus:,}",
                *((f"{run.steps:,}", duration(run.step_ns)) if run.step_ns else ("", "")),
            ]
            for run in found
        ]
        columns = ["run", "label", "began", "state", "lasted", "GPUs", "steps", "typical step"]
        output.show(table(columns, rows, left=4))
    else:
        output.say(printable(f"No runs of job {job}."))
