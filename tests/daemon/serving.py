"""Starts daemons, and looks at them as an outsider would."""

import json
import re
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager

from prometheus_client.parser import text_string_to_metric_families

from jitterscope.daemon.embedded.host import EmbeddedHost
from jitterscope.daemon.sending.sender import HttpSender
from jitterscope.daemon.web.endpoint import Endpoint
from jitterscope.daemon.web.server import Daemon
from jitterscope.events import codec
from jitterscope.processors.settings import Settings
from tests.command import COMMAND

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def embedded(folder, settings=None, watcher=None, host_options=None, listen="127.0.0.1:0", **endpoint):
    host = EmbeddedHost(folder, settings or Settings(), **(host_options or {}))
    return Daemon(host, Endpoint(listen, **endpoint), watcher)


@contextmanager
def serve_process(folder, *arguments, listen="127.0.0.1:0", **options):
    """The real command. The process has a `url`, and `messages()` gives its stderr so far."""
    log = folder.with_name(f"{folder.name}-{time.monotonic_ns()}.stderr")
    command = [*COMMAND, "serve", "--listen", listen, "--data-dir", folder, *arguments]
    with log.open("w") as stderr:
        process = subprocess.Popen(list(map(str, command)), stderr=stderr, **options)
    try:
        process.messages = log.read_text
        until(lambda: "serving on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        process.url = re.search(r"serving on (\S+)", log.read_text())[1]
        yield process
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log.read_text()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def call(url, data=None, method=None, **headers):
    """The status, the headers and the body."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        response = _DIRECT.open(urllib.request.Request(url, data, named, method=method), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, response.read()


def post(url, batch, **headers):
    data = batch if isinstance(batch, bytes) else codec.encode(batch)
    return call(f"{url}/api/v1/batches", data, **{"Content_Type": codec.CONTENT_TYPE} | headers)


def send(url, batches, **options):
    with closing(HttpSender(url, **options)) as sender:
        for batch in batches:
            sender.send(batch)
        sender.flush()


def api(url, route):
    status, _, body = call(f"{url}/api/v1/{route}")
    assert status == 200, body
    return json.loads(body)[route.partition("?")[0]]


def samples(url, name, **labels):
    status, _, body = call(f"{url}/metrics")
    assert status == 200, body
    return [
        sample
        for family in text_string_to_metric_families(body.decode())
        for sample in family.samples
        if sample.name == f"jitterscope_{name}" and labels.items() <= sample.labels.items()
    ]


def total(url, name="kernels_total", **labels):
    return sum(sample.value for sample in samples(url, name, **labels))
