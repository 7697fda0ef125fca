"""What runs beside the routes: pruning the history, keeping traces, and posting to the webhook."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress

from msgspec.structs import replace

from jitterscope.daemon.evidence import keeper
from jitterscope.daemon.history.entries import FindingEntry, finding_key
from jitterscope.daemon.hosting.host import Host, UnavailableError
from jitterscope.daemon.metrics.families import Family, family, figure
from jitterscope.daemon.notify import notifier
from jitterscope.daemon.notify.webhook import Webhook

log = logging.getLogger(__name__)

_PRUNE_S = 2.0
_ORPHANS_S = _RESTART_S = 30.0


class HistoryServices:
    def __init__(self, host: Host, webhook: Webhook | None, page_url: str) -> None:
        self._host, self._webhook, self._page_url = host, webhook, page_url
        self._traces = Counter(dict.fromkeys(keeper.RESULTS, 0))
        self._posts = Counter(dict.fromkeys(notifier.RESULTS, 0))

    def loops(self) -> Iterator[Coroutine[None, None, None]]:
        """Each runs until it is cancelled."""
        yield _restarting(self._prune)
        yield _restarting(self._end_orphans)
        yield _restarting(lambda: keeper.keep_traces(self._host, self._traces))
        if self._webhook:
            yield _restarting(notifier.Notifier(self._host, self._webhook, self._page_url, self._posts).run)

    def families(self) -> Iterator[Family]:
        yield family("page_info", "Where people reach the live page.", "url", {self._page_url: 1})
        yield family("traces_total", "Findings whose events were to be kept.", "result", self._traces)
        yield family("webhook_posts_total", "Attempts to post to the webhook.", "result", self._posts)
        with suppress(UnavailableError):
            history = self._host.history()
            yield family("history_bytes", "The size of each part of the history.", "part", history.used_bytes)
            yield family(
                "history_evicted_total",
                "Entries that went before their time, for want of room.",
                "part",
                history.evicted,
            )
            yield figure(
                "history_damaged_total", "Files of the history that were set aside.", history.times_damaged
            )

    async def _prune(self) -> None:
        while True:
            try:
                with suppress(UnavailableError):
                    await asyncio.to_thread(self._host.history().prune, time.time_ns())
            except OSError as error:
                log.warning("cannot prune the history: %s", error.strerror)
            await asyncio.sleep(_PRUNE_S)

    async def _end_orphans(self) -> None:
        """A finding that the core has lost with a damaged state would stay open for ever.

        It must be missing twice, as the two are read at different times.
        """
        host, missing = self._host, set[tuple[str, int]]()
        while True:
            await asyncio.sleep(_ORPHANS_S)
            before, missing = missing, set()
            with suppress(UnavailableError, OSError):
                stored = await asyncio.to_thread(host.history().open_findings)
                known = {finding_key(one) for one in await host.findings() if one.state == "open"}
                orphans = (one for one in stored if finding_key(one) not in known and host.owns(one.job))
                for finding in orphans:
                    missing.add(key := (finding_key(finding), finding.revision))
                    if key in before:
                        await host.record(FindingEntry(replace(finding, state="ended", revision=key[1] + 1)))


async def _restarting(loop: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await loop()
        except Exception:
            log.exception("a task of the history failed, and will start again; please report this bug")
        await asyncio.sleep(_RESTART_S)
