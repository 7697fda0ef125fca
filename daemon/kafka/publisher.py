"""Makes the findings and jobs topics show the state of a worker's partitions.

It writes only for partitions that have caught up, so a replay publishes nothing. A write that fails or is
overtaken needs no care of its own: the next round sees the difference.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec

from jitterscope.daemon.hosting.host import log_finding
from jitterscope.daemon.kafka.app import KAFKA_ERRORS, explain
from jitterscope.daemon.kafka.cluster_view import ClusterView, CompactedTopic, job_key, pack_view
from jitterscope.daemon.kafka.outbox import Deliver, Headers
from jitterscope.daemon.kafka.owned import OwnedPartitions
from jitterscope.daemon.kafka.topics import Topic
from jitterscope.processors.stage2 import Stage2

log = logging.getLogger(__name__)

_VIEW_BYTES_PER_S = 500_000
"""For all workers together, as each reads all of it."""


class Publisher:
    def __init__(self, owned: OwnedPartitions, cluster: ClusterView, produce: Deliver) -> None:
        """`produce` must not try again, as the lease may be gone by then."""
        self._owned, self._cluster, self._produce = owned, cluster, produce
        self._unchanged_at: dict[tuple[Topic, int], int] = {}
        """The offset at which a partition was last found to need no write."""

    async def findings(self) -> float:
        """One round. Returns how long to pause, as does `jobs`."""

        def wanted(stage: Stage2) -> dict[bytes, bytes]:
            return {finding.id.encode(): msgspec.json.encode(finding) for finding in stage.findings()}

        pause_s, _ = await self._publish(self._cluster.findings, wanted)
        return max(pause_s, 0.05)

    async def jobs(self) -> float:
        def wanted(stage: Stage2) -> dict[bytes, bytes]:
            return {job_key(view.job): pack_view(view) for view in stage.jobs(history=True)}

        pause_s, size = await self._publish(self._cluster.jobs, wanted)
        return max(pause_s, size / (_VIEW_BYTES_PER_S * self._owned.share()), 0.5)

    async def _publish(
        self, compacted: CompactedTopic[Any], wanted: Callable[[Stage2], dict[bytes, bytes]]
    ) -> tuple[float, int]:
        """Returns a pause that keeps this to a fortieth of the time, and the bytes written."""
        began, changes = time.thread_time(), []
        for one in self._owned.exportable(Topic.SUMMARIES) if self._cluster.whole else []:
            if self._unchanged_at.get((compacted.topic, one.number)) != one.offset:
                changes += (own := list(compacted.changes(one.number, one.offset, wanted(one.core.stage))))
                self._unchanged_at[compacted.topic, one.number] = -1 if own else one.offset
        pause_s = 40 * (time.thread_time() - began)
        await asyncio.gather(*(self._write(compacted, *change) for change in changes))
        return pause_s, sum(len(value or b"") for _, value, _ in changes)

    async def _write(
        self, compacted: CompactedTopic[Any], key: bytes, value: bytes | None, headers: Headers
    ) -> None:
        if not self._owned.lease.holds():
            return
        old = compacted.get(key) if compacted is self._cluster.findings else None
        try:
            compacted.note(key, value, headers, await self._produce(compacted.topic, 0, key, value, headers))
        except KAFKA_ERRORS as error:
            log.warning("cannot write to the %s topic yet: %s", compacted.topic, explain(error))
            return
        new = compacted.get(key) if compacted is self._cluster.findings else None
        if new and not (old and old.state == new.state):
            log_finding(new)
