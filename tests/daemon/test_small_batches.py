"""Small batches on a kept connection are answered without aiohttp, and no sender can tell."""

import asyncio
import json
import threading
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from jitterscope.daemon.embedded.host import EmbeddedHost
from jitterscope.daemon.web import small_batches
from jitterscope.daemon.web.connections import Connections
from jitterscope.daemon.web.routes import Routes
from jitterscope.events import codec
from jitterscope.processors.settings import Settings
from tests.daemon.samples import job_batches
from tests.daemon.serving import embedded, total, until
from tests.daemon.test_connections import connect

BATCH = codec.encode(job_batches()[0])
TOKEN = "0123456789abcdef0123456789abcdef"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


def request(body=BATCH, *more, **changed):
    headers = {"Host": "x", "Content_Type": codec.CONTENT_TYPE, "Content_Length": len(body)} | changed
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in headers.items() if value is not None]
    return "\r\n".join(["POST /api/v1/batches HTTP/1.1", *lines, *more, "", ""]).encode() + body


def answer(link):
    with HTTPResponse(link) as response:
        response.begin()
        assert response.headers["Date"]
        names = ("Content-Type", "Retry-After", "X-Content-Type-Options")
        return response.status, [response.headers[name] for name in names], response.read()


def ask(link, data):
    link.sendall(data)
    return answer(link)


@pytest.fixture
def by_aiohttp(monkeypatch):
    """The requests for which aiohttp called the route."""
    seen, submit = [], Routes._submit

    async def noting(self, request):
        seen.append(request)
        return await submit(self, request)

    monkeypatch.setattr(Routes, "_submit", noting)
    return seen


def test_both_ways_give_the_same_answers_and_counts(tmp_path, by_aiohttp):
    bodies = [BATCH, b"", BATCH[:-1], codec.encode(job_batches(job="one too many")[0]), BATCH]
    with embedded(tmp_path, Settings(max_jobs=1)) as daemon, connect(daemon.url) as link:
        plain = [ask(link, request(body, "X-Forwarded-For: 127.0.0.1")) for body in bodies]
        assert ([status for status, *_ in plain], by_aiohttp) == ([204, 400, 400, 429, 204], [])
        assert list(json.loads(plain[3][2])) == ["error"]
        assert ask(link, HEALTH)[0] == 200
        assert [ask(link, request(body)) for body in bodies] == plain
        assert len(by_aiohttp) == 5
        counts = [
            total(daemon.url, "writes_total", result=result) for result in ("ok", "malformed", "over_limit")
        ]
        assert counts == [4, 4, 2]


def test_each_request_needs_the_token(tmp_path, by_aiohttp):
    (tmp_path / "token").write_text(TOKEN)
    with embedded(tmp_path / "data", token_file=tmp_path / "token") as daemon:
        for wrong in (None, f"Bearer {TOKEN[:-1]}0", TOKEN):
            with connect(daemon.url) as link:
                assert ask(link, request(Authorization=f"Bearer {TOKEN}"))[0] == 204
                assert ask(link, request(Authorization=wrong))[0] == 401
        assert not by_aiohttp


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (request(Content_Type="text/plain"), 415),
        (request(bytes(5001)), 413),
        (request(Connection="close"), 204),
        (
            request(
                b"%x\r\n%s\r\n0\r\n\r\n" % (len(BATCH), BATCH),
                Content_Length=None,
                Transfer_Encoding="chunked",
            ),
            204,
        ),
        (request(Transfer_Encoding="chunked"), 400),
        (request(BATCH, "Content-Length: 3"), 400),
        (request(BATCH, "No colon"), 400),
        (request(Content_Length="-1"), 400),
        (request(Padding="x" * 3000), 204),
    ],
    ids=[
        "type",
        "size",
        "close",
        "chunks",
        "chunks and length",
        "two lengths",
        "odd line",
        "odd length",
        "long",
    ],
)
def test_a_request_that_is_not_plain_is_left_to_aiohttp(tmp_path, monkeypatch, data, status):
    monkeypatch.delattr(small_batches._Link, "_answer")
    with embedded(tmp_path, max_request_bytes=5000) as daemon, connect(daemon.url) as link:
        assert ask(link, data)[0] == status


def test_requests_may_be_cut_anywhere_or_come_together(tmp_path):
    data = request()
    with embedded(tmp_path) as daemon:
        for cut in (1, 30, 31, 60, data.index(b"\r\n\r\n") + 2, len(data) - len(BATCH), len(data) - 1):
            with connect(daemon.url) as link:
                link.sendall(data[:cut])
                total(daemon.url)  # by its answer, the daemon has read that part
                assert ask(link, data[cut:])[0] == 204
        for parts in ([data + HEALTH], [data, HEALTH], [data, data, HEALTH]):
            with connect(daemon.url) as link:
                for part in parts:
                    link.sendall(part)
                answers = b""
                while not answers.endswith(b"ok\n"):
                    answers += link.recv(4096) or pytest.fail("the connection was closed")
                assert answers.count(b"HTTP/1.1 204") == b"".join(parts).count(data)
        assert total(daemon.url, "writes_total", result="ok") == 11


def test_stalled_small_uploads_are_counted_as_any_other_and_can_be_finished(tmp_path, monkeypatch):
    monkeypatch.setattr(small_batches, "_UNFINISHED", 2)
    with embedded(tmp_path) as daemon, ExitStack() as stack:
        links = [stack.enter_context(connect(daemon.url)) for _ in range(5)]
        for link in links:
            link.sendall(request()[:-1])
        until(lambda: total(daemon.url, "backlog_bytes") == 5 * (len(BATCH) - 1))
        assert [ask(link, BATCH[-1:])[0] for link in links] == [204] * 5


def test_an_upload_that_has_begun_is_no_silence(tmp_path, monkeypatch):
    patiences, waits_for_peer = [], Connections.waits_for_peer
    monkeypatch.setattr(
        Connections, "waits_for_peer", lambda *given: patiences.append(given[2:]) or waits_for_peer(*given)
    )
    monkeypatch.setattr(small_batches, "_PATIENCE_S", 600)
    with embedded(tmp_path) as daemon, connect(daemon.url) as link:
        link.sendall(request()[:-1])
        until(lambda: len(patiences) == 2)
        assert patiences[1] == ()  # the long one, in the place of that for a first request
        assert ask(link, BATCH[-1:])[0] == 204


def test_a_stop_answers_the_batch_under_way_and_closes_idle_connections(tmp_path, monkeypatch):
    arrived, submit = threading.Event(), EmbeddedHost.submit

    async def slow(self, data):
        arrived.set()
        await asyncio.sleep(0.3)
        await submit(self, data)

    monkeypatch.setattr(EmbeddedHost, "submit", slow)
    with embedded(tmp_path) as daemon, connect(daemon.url) as idle, connect(daemon.url) as link:
        link.sendall(request())
        assert arrived.wait(60)
        daemon.stop()
        assert (answer(link)[0], link.recv(1), idle.recv(1)) == (204, b"", b"")
