"""`jitterscope runs`"""

from typing import Annotated

from jitterscope.cli import options, output, remote
from jitterscope.cli.declare import argument, command
from jitterscope.events.text import duration, printable


@command
def runs(
    job: Annotated[str, argument("JOB", "The job's name.")],
    limit: remote.Limit,
    json: options.Json,
    api: remote.Api,
) -> None:
    """List the runs of a job that a daemon has seen, the oldest first.

    A run's label is its JITTERSCOPE_LABEL, such as a commit. `compare --job` takes two of these runs.

    Example:
      jitterscope runs research/llama --from http://127.0.0.1:9470
    """
    from rich.text import Text

    from jitterscope.analysis.terminal import table
    from jitterscope.daemon.history.entries import RunSummary

    body, answer = api.call("GET", "/api/v1/runs", dict[str, list[RunSummary]], job=job, limit=limit)
    if json:
        remote.write_json(body)
    elif found := answer.get("runs"):
        shown = table("run", "label", "began", "state", "lasted", "GPUs", "steps", "typical step", left=4)
        for run in found:
            cells = (
                *(run.run, run.label, remote.date(run.start_ns) or remote.date(run.received_ns), run.state),
                "" if run.start_ns is None or run.end_ns is None else duration(run.end_ns - run.start_ns),
                f"{run.gpus:,}",
                *((f"{run.steps:,}", duration(run.step_ns)) if run.step_ns else ("", "")),
            )
            shown.add_row(*(Text(printable(cell)) for cell in cells))
        output.show(shown)
    else:
        print(printable(f"No runs of job {job}."))
