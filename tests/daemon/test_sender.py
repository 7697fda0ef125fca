import socket
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from jitterscope.daemon.sending.client import RefusedError, UnreachableError
from jitterscope.daemon.sending.sender import HttpSender
from jitterscope.events import codec
from jitterscope.events.errors import InputError
from tests.daemon.samples import job_batches
from tests.daemon.serving import send

ONE = job_batches(ranks=1, steps=20)


@contextmanager
def answering(*statuses):
    """A server that gives these answers in turn; None hangs up. It drops the connection after each."""
    left, requests = list(statuses), []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            requests.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.close_connection = True
            if status := left.pop(0):
                self.send_response_only(status)
                self.send_header("Content-Length", "0")
                self.send_header("Location", "/elsewhere")
                self.send_header("Retry-After", "soon")
                self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def test_it_repeats_a_batch_until_it_is_acknowledged():
    waits = []
    with answering(None, 503, 502, 204) as (address, requests):
        send(f"http://{address}/behind/a/proxy/", ONE, on_wait=waits.append)
    assert requests == [("/behind/a/proxy/api/v1/batches", codec.encode(ONE[0]))] * 4
    assert len(waits) == 1


def test_a_dropped_idle_connection_needs_no_patience():
    with answering(204, 204) as (address, requests):
        send(address, ONE * 2, patience_s=0)
    assert len(requests) == 2


@pytest.mark.parametrize("status", [200, 302, 307, 400, 404, 429])
def test_any_other_answer_is_a_refusal(status):
    with answering(status) as (address, requests), pytest.raises(RefusedError) as refusal:
        send(address, ONE)
    assert (refusal.value.status, len(requests)) == (status, 1)


def test_a_proxy_of_the_environment_is_not_used(monkeypatch):
    with answering(204) as (address, requests), answering(204) as (proxy, proxied):
        monkeypatch.setenv("http_proxy", f"http://{proxy}")
        monkeypatch.setenv("no_proxy", "")
        send(address, ONE)
    assert (len(requests), proxied) == (1, [])


def test_a_closed_port_is_explained_in_the_systems_words():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match=r"[0-9]: Connection refused; check the address"):
            send(f"127.0.0.1:{unused.getsockname()[1]}", ONE, patience_s=0)


def test_it_gives_up_when_patience_ends_or_it_is_interrupted():
    with answering(*[503] * 100) as (address, _):
        with pytest.raises(UnreachableError, match="503"):
            send(address, ONE, patience_s=0.1)
        sender = HttpSender(address, patience_s=3600, on_wait=lambda _: sender.interrupt())
        with closing(sender), pytest.raises(UnreachableError):
            sender.send(ONE[0])


@pytest.mark.parametrize("url", ["", "ftp://a", "http://", "a:port", "http://a:99999", "a b", "http://[a"])
def test_a_bad_address_is_explained(url):
    with pytest.raises(InputError, match="write it like"):
        HttpSender(url)
