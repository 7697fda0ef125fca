"""The step boundaries that marks, the kernel sequence or windows give."""

from typing import NamedTuple

from jitterscope.processors.summary import StepsBy

NO_STEP = -1


class Cuts(NamedTuple):
    by: StepsBy
    rows: list[int]
    """Where each span of the held events ends, and the next begins."""
    numbers: list[int]
    """Each span's number, or NO_STEP."""
