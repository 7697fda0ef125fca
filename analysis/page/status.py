"""How a job or a run is doing, in a few words."""

from typing import NamedTuple

from jitterscope.analysis.page.cards import cause_words, has_cause
from jitterscope.analysis.page.content import Tone
from jitterscope.analysis.page.steps import still_hangs
from jitterscope.analysis.text import counted
from jitterscope.events.text import duration, printable
from jitterscope.processors.finding import Finding
from jitterscope.processors.views import RunView


class Status(NamedTuple):
    order: tuple[int, float]
    """The worst sorts first."""
    tone: Tone
    text: str


def status(run: RunView | None, findings: list[Finding]) -> Status:
    """`findings` may be of earlier runs too. The run needs its history if it has an accepted hang."""
    if still_open := [finding for finding in findings if finding.state == "open"]:
        worst = max(still_open, key=lambda finding: (finding.kind == "hang", finding.slowdown))
        cause = f": {cause_words(worst)}" if has_cause(worst) else ""
        if worst.kind == "hang":
            return Status((0, -worst.lost_gpu_ns), "bad", f"hung{cause}")
        return Status((1, -worst.slowdown), "bad", f"{worst.slowdown:.0%} slower{cause}")
    lost_ns = sum(finding.lost_gpu_ns for finding in findings)
    past = f"; {counted(len(findings), 'past finding')}" if findings else ""
    if run is None or run.state == "ended":
        text = ("ended, not judged" if run and run.unjudged else "ended") + past
        return Status((4 if findings else 6, -lost_ns), "warn" if findings else "calm", text)
    if hang_of(run, findings):
        return Status((2, -lost_ns), "warn", "still hung; accepted")
    if doubt := _doubt(run):
        return Status((3, -lost_ns), "warn", doubt + past)
    text = counted(sum(source.state != "ended" for source in run.sources), "GPU")
    if run.kind == "server":
        rate = sum(one.tokens_per_s or 0 for one in run.replicas if one.state == "live")
        text += f", serving {rate:,.0f} tokens/s" if rate else ", serving"
    elif run.step_ns:
        text += f", {duration(run.step_ns)} a step"
    return Status((4 if findings else 5, -lost_ns), "warn" if findings else "good", text + past)


def hang_of(run: RunView, findings: list[Finding]) -> Finding | None:
    """The hang that the run is in now, open or accepted."""
    lasting = (
        one for one in findings if one.run == run.run and one.state != "ended" and still_hangs(one, run)
    )
    return None if run.state == "ended" else next(lasting, None)


def _doubt(run: RunView) -> str:
    if run.unjudged:
        return f"not judged: {printable(run.unjudged)}"
    if unjudged := sum(bool(one.unjudged) for one in run.replicas if one.state != "ended"):
        return f"{counted(unjudged, 'replica')} not judged"
    silent = sum(source.state == "silent" for source in run.sources)
    return f"{silent:,} of {counted(len(run.sources), 'GPU')} silent" if silent else ""
