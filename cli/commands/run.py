"""`jitterscope run`"""

import os
import shlex
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jitterscope.cli import options, remote
from jitterscope.cli.kafka import Kafka
from jitterscope.cli.options import option_with_variable
from jitterscope.cli.output import tell
from jitterscope.cli.paths import RECORDED, RECORDED_TELEMETRY, check_paths
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import COMM_PATTERNS

if TYPE_CHECKING:
    from jitterscope.daemon.agent.recorder import Recorder

_RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
# The options that say where to ship, which `agent` takes too.
_SHIPPING = ("host", "url", "token_file", "tls_ca", *(field.name for field in fields(Kafka)))


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="CMD...", nargs=-1, required=True)
@options.output(help="Record a trace as Parquet, for `analyze`.")
@option_with_variable(
    "--job", metavar="NAME", show_default="the scheduler's, or the program's", help="The job's name."
)
@click.option(
    "--launches", is_flag=True, help="Also trace launch and allocation calls, which costs the job time."
)
@click.option(
    "--nccl", is_flag=True, help="Label NCCL's kernels with their communicator, by a profiler plugin."
)
@options.ring_dir
@options.host
@options.comm_patterns
@remote.retry_for("10s", "How long to wait for an absent daemon once the program has ended.")
@remote.destination_options
def run(
    command: tuple[str, ...],
    output: Path | None,
    job: str | None,
    launches: bool,
    nccl: bool,
    ring_dir: Path | None,
    host: str | None,
    comm_patterns: tuple[str, ...],
    patience_s: float,
    destination: remote.Destination,
) -> None:
    """Run a CUDA program with the collector in it.

    Exits as the program does. With none of --to, --kafka and -o, the node's agent ships the kernels.

    \b
    Examples:
      jitterscope run -o trace.parquet -- python train.py
      jitterscope run --to http://127.0.0.1:9470 -- python train.py
    """
    from jitterscope.collectors.cupti.library import DEFAULT_RING_DIR, has_agent, switched_off
    from jitterscope.daemon.agent.child import Child, exec_program, exit_as, inherited_environment

    if output and options.as_typed("url", "brokers"):
        raise InputError("give only one of --to, --kafka and -o")
    if switched_off():
        exec_program(command, inherited_environment())
    environment = _injected(inherited_environment(), job, launches, nccl)
    if not (destination.url or destination.kafka.brokers or output):
        if not has_agent(folder := ring_dir or DEFAULT_RING_DIR):
            _say(
                f"no agent reads {folder}, so the kernels will wait there; start one, or give --to, --kafka or -o"
            )
        exec_program(command, environment | {"JITTERSCOPE_RING_DIR": str(folder.absolute())})

    child = Child()
    import logging

    from jitterscope.daemon.agent.recorder import Recorder, telemetry_path
    from jitterscope.daemon.agent.run_agent import RunAgent

    class Plain(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            _say(record.getMessage())

    logging.getLogger("jitterscope").addHandler(Plain())
    if output:
        check_paths([], (output, RECORDED), (telemetry_path(output), RECORDED_TELEMETRY))
    recorder = Recorder(output) if output else None
    sender = recorder or destination.sender(patience_s=0, create_topics=True)
    try:
        run_agent = RunAgent(sender, ring_dir, host or os.uname().nodename, comm_patterns)
    except InputError:
        sender.close()
        raise
    status = run_agent.run(child, command, environment, 0.5 if recorder else patience_s)
    own_patterns = [f"--comm={pattern}" for pattern in comm_patterns if pattern not in COMM_PATTERNS]
    run_agent.remove_delivered(None if recorder else [*options.as_typed(*_SHIPPING), *own_patterns])
    try:
        sender.close()
    except InputError as error:
        _say(str(error))
        exit_as(status or 2)
    seen = recorder.kernels.rows if recorder else run_agent.agent.counts.batches
    if run_agent.delivered and not seen and not status and not run_agent.agent.counts.stops.total():
        so = ", so no trace was written" if recorder else ""
        _say(f"no GPU work was seen{so}; `jitterscope doctor` says whether this machine can collect")
    elif recorder and seen:
        _recorded(recorder, run_agent.agent.counts.kernels, whole=run_agent.delivered)
    exit_as(status)


def _injected(environment: dict[str, str], job: str | None, launches: bool, nccl: bool) -> dict[str, str]:
    from jitterscope.collectors.cupti.library import injection

    if not (ours := injection(environment, _say)):
        return environment
    # Where a launcher starts us once for each rank, the ranks must still share a run.
    ranked = any(name in environment for name in _RANKS)
    launch = os.getppid() if ranked else f"{os.getpid()}-{os.urandom(3).hex()}"
    ours["JITTERSCOPE_LAUNCH"] = f"{os.uname().nodename}-{launch}"
    asked = {
        "JITTERSCOPE_JOB": job,
        "JITTERSCOPE_LAUNCHES": launches and "1",
        "JITTERSCOPE_NCCL": nccl and "1",
    }
    return environment | ours | {name: value for name, value in asked.items() if value}


def _recorded(recorder: "Recorder", kernels: int, *, whole: bool) -> None:
    from jitterscope.analysis.text import counted

    paths = [str(table.path) for table in (recorder.kernels, recorder.telemetry) if table.rows]
    count = ("" if whole else "only the first ") + counted(kernels, "kernel")
    _say(f"recorded {count}; see the trace with `jitterscope analyze {shlex.join(paths)}`")


def _say(message: str) -> None:
    with suppress(OSError):  # a closed stderr must not stop the shipping
        tell(f"jitterscope: {message}")
