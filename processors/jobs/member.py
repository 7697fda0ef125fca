"""What stage 2 keeps of each source, beside its steps."""

from jitterscope.processors.drops import count
from jitterscope.processors.measure.totals import Totals
from jitterscope.processors.settings import Settings
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import StepsBy, Summary
from jitterscope.processors.views import Liveness

_MOST_ERRORS = 16


class Member(Stored):
    replica: str
    totals: Totals
    steps_by: StepsBy
    heard_ns: int = 0
    ended: bool = False
    stopped: str = ""
    hardware_errors: dict[str, int] = {}

    def note(self, summary: Summary, now_ns: int) -> None:
        self.totals, self.steps_by, self.heard_ns = summary.totals, summary.steps_by, now_ns
        self.ended, self.stopped = summary.ended, summary.stopped
        for error, times in summary.faults.items():
            known = error in self.hardware_errors or len(self.hardware_errors) < _MOST_ERRORS
            count(self.hardware_errors, error if known else "other", times)

    def state(self, now_ns: int, settings: Settings) -> Liveness:
        if self.ended:
            return "ended"
        return "silent" if self.stopped or now_ns - self.heard_ns >= settings.silent_ns else "live"
