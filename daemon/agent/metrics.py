"""The agent's own /metrics and /healthz. docs/collector.md lists the metrics."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jitterscope import __version__
from jitterscope.daemon.agent.agent import Agent
from jitterscope.daemon.metrics.families import CONTENT_TYPE, Family, exposition, family, figure

_STUCK_S = 300


def families(agent: Agent) -> Iterator[Family]:
    counts, shippers = agent.counts, list(agent.shippers.values())
    fullest = max((shipper.backlog / shipper.ring.capacity for shipper in shippers), default=0)
    stopped = {reason: sum(shipper.stopped == reason for shipper in shippers) for reason in counts.stops}
    yield family("agent_build_info", "The running release.", "version", {__version__: 1})
    yield figure("agent_rings", "Rings that are being read.", len(shippers))
    yield figure("agent_ring_fill_ratio", "How full the fullest ring is. At 1 it drops records.", fullest)
    yield family("agent_stopped_rings", "Rings whose process runs and is not traced.", "reason", stopped)
    yield family(
        "agent_stops_total", "Rings whose collector stopped tracing, or never began.", "reason", counts.stops
    )
    yield figure("agent_kernels_total", "Kernels that the daemon has acknowledged.", counts.kernels)
    yield figure("agent_batches_total", "Batches that the daemon has acknowledged.", counts.batches)
    yield figure("agent_sending", "0 while the daemon is away or refuses, else 1.", not agent.send_error)
    yield family(
        "agent_send_failures_total", "Attempts to send that must be repeated.", "reason", counts.failures
    )
    yield family("agent_dropped_total", "Records that were lost on this node.", "reason", counts.dropped)
    yield family(
        "agent_bad_rings_total", "Files that could not be read as rings.", "reason", counts.bad_rings
    )
    yield family(
        "agent_ended_rings_total",
        "Rings read to the end, by how their process ended.",
        "reason",
        counts.ended,
    )
    yield family(
        "agent_telemetry_total",
        "Readings of a GPU, and samples that found no room.",
        "result",
        agent.sampler.counts,
    )


@contextmanager
def serving(agent: Agent, listener: socket.socket) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            route = self.path.partition("?")[0]
            if route == "/metrics":
                status, body = 200, exposition(families(agent))
            elif route == "/healthz":
                # An absent daemon is no reason to restart the agent.
                status, body = (
                    (200, b"ok\n") if time.monotonic() < agent.polled_s + _STUCK_S else (503, b"stuck\n")
                )
            else:
                status, body = 404, b"the agent serves /metrics and /healthz\n"
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes are not logged."""

    class Server(ThreadingHTTPServer):
        def handle_error(self, request: object, client_address: object) -> None:
            """A client that hangs up is not logged."""

    with Server(("", 0), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
