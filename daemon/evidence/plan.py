"""Which events to keep of a finding. The plan is stored with the finding, so it outlives the process."""

import msgspec

from jitterscope.daemon.history.blame import is_blamed
from jitterscope.daemon.history.entries import Attachment, finding_key
from jitterscope.daemon.history.runs import RunRecord
from jitterscope.events.source import Source
from jitterscope.events.table import MAX_DURATION_NS
from jitterscope.processors.finding import Finding
from jitterscope.processors.settings import SECOND
from jitterscope.processors.views import JobView

MOST_BLAMED = 8
STEPS_BEFORE, STEPS_AFTER, STEPS_AT_DETECTION = 16, 8, 4


class Wanted(msgspec.Struct, frozen=True):
    """Its times are on the source's own clock."""

    source: Source
    place: int
    """Where the host had the source's latest batch."""
    begin_ns: int
    onset_ns: int
    detected_ns: int
    """For a hang, the onset: no event follows it."""
    step_ns: int

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Around the onset, and up to the detection: a slowdown that grows is hardly seen at its onset."""
        end_ns = self.onset_ns + STEPS_AFTER * self.step_ns
        late_ns = self.detected_ns - STEPS_AT_DETECTION * self.step_ns
        if late_ns <= end_ns:
            return [(self.begin_ns, max(end_ns, self.detected_ns))]
        return [(self.begin_ns, end_ns), (late_ns, self.detected_ns)]


def plan_trace(finding: Finding, job: JobView | None, run: RunRecord) -> list[Attachment]:
    """For the blamed sources and a peer; for two sources if none is blamed."""
    view = next((view for view in (job.runs if job else ()) if view.run == finding.run), None)
    seen = (
        {(finding.job, finding.run, one.rank, one.host, one.gpu): one for one in view.sources} if view else {}
    )
    members = [run.members[key] for key in sorted(run.members.keys() & seen.keys())]
    if not view or not members:
        return []
    blamed = [member for member in members if is_blamed(member.source, finding)]
    first = (blamed or members)[0].source
    peers = sorted(
        (member for member in members if not is_blamed(member.source, finding)),
        key=lambda peer: (
            peer.source.group != first.group,
            seen[peer.source.key].peers != seen[first.key].peers,
        ),
    )
    usual_ns = max(view.step_ns or 0, view.baseline_ns or 0) or SECOND
    delay_ns = 0 if finding.kind == "hang" else finding.detected_ns - finding.start_ns
    wanted = []
    for member in [*blamed[:MOST_BLAMED], *peers[: 1 if blamed else 2]]:
        # Ranks that step together show how far their clocks are apart. Replicas do not.
        ahead_ns = seen[member.source.key].clock_ahead_ns - seen[first.key].clock_ahead_ns
        together = seen[member.source.key].replica == seen[first.key].replica and view.kind != "server"
        together &= abs(ahead_ns) < MAX_DURATION_NS  # or one of the two lacked the last step
        onset_ns = finding.start_ns + (ahead_ns if together else 0)
        wanted.append(
            Wanted(
                member.source,
                member.place,
                begin_ns=max(onset_ns - STEPS_BEFORE * usual_ns, min(member.start_ns or onset_ns, onset_ns)),
                onset_ns=onset_ns,
                detected_ns=onset_ns + delay_ns,
                step_ns=usual_ns,
            )
        )
    return [Attachment("traces", finding_key(finding), finding.job, 0, False, msgspec.msgpack.encode(wanted))]


def read_plan(attachment: Attachment) -> list[Wanted]:
    return msgspec.msgpack.decode(attachment.data, type=list[Wanted])
