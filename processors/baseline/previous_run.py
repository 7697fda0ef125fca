"""What a job's last healthy run was like."""

from typing import Self

from jitterscope.processors.baseline.baseline import Baseline
from jitterscope.processors.baseline.noise import Noise
from jitterscope.processors.baseline.profile import Typical
from jitterscope.processors.stored import StoredValue
from jitterscope.processors.summary import Series


class PreviousRun(StoredValue, frozen=True):
    series: Series
    timed: str
    """What its metric timed, as that metric's key in evidence."""
    usual: Typical
    level: float
    noise: Noise
    sources: int

    @classmethod
    def of(cls, baseline: Baseline) -> Self:
        fit, timed = baseline.fit, baseline.metric.terms.evidence_key
        noise = fit.work_noise if fit.by_work.slope else fit.job_noise
        return cls(baseline.series, timed, baseline.usual, fit.level, noise, len(baseline.groups))

    def applies_to(self, baseline: Baseline) -> bool:
        """A run of another size, or of another program under the same name, is no slower for differing."""
        return (
            baseline.metric.terms.evidence_key == self.timed != ""
            and baseline.series.is_like(self.series)
            and len(baseline.groups) == self.sources
            and self.usual.missing_from(baseline.usual.shape)[0] < 0.5
        )
