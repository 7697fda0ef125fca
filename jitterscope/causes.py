"""What a further cause is written with. docs/diagnosis.md says where it goes."""

from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.summary import StepField

__all__ = ["Cause", "Change", "Claim", "StepField"]
