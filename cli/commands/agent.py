"""`jitterscope agent`"""

import os
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import click

from jitterscope.cli import options, output, remote
from jitterscope.cli.options import option_with_variable
from jitterscope.cli.signals import stop_on_signals
from jitterscope.events.errors import InputError

_LAST_PATIENCE_S = 3


@click.command
@remote.destination_options
@options.ring_dir
@option_with_variable(
    "--listen", metavar="HOST:PORT", default="127.0.0.1:9471", help="Where to serve its own /metrics."
)
@options.host
@options.comm_patterns
@option_with_variable(
    "--telemetry/--no-telemetry", default=True, help="Sample the GPUs' clocks, heat, power and faults."
)
@option_with_variable("--once", is_flag=True, help="Ship what ended jobs have left, and exit.")
@remote.retry_for("60s", "How long --once waits for an absent daemon.")
@options.log_format
@options.log_level
def agent(
    destination: remote.Destination,
    ring_dir: Path | None,
    listen: str,
    host: str | None,
    comm_patterns: tuple[str, ...],
    telemetry: bool,
    once: bool,
    patience_s: float,
    log_format: str,
    log_level: str,
) -> None:
    """Ship this node's kernels and telemetry to a daemon.

    It reads every job that has the collector in it: see `jitterscope run` and `jitterscope doctor --env`.

    \b
    Example:
      jitterscope agent --to http://127.0.0.1:9470
    """
    stop = stop_on_signals()

    import logging

    from jitterscope.analysis.text import counted
    from jitterscope.collectors.cupti.library import DEFAULT_RING_DIR
    from jitterscope.collectors.telemetry.sampler import Sampler
    from jitterscope.daemon.agent.agent import Agent
    from jitterscope.daemon.agent.metrics import serving
    from jitterscope.daemon.messages import log_to_stderr
    from jitterscope.daemon.web.endpoint import Endpoint

    # No patience: the rings are the queue, and other rings and metrics must not wait.
    sender = destination.sender(patience_s=0)
    folder = ring_dir or DEFAULT_RING_DIR
    log_to_stderr(as_json=log_format == "json", level=log_level)
    log = logging.getLogger(__name__)
    with ExitStack() as stack:
        stack.callback(sender.close)
        sampler = Sampler() if telemetry and not once else Sampler(makers=())
        worker = stack.enter_context(
            closing(Agent(folder, sender, sampler, host or os.uname().nodename, comm_patterns))
        )
        if once:
            if not worker.drain(patience_s, stop):
                raise InputError(
                    f"not all was sent: {worker.send_error or 'interrupted'}; the rest is still in {folder}"
                )
            output.say(f"Sent {counted(worker.counts.kernels, 'kernel')} to {sender.url}")
            return
        endpoint = Endpoint(listen, insecure=True)  # it takes no writes
        listener = endpoint.bind()
        stack.enter_context(serving(worker, listener))
        url = endpoint.url(listener.getsockname()[1])
        log.info("shipping the rings in %s to %s, with metrics on %s/metrics", folder, sender.url, url)
        worker.run(stop)
        # A sidecar is stopped as its job ends, and the job's rings go with the pod.
        worker.drain(min(patience_s, _LAST_PATIENCE_S), threading.Event())
    log.info("stopped")
