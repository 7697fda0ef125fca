"""The running account of one slowdown."""

import msgspec
import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.attribute.ledger import Explanation, Reason
from jitterscope.processors.baseline.noise import slow_bar
from jitterscope.processors.detect.detectors import LEVEL_SHIFT, SPIKES, Detector, LossSeries
from jitterscope.processors.detect.subjects import Subject
from jitterscope.processors.robust import quantile
from jitterscope.processors.stored import Stored
from jitterscope.processors.thresholds import THRESHOLDS

_MOST_SAMPLES = 512


class Incident(Stored):
    id: str
    raised_at: int
    """The number of the round that decided it."""
    subject: Subject
    onset: int
    """The index of its first round in the window."""
    onset_step: int
    start_ns: int
    detected_ns: int
    accounted: int
    """Rounds before this index are in the account. Later ones may turn out to be the recovery."""
    samples: list[float] = []
    """The loss of every `stride`th round."""
    stride: int = 1
    slow_rounds: int = 0
    lost_ns: float = 0.0
    usual_ns: float = 0.0
    """What the rounds in the account should have taken."""
    step_ns: float = 0.0
    slowdown: float = 0.0
    """The last size that was over the gate."""
    ledger: dict[str, float] = {}
    reasons: dict[str, Reason] = {}
    explanation: Explanation = msgspec.field(default_factory=Explanation)
    age_ns: int = 0
    """Since it was raised. It is a sum of steps' lengths, as clocks differ by host and may be set."""
    reviewed: int = 0
    reviewed_age_ns: int = 0
    revision: int = 0
    accepted: bool = False

    @property
    def rounds(self) -> int:
        return self.accounted - self.onset

    @property
    def slow_share(self) -> float:
        return max(self.slow_rounds, 1) / max(self.rounds, 1)

    @property
    def intermittent(self) -> bool:
        return self.slow_share < THRESHOLDS.most

    @property
    def detector(self) -> Detector:
        return SPIKES if self.intermittent else LEVEL_SHIFT

    def typical_loss(self, gate: float) -> float:
        """Of its slow rounds."""
        samples = np.array(self.samples)
        return max(gate, quantile(samples[samples > slow_bar(gate)]))

    def account(self, later: LossSeries, round_ns: Floats, steps: Floats, in_full: bool) -> None:
        """Takes the rounds after the account: all, or as far as the slowdown has clearly lasted."""
        losses, gate = later.losses, later.gate
        typical = (
            self.typical_loss(gate) if self.samples else max(gate, quantile(losses[losses > slow_bar(gate)]))
        )
        lasted = len(losses) if in_full else self.detector.lasted(later, typical)
        losses = losses[:lasted]
        # A slowdown may have grown, and then its recent rounds say what is a stall of its own.
        losses = np.minimum(
            losses, THRESHOLDS.stall_factor * max(typical, quantile(losses) if lasted > 2 else 0)
        )
        self.samples += losses[-self.rounds % self.stride :: self.stride].tolist()
        while len(self.samples) > _MOST_SAMPLES:
            self.samples, self.stride = self.samples[::2], 2 * self.stride
        self.accounted += lasted
        self.slow_rounds += int(np.count_nonzero(losses > max(gate - later.noise.sigma, gate / 2) / 2))
        self.lost_ns += max(float(losses @ round_ns[:lasted]), 0)
        self.usual_ns += float(round_ns[:lasted].sum())
        if lasted:
            self.step_ns = float(round_ns[lasted - 1] / steps[lasted - 1])
            # A server's windows differ in how much work they hold, and its pauses come in some of them only.
            by_time = self.intermittent or steps.max() > 1
            size = (
                self.lost_ns / max(self.usual_ns, 1) if by_time else LEVEL_SHIFT.size(np.array(self.samples))
            )
            self.slowdown = size if size >= gate else self.slowdown

    def book(self, explanation: Explanation | None) -> None:
        """Shares out what has been lost since the last time, by this explanation or else the last."""
        self.explanation = explanation or self.explanation
        if self.rounds <= THRESHOLDS.other_work_rounds or self.age_ns <= THRESHOLDS.settling_ns:
            self.ledger, self.reasons = {}, {}
        booked_ns = sum(self.ledger.values())
        for cause, share in self.explanation.shares.items():
            # A cause keeps the words of the rounds that earned it its entry, not of later ones in which it faded.
            if 2 * share * booked_ns >= self.ledger.get(cause, 0) and cause in self.explanation.reasons:
                self.reasons[cause] = self.explanation.reasons[cause]
            self.ledger[cause] = self.ledger.get(cause, 0) + share * max(self.lost_ns - booked_ns, 0)
