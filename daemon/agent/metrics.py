"""The agent's own /metrics and /healthz. docs/collector.md lists the metrics."""

import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from jitterscope import __version__
from jitterscope.daemon.agent.agent import Agent

_STUCK_S = 300


class AgentMetrics:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._process = prometheus.ProcessCollector(registry=None)

    def collect(self) -> Iterator[Metric]:
        agent, counts = self._agent, self._agent.counts
        shippers = list(agent.shippers.values())
        fullest = max((shipper.backlog / shipper.ring.capacity for shipper in shippers), default=0)
        yield _family("build_info", "The running release.", {__version__: 1}, "version")
        yield _family("rings", "Rings that are being read.", len(shippers))
        yield _family("ring_fill_ratio", "How full the fullest ring is. At 1 it drops records.", fullest)
        stopped = {reason: sum(shipper.stopped == reason for shipper in shippers) for reason in counts.stops}
        yield _family("stopped_rings", "Rings whose process runs and is not traced.", stopped, "reason")
        yield _family(
            "stops_total", "Rings whose collector stopped tracing, or never began.", counts.stops, "reason"
        )
        yield _family("kernels_total", "Kernels that the daemon has acknowledged.", counts.kernels)
        yield _family("batches_total", "Batches that the daemon has acknowledged.", counts.batches)
        yield _family("sending", "0 while the daemon is away or refuses, else 1.", not agent.send_error)
        yield _family(
            "send_failures_total", "Attempts to send that must be repeated.", counts.failures, "reason"
        )
        yield _family("dropped_total", "Records that were lost on this node.", counts.dropped, "reason")
        yield _family("bad_rings_total", "Files that could not be read as rings.", counts.bad_rings, "reason")
        yield _family(
            "ended_rings_total", "Rings read to the end, by how their process ended.", counts.ended, "reason"
        )
        yield _family(
            "telemetry_total",
            "Readings of a GPU, and samples that found no room.",
            agent.sampler.counts,
            "result",
        )
        yield from self._process.collect()


def _family(name: str, documentation: str, values: float | Mapping[str, int], label: str = "") -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"jitterscope_agent_{name}", documentation, labels=label.split())
    for key, value in dict(values).items() if isinstance(values, Mapping) else [("", values)]:
        family.add_metric([key] if label else [], value)
    return family


@contextmanager
def serving(agent: Agent, listener: socket.socket) -> Iterator[None]:
    metrics = AgentMetrics(agent)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            route = self.path.partition("?")[0]
            if route == "/metrics":
                status, body = 200, prometheus.generate_latest(metrics)
            elif route == "/healthz":
                # An absent daemon is no reason to restart the agent.
                status, body = (
                    (200, b"ok\n") if time.monotonic() < agent.polled_s + _STUCK_S else (503, b"stuck\n")
                )
            else:
                status, body = 404, b"the agent serves /metrics and /healthz\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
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
