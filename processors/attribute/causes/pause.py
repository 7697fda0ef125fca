"""Long gaps at changing places, mostly in some steps only."""

from jitterscope.events.text import duration
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField


def claim(change: Change) -> Claim:
    taken_ns = change.take_long_gaps()
    if change.circumstances.spread_counts and taken_ns > 0:
        # Ranks that pause at different moments each hold up all the others.
        links = change.circumstances.links
        everyone_ns = change.growth(StepField.LONG_GAPS) * change.circumstances.sources
        taken_ns += change.take_wait(
            min(everyone_ns - taken_ns, change.wait_ns - (links.growth_ns if links else 0) / 2)
        )
    because = f"{change.whose} host stalls for about {duration(taken_ns)} in the middle of a step"
    if change.circumstances.serves:
        share = taken_ns / max(change.after[StepField.TIME], 1)
        because = f"the host stalls for {share:.0%} of the time in which requests are running"
        return Claim(taken_ns, because, {"share_of_time_paused": round(share, 3)})
    if change.circumstances.spread_counts and change.circumstances.sources > 1:
        because = "hosts stall at changing places, and each stall holds up all ranks"
    return Claim(taken_ns, because, change.both("longest_gap_ns", StepField.TOP_GAP))


CAUSE = Cause(
    "pause",
    71,
    claim,
    "Look for garbage collection (try gc.freeze(), or collect on all ranks at once), CPU throttling and swapping.",
    server_advice="Look for garbage collection in the engine (try gc.freeze()), CPU throttling and swapping.",
)
