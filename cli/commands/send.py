"""`jitterscope send`"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jitterscope.cli import options, output, remote
from jitterscope.cli.options import option_with_variable
from jitterscope.cli.progress import progress
from jitterscope.events.errors import InputError
from jitterscope.events.text import duration, printable, ranks_phrase

if TYPE_CHECKING:
    from jitterscope.events.capture import Capture


@click.command
@options.paths
@options.job
@option_with_variable("--label", metavar="TEXT", help="A label for the run, such as a commit.")
@options.comm_patterns
@remote.retry_for("60s", "How long to wait for an absent or busy daemon.")
@remote.destination_options
def send(
    paths: tuple[Path, ...],
    job: str | None,
    label: str | None,
    comm_patterns: tuple[str, ...],
    patience_s: float,
    destination: remote.Destination,
) -> None:
    """Feed trace files to a daemon, or to Kafka.

    Each PATH is a trace file or folder of one job. Sending them again changes nothing.

    \b
    Examples:
      jitterscope send traces/ --to http://127.0.0.1:9470
      jitterscope send traces/ --kafka 127.0.0.1:9092
    """
    from jitterscope.analysis.text import counted
    from jitterscope.cli.loading import load
    from jitterscope.events.capture import BATCH_EVENTS, LARGE_BATCH_EVENTS, batches

    sender = destination.sender(
        patience_s,
        lambda reason: output.warn(f"{reason}; trying again for up to {duration(patience_s * 1e9)}"),
        create_topics=True,
    )
    recording = load(paths, job, comm_patterns)
    size = BATCH_EVENTS if destination.kafka.brokers else LARGE_BATCH_EVENTS
    with closing(sender), progress("Sending") as show:
        kernels, done, events = 0, 0, sum(len(capture.rows) for capture in recording.captures)
        try:
            for batch in batches(_labelled(recording.captures, label or ""), size):
                sender.send(batch)
                kernels += int(batch.events.are_kernels.sum())
                show(done := done + len(batch.events), events)
            sender.flush()
        except InputError as error:
            if not kernels:
                raise
            raise InputError(
                f"{error}. It had sent {counted(kernels, 'kernel')}; it is safe to send all again"
            ) from None
    kafka = destination.kafka
    if getattr(sender, "made_topics", False):
        output.warn(
            f"no worker has used the topics {kafka.prefix}-* yet; unless one is starting, "
            f"run `jitterscope serve --kafka {kafka.brokers}`"
        )
    elif (confirm := getattr(sender, "confirm", None)) and not confirm(recording.job):
        output.warn(
            "Kafka has the batches, but no worker has confirmed that it took them: the workers are absent, "
            f"behind or older, or this user may not read {kafka.prefix}-progress"
        )
    ranks = ranks_phrase([capture.source.rank for capture in recording.captures])
    output.say(
        printable(f"Sent {counted(kernels, 'kernel')} of job {recording.job}, {ranks}, to {sender.url}")
    )


def _labelled(captures: list["Capture"], label: str) -> list["Capture"]:
    import msgspec

    from jitterscope.events.source import MAX_LABEL_CHARS

    label = label.strip().encode(errors="replace").decode()[:MAX_LABEL_CHARS]
    return [replace(one, source=msgspec.structs.replace(one.source, label=label)) for one in captures]
