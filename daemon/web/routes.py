"""The HTTP API, over any host."""

import asyncio
from dataclasses import replace

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from jitterscope.daemon.history.routes import HistoryRoutes
from jitterscope.daemon.hosting.host import Host, UnavailableError
from jitterscope.daemon.metrics import families, scrape
from jitterscope.daemon.web import live_page
from jitterscope.daemon.web.answers import Failure, failure_of, is_authorized, write_result
from jitterscope.daemon.web.connections import Connections
from jitterscope.daemon.web.runbook import runbook_page
from jitterscope.daemon.web.uploads import TooLargeError, Uploads
from jitterscope.events import codec


class Routes:
    def __init__(
        self,
        host: Host,
        counts: scrape.Metrics,
        connections: Connections,
        token: str | None,
        max_request_bytes: int,
    ) -> None:
        self._host = host
        self._history = HistoryRoutes(host)
        self._metrics = counts
        self._token = token
        self._connections = connections
        self._uploads = Uploads(max_request_bytes)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.add_routes(
            [
                *live_page.LivePage(self._host, needs_token=self._token is not None).routes(),
                web.get("/healthz", self._health),
                web.get("/readyz", self._readiness),
                web.get("/metrics", self._scrape),
                web.get("/runbook", self._runbook),
                *self._history.routes(),
                web.get("/api/v1/jobs", self._jobs),
                web.post("/api/v1/batches", self._submit),
                web.post("/api/v1/findings/{id}/accept", self._accept),
            ]
        )
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Checks the token of every write, turns the host's errors into answers, and counts."""
        writes = request.method == "POST"
        response: web.StreamResponse
        self._connections.waits_for_answer(_descriptor(request))
        try:
            if writes and not is_authorized(request.headers.get("Authorization", ""), self._token):
                response = _error(401, "the bearer token is missing or wrong; give it with --token-file")
            else:
                response = await handler(request)
        except web.HTTPMethodNotAllowed as error:
            response = _error(405, f"this route takes only {', '.join(sorted(error.allowed_methods))}")
            response.headers["Allow"] = error.headers["Allow"]
        except web.HTTPNotFound:
            response = _error(404, "there is no such route; the API is under /api/v1/")
        except Exception as error:
            response = _error(*failure_of(error, f"{request.method} {request.path}"))
        finally:
            self._connections.waits_for_peer(_descriptor(request))
        if writes:
            self._metrics.writes[write_result(response.status)] += 1
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    async def _health(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n") if self._host.alive() else _error(503, "the daemon has failed")

    async def _readiness(self, request: web.Request) -> web.Response:
        trouble = self._host.trouble()
        return _error(503, trouble) if trouble else web.Response(text="ok\n")

    async def _scrape(self, request: web.Request) -> web.Response:
        reading = await self._host.reading()
        reading = replace(reading, backlog_bytes=reading.backlog_bytes + self._uploads.held_bytes)
        body = await asyncio.to_thread(self._metrics.render, reading, not self._host.trouble())
        return web.Response(body=body, headers={"Content-Type": families.CONTENT_TYPE})

    async def _runbook(self, request: web.Request) -> web.Response:
        page = await asyncio.to_thread(runbook_page)
        return web.Response(body=page, content_type="text/html", charset="utf-8")

    async def _jobs(self, request: web.Request) -> web.Response:
        return _json({"jobs": await self._host.jobs(request.query.get("history") in ("1", "true"))})

    async def _submit(self, request: web.Request) -> web.Response:
        # This content type forces a CORS preflight, which we never approve.
        if request.content_type != codec.CONTENT_TYPE:
            return _error(415, f"a batch must have the content type {codec.CONTENT_TYPE}")
        most = self._uploads.most_bytes
        try:
            if (request.content_length or 0) > most:
                raise TooLargeError
            body = await self._uploads.read(
                request.content, lambda: self._connections.waits_for_peer(_descriptor(request))
            )
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return _error(408, "the batch did not arrive whole")
        except TooLargeError:
            return _error(413, f"the batch is over the daemon's limit of {most} bytes (--max-request)")
        self._connections.waits_for_answer(_descriptor(request))
        await self._host.submit(body)
        return web.Response(status=204)

    async def _accept(self, request: web.Request) -> web.Response:
        # Browsers name an origin on every POST, and curl needs no header.
        if "Origin" in request.headers and request.content_type != "application/json":
            return _error(415, "a request from a browser must have the content type application/json")
        finding = await self._host.accept(finding_id := request.match_info["id"])
        finding = finding or await self._history.finding(finding_id)
        if finding.state == "open":
            raise UnavailableError("the core does not hold that finding at present")
        if finding.state != "accepted":
            return _error(409, f"only an open finding can be accepted, and this one has {finding.state}")
        return _json(finding)


def _descriptor(request: web.Request) -> int:
    """Of the request's connection; -1 once that has closed."""
    link = request.get_extra_info("socket")
    return int(link.fileno()) if link else -1


def _json(content: object) -> web.Response:
    return web.json_response(body=msgspec.json.encode(content))


def _error(status: int, message: str) -> web.Response:
    failure = Failure(status, message)
    return web.Response(body=failure.body, status=status, headers=failure.headers)
