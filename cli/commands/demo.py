"""`jitterscope demo`"""

import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jitterscope.cli import output, parse
from jitterscope.cli.options import DEFAULT_ADDRESS
from jitterscope.cli.signals import stop_on_signals
from jitterscope.events.errors import InputError

if TYPE_CHECKING:
    from jitterscope.daemon.sending.sender import Sender
    from jitterscope.daemon.web.endpoint import Endpoint
    from jitterscope.daemon.web.server import Daemon

_JOIN_S = 120


@click.command
@click.option(
    "--duration", "duration_s", show_default="until Ctrl-C", type=parse.SECONDS, help="Stop after this long."
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    show_default=f"{DEFAULT_ADDRESS}, or a free port",
    help="Where to serve the live page.",
)
@click.option(
    "--kafka", is_flag=True, help="Go through a local Kafka broker and a worker. Needs Java 17 and Maven."
)
def demo(duration_s: float | None, listen: str | None, kafka: bool) -> None:
    """Watch the daemon find faults in a simulated job and server.

    It needs no GPU.

    \b
    Example:
      jitterscope demo --duration 30s
    """
    stop = stop_on_signals()

    import logging
    from tempfile import TemporaryDirectory

    from jitterscope.daemon.demo import play
    from jitterscope.daemon.embedded.host import EmbeddedHost
    from jitterscope.daemon.messages import KAFKA_LIBRARIES, log_to_stderr
    from jitterscope.daemon.sending.sender import HttpSender, Sender
    from jitterscope.daemon.web.endpoint import Endpoint
    from jitterscope.daemon.web.server import Daemon
    from jitterscope.processors.settings import Settings

    log_to_stderr(level="error")  # the daemon's own log would repeat each finding
    for library in KAFKA_LIBRARIES:  # they call each retry an error while the new broker starts
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="jitterscope-demo-")))
        endpoint = Endpoint(listen or _free_address())
        sender: Sender
        if kafka:
            daemon, sender = _cluster(stack, folder, endpoint, lambda: not stop.is_set())
        else:
            daemon = stack.enter_context(Daemon(EmbeddedHost(folder, Settings()), endpoint))
            sender = HttpSender(daemon.url)
        stack.callback(sender.close)
        if stop.is_set():
            return
        output.say(
            "A simulated training job and an inference server are streaming their kernels into the real daemon."
        )
        output.say(f"  live page  {daemon.url}/\n  metrics    {daemon.url}/metrics")
        output.say(f"  findings   {daemon.url}/api/v1/findings")
        output.say("" if duration_s else "Press Ctrl-C to stop.\n")
        until_s = time.monotonic() + (duration_s or float("inf"))
        play(daemon.url, sender, lambda: not stop.is_set() and time.monotonic() < until_s, output.say)


def _cluster(
    stack: ExitStack, folder: Path, endpoint: "Endpoint", go_on: Callable[[], bool]
) -> tuple["Daemon", "Sender"]:
    from jitterscope.daemon.kafka.access import Access
    from jitterscope.daemon.kafka.broker import Broker
    from jitterscope.daemon.kafka.host import KafkaHost
    from jitterscope.daemon.kafka.options import Options
    from jitterscope.daemon.kafka.sender import KafkaSender
    from jitterscope.daemon.web.server import Daemon

    output.say("Starting Apache Kafka and a Faust worker.")
    access = Access(stack.enter_context(Broker(folder)).address)
    daemon = stack.enter_context(Daemon(host := KafkaHost(Options(access)), endpoint))
    deadline = time.monotonic() + _JOIN_S
    while go_on() and (trouble := host.trouble()):
        if time.monotonic() > deadline:
            raise InputError(f"the worker did not become ready: {trouble}")
        time.sleep(0.1)
    output.say(f"To add a worker: jitterscope serve --kafka {access.brokers} --listen 127.0.0.1:0")
    return daemon, KafkaSender(access)


def _free_address() -> str:
    host, port = DEFAULT_ADDRESS.split(":")
    try:
        socket.create_server((host, int(port))).close()
    except OSError:
        return f"{host}:0"
    return DEFAULT_ADDRESS
