"""Posts each finding once it has been open long enough, and again when it closes.

What is due and what has been posted is in the history, so a restart or another worker goes on from there.
"""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

from jitterscope.daemon.history.entries import Notice, Posted, finding_key
from jitterscope.daemon.hosting.host import Host, UnavailableError
from jitterscope.daemon.notify.message import message
from jitterscope.daemon.notify.webhook import PostError, Webhook
from jitterscope.processors.finding import Finding

log = logging.getLogger(__name__)

RESULTS = ("ok", "failed", "given_up")
_POLL_S = 0.5
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0
_LONGEST_RETRY_AFTER_S = 600.0
_GIVE_UP_NS = 86_400 * 10**9
_LATELY_NS = 600 * 10**9
"""A finding that closed longer ago than this, with nobody posting, is no news."""
_MOST_AT_ONCE = 16
_FAREWELL_S = 3.0


@dataclass
class _Attempts:
    count: int = 0
    next_at: float = 0.0
    settled: bool = False
    """It is not to be posted again, though the history may not say so yet."""


class Notifier:
    def __init__(self, host: Host, webhook: Webhook, page_url: str, results: Counter[str]) -> None:
        self._host, self._webhook, self._page_url, self._results = host, webhook, page_url, results
        self._attempts: dict[tuple[str, Posted], _Attempts] = {}
        self._posting: dict[tuple[str, Posted], asyncio.Task[None]] = {}
        self._failure = ""

    async def run(self) -> None:
        async with aiohttp.ClientSession(trust_env=True, cookie_jar=aiohttp.DummyCookieJar()) as session:
            try:
                while True:
                    with suppress(UnavailableError, OSError):  # the host reports these
                        await self._note_due()
                        await self._start_posts(session)
                    await asyncio.sleep(_POLL_S)
            finally:
                # A post that is cut off may have arrived, and would be made again.
                if tasks := list(self._posting.values()):
                    await asyncio.wait(tasks, timeout=_FAREWELL_S)
                for task in tasks:
                    task.cancel()

    async def _note_due(self) -> None:
        history, since_ns = self._host.history(), time.time_ns() - _LATELY_NS
        for finding in await asyncio.to_thread(history.due_for_notice, self._webhook.after_ns, since_ns):
            if self._host.owns(finding.job):
                await self._host.record(Notice(finding, Posted.NOTHING))

    async def _start_posts(self, session: aiohttp.ClientSession) -> None:
        self._posting = {key: task for key, task in self._posting.items() if not task.done()}
        known, waiting = self._attempts, await asyncio.to_thread(self._host.history().unposted)
        self._attempts = {key: known[key] for key in self._posting}
        for finding, due_ns in waiting:
            key = (finding_key(finding), Posted.OPENING if finding.state == "open" else Posted.CLOSING)
            attempts = self._attempts[key] = known.get(key) or _Attempts()
            is_free = key not in self._posting and len(self._posting) < _MOST_AT_ONCE
            if is_free and attempts.next_at <= time.monotonic() and self._host.owns(finding.job):
                attempt = self._attempt(session, Notice(finding, key[1]), due_ns, attempts)
                self._posting[key] = asyncio.create_task(attempt)

    async def _attempt(
        self, session: aiohttp.ClientSession, notice: Notice, due_ns: int, attempts: _Attempts
    ) -> None:
        if not attempts.settled:
            try:
                await self._webhook.post(session, message(notice.finding, self._page_url))
            except PostError as error:
                self._note_failure(notice.finding, error, due_ns, attempts)
            else:
                attempts.settled, self._failure = True, ""
                self._results["ok"] += 1
        if attempts.settled:
            with suppress(UnavailableError, OSError):
                await self._host.record(notice)

    def _note_failure(self, finding: Finding, error: PostError, due_ns: int, attempts: _Attempts) -> None:
        pause_s = min(_FIRST_PAUSE_S * 2 ** min(attempts.count, 16), _LONGEST_PAUSE_S)
        attempts.count += 1
        attempts.next_at = time.monotonic() + max(pause_s, min(error.retry_after_s, _LONGEST_RETRY_AFTER_S))
        attempts.settled = attempts.count > 8 and time.time_ns() - due_ns > _GIVE_UP_NS
        self._results["given_up" if attempts.settled else "failed"] += 1
        if attempts.settled:
            log.error("gave up posting finding %s to the webhook, after a day: %s", finding.id, error)
        elif str(error) != self._failure:
            log.warning("cannot post finding %s to the webhook: %s; trying again", finding.id, error)
        self._failure = str(error)
