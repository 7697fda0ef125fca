"""Every way in which the core can lose or leave out something, by the name that counts it."""

from enum import StrEnum


class DropReason(StrEnum):
    DUPLICATE = "duplicate"
    """Records that had been taken in before."""
    LOST = "lost"
    """Records that never arrived: a gap in a capture's positions."""
    DROPPED = "dropped"
    """Records that the collector had no room for."""
    LATE = "late"
    """Records from before the watermark. They count in totals, and in no step or interval."""
    OVERRUN = "overrun"
    """Kernels that run far into the next on their stream. They count in totals, and in no step."""
    UNNAMED = "unnamed"
    """Records that were counted as `other`, as their source has too many names."""
    FORGOTTEN_NAMES = "forgotten_names"
    """Kernel names that a finding cannot quote, as their run has too many."""
    REFUSED = "refused"
    """Records, or in stage 2 summaries, past the limit on jobs or sources."""
    UNJUDGED_STEPS = "unjudged_steps"
    """Steps that were not judged: damaged, too long to hold, or delivered after their round."""
    OTHER_WORK = "other_work"
    """Rounds that were not judged, as their kernels are not those of the baseline: an evaluation, say."""
    CLOCK_STEPS = "clock_steps"
    """Times that a source's clock stepped back. The step in progress is then not judged."""
    FORGOTTEN_JOBS = "forgotten_jobs"
    """Old jobs whose next run has no earlier one to be compared with."""
    FORGOTTEN_CAPTURES = "forgotten_captures"
    """Old captures that would now count again if they were sent again."""
    FORGOTTEN_FINDINGS = "forgotten_findings"
    """Old closed findings that made room for new ones."""


Drops = dict[str, int]


def count(counts: dict[str, int], reason: str, amount: int = 1) -> None:
    if amount:
        counts[str(reason)] = counts.get(reason, 0) + int(amount)
