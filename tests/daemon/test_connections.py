"""Peers that connect and then say nothing, or too little."""

import json
import resource
import socket
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from jitterscope.daemon.web import connections
from jitterscope.events import codec
from tests.daemon.samples import job_batches
from tests.daemon.serving import api, call, embedded, post, send, serve_process, total, until

MIB = 2**20


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), 60)


def test_more_silent_connections_than_files_stop_nothing(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    with serve_process(tmp_path / "data", preexec_fn=limit) as daemon, ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connect(daemon.url))
        assert call(f"{daemon.url}/healthz")[0] == 200
        send(daemon.url, job_batches(slow_rank=2))
        assert (total(daemon.url), len(api(daemon.url, "findings"))) == (1440, 1)
        assert 1 <= daemon.messages().count("connections are open") <= 6


def test_a_connection_with_half_a_request_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "_FIRST_REQUEST_S", 0.1)
    with embedded(tmp_path) as daemon, connect(daemon.url) as link:
        link.sendall(b"GET /healthz HT")
        assert link.recv(1) == b""


def test_stalled_uploads_are_counted_and_bounded_and_keep_no_batch_out(tmp_path):
    head = f"POST /api/v1/batches HTTP/1.1\r\nHost: x\r\nContent-Type: {codec.CONTENT_TYPE}\r\n"
    with embedded(tmp_path) as daemon, ExitStack() as stack:
        links = [stack.enter_context(connect(daemon.url)) for _ in range(10)]
        for number, link in enumerate(links, 1):
            with suppress(ConnectionError):
                link.sendall(f"{head}Content-Length: {8 * MIB}\r\n\r\n".encode() + bytes(7 * MIB))
            until(lambda sent=number: total(daemon.url, "backlog_bytes") == min(sent, 4) * 7 * MIB)
        assert links[0].recv(100).startswith(b"HTTP/1.1 408")
        assert post(daemon.url, job_batches()[0])[0] == 204
        stack.close()
        until(lambda: total(daemon.url, "backlog_bytes") == 0)


def test_an_unknown_route_or_method_gets_an_error_in_json(tmp_path):
    with embedded(tmp_path) as daemon:
        answers = [call(f"{daemon.url}/nowhere"), call(f"{daemon.url}/api/v1/batches")]
    assert [(status, list(json.loads(body))) for status, _, body in answers] == [
        (404, ["error"]),
        (405, ["error"]),
    ]
    assert answers[1][1]["Allow"] == "POST"
