"""Starts a worker in this process."""

from contextlib import contextmanager

from jitterscope.daemon.kafka.host import KafkaHost
from jitterscope.daemon.kafka.options import Options
from jitterscope.daemon.kafka.topics import Layout
from jitterscope.daemon.web.endpoint import Endpoint
from jitterscope.daemon.web.server import Daemon
from jitterscope.processors.settings import Settings
from tests.daemon.serving import call, until


@contextmanager
def worker(access, partitions=3, **settings):
    """Its session is long, so that no stall of a loaded machine costs it its partitions."""
    host = KafkaHost(Options(access, Settings(**settings), layout=Layout(partitions), session_s=30))
    with Daemon(host, Endpoint("127.0.0.1:0")) as daemon:
        until(lambda: call(f"{daemon.url}/readyz")[0] == 200)
        yield daemon
