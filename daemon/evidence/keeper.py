"""Carries out the plans: reads each finding's events back from the host, and stores them in the history."""

import asyncio
import logging
from collections import Counter
from contextlib import aclosing, suppress

from msgspec.structs import replace

from jitterscope.daemon.evidence import stored
from jitterscope.daemon.evidence.excerpt import Excerpt
from jitterscope.daemon.evidence.plan import Wanted, read_plan
from jitterscope.daemon.history.entries import Attachment
from jitterscope.daemon.hosting.host import Host, UnavailableError, decode_batch
from jitterscope.events.capture import Capture
from jitterscope.events.errors import InputError

log = logging.getLogger(__name__)

RESULTS = ("whole", "partial", "gone", "failed")
MOST_EVENTS = 400_000
MOST_BYTES = 16 * 2**20
"""Only long names can reach it."""
_POLL_S = 0.25


async def keep_traces(host: Host, results: Counter[str]) -> None:
    while True:
        with suppress(UnavailableError, OSError):  # the host reports these, and the plans stay
            for plan in await asyncio.to_thread(host.history().attachments["traces"].unfinished):
                if host.owns(plan.job):
                    result, data = await _carry_out(host, plan)
                    await host.record(replace(plan, revision=1, final=True, data=data))
                    results[result] += 1
        await asyncio.sleep(_POLL_S)


async def _carry_out(host: Host, plan: Attachment) -> tuple[str, bytes]:
    try:
        sources, most_events = read_plan(plan), MOST_EVENTS
        while True:
            excerpts = [await _read(host, wanted, most_events // len(sources)) for wanted in sources]
            captures, data = await asyncio.to_thread(_pack, excerpts)
            if len(data) <= MOST_BYTES or not most_events:
                break
            most_events //= 4
    except (UnavailableError, OSError):
        raise
    except Exception:
        log.exception("kept no trace of finding %s; please report this bug", plan.key.partition("/")[0])
        return "failed", b""
    if not captures:
        return "gone", b""
    return "whole" if all(excerpt.is_whole for excerpt in excerpts) else "partial", data


async def _read(host: Host, wanted: Wanted, most_events: int) -> Excerpt:
    excerpt = Excerpt(wanted, most_events)
    async with aclosing(host.recent_batches(wanted.source, wanted.place)) as groups:
        async for group in groups:
            await asyncio.to_thread(_add, excerpt, group)
            if excerpt.is_whole:
                break
    return excerpt


def _add(excerpt: Excerpt, group: list[bytes]) -> None:
    for data in group:
        if not excerpt.is_whole:
            with suppress(InputError):  # it was counted when it came
                excerpt.add(decode_batch(data))


def _pack(excerpts: list[Excerpt]) -> tuple[list[Capture], bytes]:
    captures = [capture for excerpt in excerpts for capture in excerpt.captures()]
    return captures, stored.pack(captures)
