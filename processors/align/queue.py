"""One source's steps, queued until their round."""

import msgspec
import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Series, StepField, Steps, TransferField


class StepQueue(Stored):
    parts: list[Steps] = []
    taken: int = 0
    """Steps of the first part that are gone."""
    waiting: int = 0
    paired: Series | None = None
    offset: int = 0
    """Turns the numbers of the paired series into the run's."""
    delivered: bool = False
    ended: bool = False
    skipped: bool = False
    """Not waited for until it delivers again."""

    @property
    def series(self) -> Series:
        return self.parts[0].series

    @property
    def own_number(self) -> int:
        return self.parts[0].number.item(self.taken)

    @property
    def number(self) -> int:
        return self.own_number + self.offset

    @property
    def may_deliver(self) -> bool:
        return not (self.ended or self.skipped)

    def push(self, steps: Steps) -> None:
        self.parts.append(steps)
        self.waiting, self.delivered = self.waiting + len(steps), True

    def pop(self) -> Steps:
        """The next step alone."""
        step = self.parts[0].between(self.taken, self.taken + 1)
        self.drop(1)
        return step

    def peek(self, count: int) -> Steps:
        """The next steps. Here and in `drop`, they must be of the first part."""
        steps = self.parts[0].between(self.taken, self.taken + count)
        if self.taken and len(steps.transfers):
            steps = msgspec.structs.replace(steps, transfers=steps.transfers.copy())
            steps.transfers[:, TransferField.ROW] -= self.taken
        return steps

    def drop(self, count: int) -> None:
        self.taken, self.waiting = self.taken + count, self.waiting - count
        if self.taken == len(self.parts[0].number):
            del self.parts[0]
            self.taken = 0

    def periods(self, most: int) -> Floats:
        parts = [steps.figures[:, StepField.PERIOD] for steps in self.parts[:most]]
        return np.concatenate(parts)[self.taken :][:most]
