"""Counts and reports what the limits on jobs and sources kept out, by job."""

import logging
from collections.abc import Mapping

log = logging.getLogger(__name__)

_MOST_JOBS = 256
DOCUMENTATION = "A job's batches, or in stage 2 its summaries, that were past --max-jobs or --max-sources."


class Refusals:
    def __init__(self, counts: Mapping[str, int] | None = None) -> None:
        self.counts = dict(counts or {})
        """Of the jobs that were refused last."""

    def add(self, job: str, reason: str) -> None:
        self.counts[job] = count = self.counts.pop(job, 0) + 1
        if len(self.counts) > _MOST_JOBS:
            del self.counts[next(iter(self.counts))]
        if count.bit_count() == 1:  # an agent tries again for as long as its job runs
            log.warning("job %s is not watched: %s; raise --max-jobs or --max-sources", job, reason)
