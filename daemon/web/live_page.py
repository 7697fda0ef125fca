"""The routes of the page at /, which shows the whole cluster or one job."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping

import msgspec
from aiohttp import web

from jitterscope.analysis.page import cluster
from jitterscope.analysis.page import job as job_page
from jitterscope.analysis.page.cluster import JobState
from jitterscope.analysis.page.content import Block, Content, Link, Note, address
from jitterscope.analysis.page.document import document
from jitterscope.analysis.page.status import status
from jitterscope.analysis.text import counted
from jitterscope.daemon.history.query import text
from jitterscope.daemon.hosting.host import Host, UnavailableError
from jitterscope.daemon.web import page_history
from jitterscope.events.text import printable
from jitterscope.processors.finding import Finding

_CLUSTER = address(view="cluster")
_NO_HISTORY = Note("The history cannot be read now, so earlier findings, runs and losses are missing here.")
_QUICK_S = 0.25


class LivePage:
    def __init__(self, host: Host, *, needs_token: bool) -> None:
        self._host = host
        self._needs_token = needs_token
        self._reading = asyncio.Lock()
        self._losses: dict[str, tuple[float, list[Block]]] = {}
        """By span: until when they are reused, and the blocks."""

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._index), web.get("/page.json", self._json)]

    async def _index(self, request: web.Request) -> web.Response:
        return web.Response(body=document(), content_type="text/html", charset="utf-8")

    async def _json(self, request: web.Request) -> web.Response:
        return web.json_response(body=msgspec.json.encode(await self._content(request.query)))

    async def _content(self, query: Mapping[str, str]) -> Content:
        """With no query it shows the cluster, or its only job. The browser then keeps to `Content.address`."""
        jobs, name = await self._jobs(), text(query, "job")
        if not query and len(jobs) == 1:
            name = jobs[0].name
        if name:
            known = next((job.findings for job in jobs if job.name == name), [])
            blocks = await self._job(name, known, query.get("run"), query.get("finding"))
        else:
            blocks = await self._cluster(jobs, query.get("since", ""))
        trouble = self._host.trouble()
        return Content(
            printable(name) or "Cluster",
            blocks,
            address=address(job=name) if name else _CLUSTER,
            jobs=_links(jobs, name),
            trouble=f"This page may be out of date: {trouble}." if trouble else "",
            needs_token=self._needs_token,
        )

    async def _cluster(self, jobs: list[JobState], span: str) -> list[Block]:
        span = span if span in page_history.SPANS else ""
        async with self._reading:
            # Over a long history the sums are slow, and are then reused for twenty times as long as they took.
            if (began := time.monotonic()) >= self._losses.get(span, (0, []))[0]:
                try:
                    losses = await asyncio.to_thread(page_history.losses, self._host.history(), span)
                except (OSError, UnavailableError):
                    losses = [_NO_HISTORY]
                self._losses[span] = began + 20 * (time.monotonic() - began - _QUICK_S), losses
        return cluster.blocks(jobs, self._losses[span][1])

    async def _job(self, name: str, known: list[Finding], run: str | None, chosen: str | None) -> list[Block]:
        """`known` are the core's findings, which are newer than the history's copies of them."""
        view, notes = await self._host.job(name), []
        try:
            async with self._reading:
                past = await asyncio.to_thread(page_history.of_job, self._host.history(), name, chosen or "")
        except (OSError, UnavailableError):
            past, notes = page_history.JobHistory([], []), [_NO_HISTORY]
        findings = list({finding.id: finding for finding in [*reversed(past.findings), *known]}.values())
        job = job_page.Job(name, view, findings, {one.run for one in past.runs}, past.kernels_by_run())
        runs = past.runs_table() if len(past.runs) > 1 or not view else []
        return [*await asyncio.to_thread(job_page.blocks, job, run, chosen), *runs, *notes]

    async def _jobs(self) -> list[JobState]:
        """The worst first."""
        views, found = {view.job: view for view in await self._host.jobs()}, defaultdict(list)
        for finding in await self._host.findings():
            found[finding.job].append(finding)
        jobs = []
        for name in sorted(views.keys() | found.keys()):
            view, findings = views.get(name), found[name]
            if view and any((one.kind, one.state) == ("hang", "accepted") for one in findings):
                view = await self._host.job(name)  # only its history tells whether it still hangs
            run = job_page.foremost(view.runs if view else [], findings)
            jobs.append(JobState(name, run, findings, status(run, findings)))
        return sorted(jobs, key=lambda job: job.status.order)


def _links(jobs: list[JobState], current: str) -> list[Link]:
    if not jobs:
        return []
    still_open = sum(finding.state == "open" for job in jobs for finding in job.findings)
    whole = Link(
        _CLUSTER,
        "Cluster",
        counted(still_open, "open finding"),
        "bad" if still_open else "calm",
        not current,
    )
    return [whole] + [
        Link(address(job=name), printable(name), text, tone, name == current)
        for name, _, _, (_, tone, text) in jobs
    ]
