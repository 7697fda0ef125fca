"""The routes of the page at /, which shows the whole cluster or one job."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

import msgspec
from aiohttp import web

from jitterscope.analysis.page import cluster
from jitterscope.analysis.page import job as job_page
from jitterscope.analysis.page.cluster import JobState
from jitterscope.analysis.page.content import Content, Link, address
from jitterscope.analysis.page.document import document
from jitterscope.analysis.page.status import status
from jitterscope.analysis.text import counted
from jitterscope.daemon.host import Host
from jitterscope.events.text import printable

_CLUSTER = address(view="cluster")


class LivePage:
    def __init__(self, host: Host, *, needs_token: bool) -> None:
        self._host = host
        self._needs_token = needs_token

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._index), web.get("/page.json", self._json)]

    async def _index(self, request: web.Request) -> web.Response:
        return web.Response(body=document(), content_type="text/html", charset="utf-8")

    async def _json(self, request: web.Request) -> web.Response:
        body = msgspec.json.encode(await self._content(request.query))
        return web.Response(body=body, content_type="application/json")

    async def _content(self, query: Mapping[str, str]) -> Content:
        """With no query it shows the cluster, or its only job. The browser then keeps to `Content.address`."""
        jobs, name = await self._jobs(), query.get("job")
        if not query and len(jobs) == 1:
            name = jobs[0].name
        if name is None:
            title, blocks = "Cluster", cluster.blocks(jobs) if jobs else cluster.EMPTY
        else:
            title, view = printable(name), await self._host.job(name)
            findings = next((job.findings for job in jobs if job.name == name), [])
            blocks = await asyncio.to_thread(
                job_page.blocks, name, view, findings, query.get("run"), query.get("finding")
            )
        trouble = self._host.trouble()
        return Content(
            title,
            blocks,
            address=_CLUSTER if name is None else address(job=name),
            jobs=_links(jobs, name),
            trouble=f"This page may be out of date: {trouble}." if trouble else "",
            needs_token=self._needs_token,
        )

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


def _links(jobs: list[JobState], current: str | None) -> list[Link]:
    if not jobs:
        return []
    still_open = sum(finding.state == "open" for job in jobs for finding in job.findings)
    whole = Link(
        _CLUSTER,
        "Cluster",
        counted(still_open, "open finding"),
        "bad" if still_open else "calm",
        current is None,
    )
    return [whole] + [
        Link(address(job=name), printable(name), text, tone, name == current)
        for name, _, _, (_, tone, text) in jobs
    ]
