"""The routes that read the history."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar, TypeVarTuple

import msgspec
from aiohttp import web

from jitterscope.daemon.evidence import stored
from jitterscope.daemon.history import query as parameters
from jitterscope.daemon.history.entries import Attachment, AttachmentKind, finding_key
from jitterscope.daemon.history.query import DIMENSIONS, FindingsQuery, format_cursor
from jitterscope.daemon.hosting.host import Host, UnavailableError
from jitterscope.processors.finding import Finding

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_PAGE = 5000
"""A longer answer is streamed, so that its size costs no memory."""
_TRACE_WAIT_S = 20.0
_ARRIVAL_S = 1.0
"""A worker's copy of the history may have a finding or a run a moment before its attachment."""


class NotFoundError(Exception):
    """The history has no such thing."""


class HistoryRoutes:
    def __init__(self, host: Host) -> None:
        self._host = host
        # Queries share their threads with other work, which must always find one free.
        self._readers = asyncio.Semaphore(2)
        self._rendering = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/findings", self._findings),
            web.get("/api/v1/findings/{id}/trace", self._trace),
            web.get("/api/v1/losses", self._losses),
            web.get("/api/v1/runs", self._runs),
            web.get("/api/v1/runs/sample", self._sample),
        ]

    async def finding(self, finding_id: str) -> Finding:
        if finding := await self._read(self._host.history().finding, finding_id):
            return finding
        raise NotFoundError("there is no finding with that id; `jitterscope findings` lists them")

    async def _findings(self, request: web.Request) -> web.StreamResponse:
        history, query = self._host.history(), FindingsQuery.parse(request.query, time.time_ns())
        left = query.limit or 2**62
        page = await self._read(history.page, query, min(left, _PAGE))
        body = b'{"findings":[' + b",".join(page.bodies)
        if not page.next or left <= _PAGE:
            return web.json_response(body=body + _tail(query, page.next))
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(body)
            while page.next and (left := left - _PAGE) > 0:
                query = replace(query, after=page.next)
                # With the answer begun, a failure can only end the connection.
                async with self._readers:
                    page = await asyncio.to_thread(history.page, query, min(left, _PAGE))
                await response.write(b",".join([b"", *page.bodies]))
            await response.write(_tail(query, page.next))
        return response

    async def _losses(self, request: web.Request) -> web.Response:
        history, by = self._host.history(), parameters.choice(request.query, "by", DIMENSIONS) or "job"
        since_ns = parameters.since_ns(request.query.get("since", ""), time.time_ns())
        most = parameters.limit(request.query)
        rows = await self._read(history.losses, by, since_ns)
        return web.json_response(body=msgspec.json.encode({"rows": rows[:most]}))

    async def _runs(self, request: web.Request) -> web.Response:
        history, job = self._host.history(), parameters.text(request.query, "job")
        runs = await self._read(history.runs, job, parameters.limit(request.query))
        return web.json_response(body=b'{"runs":[%s]}' % b",".join(runs))

    async def _sample(self, request: web.Request) -> web.Response:
        if sample := await self._attachment("samples", parameters.text(request.query, "key")):
            return web.Response(body=sample.data, content_type="application/octet-stream")
        raise NotFoundError("no steps of that run are kept")

    async def _trace(self, request: web.Request) -> web.Response:
        finding, deadline = await self.finding(request.match_info["id"]), time.monotonic() + _TRACE_WAIT_S
        while (trace := await self._attachment("traces", finding_key(finding))) and not trace.final:
            if time.monotonic() > deadline:
                raise UnavailableError("the finding's events are still being gathered")
            await asyncio.sleep(0.1)
        if not trace:
            raise NotFoundError(
                "the finding has no trace: newer ones have taken its room (--max-evidence), "
                "or it was opened by a release that kept none"
            )
        if not trace.data:
            raise NotFoundError("the finding has no trace: its events were no longer there when it opened")
        async with self._rendering:
            body = await asyncio.to_thread(_render, trace.data, finding)
        name = re.sub("[^0-9A-Za-z]", "_", finding.id)
        headers = {"Content-Disposition": f'attachment; filename="finding-{name}.json.gz"'}
        return web.Response(body=body, content_type="application/gzip", headers=headers)

    async def _attachment(self, kind: AttachmentKind, key: str) -> Attachment | None:
        attachments, deadline = self._host.history().attachments[kind], time.monotonic() + _ARRIVAL_S
        while not (found := await self._read(attachments.get, key)) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        return found

    async def _read(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        try:
            async with self._readers:
                return await asyncio.to_thread(work, *arguments)
        except OSError as error:
            raise UnavailableError(f"cannot read the history: {error.strerror}") from None


def _render(data: bytes, finding: Finding) -> bytes:
    from jitterscope.daemon.evidence.chrome import render  # pandas, which a daemon seldom needs

    return render(stored.unpack(data), finding)


def _tail(query: FindingsQuery, cursor: parameters.Cursor | None) -> bytes:
    return b'],"next":%s}' % msgspec.json.encode(cursor and format_cursor(cursor)) if query.limit else b"]}"
