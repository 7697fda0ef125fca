"""`jitterscope run`"""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from jitterscope.cli import options, remote
from jitterscope.cli.declare import argument, command_line_values, launcher, option
from jitterscope.cli.output import tell
from jitterscope.cli.paths import RECORDED, RECORDED_TELEMETRY, check_paths
from jitterscope.events.errors import InputError

if TYPE_CHECKING:
    from jitterscope.daemon.agent.recorder import Recorder

_RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_SHIPPING = ("to", "kafka", "token_file", "tls_ca", "host")


@launcher
def run(
    command: Annotated[tuple[str, ...], argument("CMD...", "The program and its arguments.")],
    output: Annotated[
        Path | None, option("-o --output", "FILE", "Record a trace as Parquet, for `analyze`.", type=Path)
    ],
    job: Annotated[
        str | None,
        option("--job", "NAME", "The job's name.", unset="the scheduler's, or the program's", variable=True),
    ],
    launches: Annotated[
        bool, option("--launches", None, "Also trace launch and allocation calls, which costs the job time.")
    ],
    nccl: Annotated[
        bool, option("--nccl", None, "Label NCCL's kernels with their communicator, by a profiler plugin.")
    ],
    ring_dir: options.RingDir,
    host: options.Host,
    comm_patterns: options.CommPatterns,
    patience_s: Annotated[
        float, remote.retry_for("10s", "How long to wait for an absent daemon once the program has ended.")
    ],
    destination: remote.Destination,
) -> None:
    """Run a CUDA program with the collector in it.

    Exits as the program does. With none of --to, --kafka and -o, the node's agent ships the kernels.

    Examples:
      jitterscope run -o trace.parquet -- python train.py
      jitterscope run --to http://127.0.0.1:9470 -- python train.py
    """
    from jitterscope.collectors.cupti.library import DEFAULT_RING_DIR, has_agent, switched_off
    from jitterscope.daemon.agent.child import Child, exec_program, exit_as, inherited_environment

    if output and command_line_values().keys() & {"to", "kafka"}:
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
    run_agent.remove_delivered(None if recorder else _shipping_words())
    try:
        sender.close()
    except InputError as error:
        _say(str(error))
        exit_as(status or 2)
    seen = recorder.kernels.rows if recorder else run_agent.agent.counts.batches
    if run_agent.delivered and not seen and not status and not run_agent.agent.counts.stops.total():
        so = ", so no trace was written" * bool(recorder)
        _say(f"no GPU work was seen{so}; `jitterscope doctor` says whether this machine can collect")
    elif recorder and seen:
        _recorded(recorder, run_agent.agent.counts.kernels, whole=run_agent.delivered)
    exit_as(status)


def _shipping_words() -> list[str]:
    """The options of the command line that say where to ship, which `agent` takes too."""
    words = []
    for name, value in command_line_values().items():
        if name.startswith(_SHIPPING):
            words += [f"--{name.replace('_', '-')}"] + [str(value)] * (value is not True)
    return words


def _injected(environment: dict[str, str], job: str | None, launches: bool, nccl: bool) -> dict[str, str]:
    from jitterscope.collectors.cupti.library import injection

    ours = injection()
    theirs = environment.get("CUDA_INJECTION64_PATH", "")
    if theirs and "libjitterscope" not in Path(theirs).name:
        _say(f"not collecting: CUDA_INJECTION64_PATH already names another tool, {theirs}")
        return environment
    # Where a launcher starts us once for each rank, the ranks must still share a run.
    launch = (
        os.getppid()
        if any(name in environment for name in _RANKS)
        else f"{os.getpid()}-{os.urandom(3).hex()}"
    )
    ours["JITTERSCOPE_LAUNCH"] = f"{os.uname().nodename}-{launch}"
    return (
        environment
        | ours
        | ({"JITTERSCOPE_JOB": job} if job else {})
        | ({"JITTERSCOPE_LAUNCHES": "1"} if launches else {})
        | ({"JITTERSCOPE_NCCL": "1"} if nccl else {})
    )


def _recorded(recorder: "Recorder", kernels: int, *, whole: bool) -> None:
    from jitterscope.analysis.text import counted

    paths = [str(table.path) for table in (recorder.kernels, recorder.telemetry) if table.rows]
    count = "only the first " * (not whole) + counted(kernels, "kernel")
    _say(f"recorded {count}; see the trace with `jitterscope analyze {shlex.join(paths)}`")


def _say(message: str) -> None:
    with suppress(OSError):  # a closed stderr must not stop the shipping
        tell(f"jitterscope: {message}")
