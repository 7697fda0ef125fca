"""What can be slow. Each subject has its own series of losses, so two faults at once are two findings."""

from typing import ClassVar, NamedTuple

import numpy as np

from jitterscope.events.table import Floats
from jitterscope.processors.baseline.model import Normal
from jitterscope.processors.baseline.noise import Noise
from jitterscope.processors.detect.window import LossWindow
from jitterscope.processors.stored import StoredValue


class Recent(NamedTuple):
    """What the series of all subjects are made from."""

    window: LossWindow
    normal: Normal
    blamed: tuple[int, ...]
    """The sources that open incidents blame."""
    gate: float
    reported: int = 0
    """The index before which no new onset is looked for."""

    @property
    def free(self) -> list[int]:
        return sorted(set(range(self.window.ranks.shape[1])).difference(self.blamed))


class Ranks(StoredValue, frozen=True, tag=True):
    """Some ranks, by what they cost the job in being slower than the rest."""

    rows: tuple[int, ...]

    def losses(self, recent: Recent, since: int = 0) -> Floats:
        worst: Floats = np.fmax.reduce(recent.window.of_ranks(self.rows, since), axis=1)
        if (unknown := np.isnan(worst)).any():
            # A straggler whose records stop has not recovered while the job is still slow.
            whole = recent.window.of_job("job", since) + recent.window.of_job("work", since)
            worst[unknown] = whole[unknown] * (recent.normal.coupled and self.rows[0] in recent.blamed)
        return np.maximum(worst, -1)

    def noise(self, normal: Normal) -> Noise:
        return normal.rank_noise


class WholeJob(StoredValue, frozen=True, tag=True):
    """The job or replica, less what its stragglers explain."""

    rows: ClassVar[tuple[int, ...]] = ()
    field: ClassVar[str] = "job"

    def losses(self, recent: Recent, since: int = 0) -> Floats:
        losses = recent.window.of_job(self.field, since)
        if not recent.blamed:
            return losses
        rest = losses - np.maximum(Ranks(recent.blamed).losses(recent, since), 0)
        if recent.normal.coupled:
            return rest
        # Ranks that do not wait for each other still show a common loss in the fastest of them.
        return np.fmax(rest, np.minimum(losses, recent.window.of_job("shared", since)))

    def noise(self, normal: Normal) -> Noise:
        return normal.job_noise


class ExtraWork(WholeJob, frozen=True, tag=True):
    """In a job whose work varies, the part of the loss that more work explains."""

    field: ClassVar[str] = "work"

    def noise(self, normal: Normal) -> Noise:
        return normal.work_noise


class WholeRun(StoredValue, frozen=True, tag=True):
    """The run from its start, against the job's last healthy one."""

    rows: ClassVar[tuple[int, ...]] = ()

    def losses(self, recent: Recent, since: int = 0) -> Floats:
        return recent.window.of_job("previous_run", since)

    def noise(self, normal: Normal) -> Noise:
        return normal.previous_noise or normal.job_noise


Subject = Ranks | WholeJob | ExtraWork | WholeRun
