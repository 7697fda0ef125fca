"""An incident as it stands, before it is put into words."""

from typing import Literal

from jitterscope.events.source import Source
from jitterscope.processors.attribute.ledger import Reason
from jitterscope.processors.baseline.metrics import Terms
from jitterscope.processors.finding import Evidence, State
from jitterscope.processors.stored import StoredValue

Reference = Literal["own past", "peers", "last healthy run"]


class Report(StoredValue, frozen=True):
    id: str
    state: State
    revision: int
    blamed: list[Source]
    """Empty for all that step together."""
    terms: Terms
    compared_with: Reference
    start_ns: int
    detected_ns: int
    end_ns: int | None
    slowdown: float
    rounds: int
    slow_share: float | None
    """Of the steps, if the slowdown is intermittent."""
    ledger: dict[str, int]
    lost_gpu_ns: int
    reasons: dict[str, Reason]
    evidence: Evidence
