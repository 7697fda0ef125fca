"""Both stages in one process."""

from typing import Self

from jitterscope.events.records import Accept, Batch, Record
from jitterscope.processors import state
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1, Stage1State
from jitterscope.processors.stage2 import Stage2, Stage2State


class Core:
    def __init__(self, settings: Settings, backend: Backend = NumpyAccumulator) -> None:
        self.stage1 = Stage1(settings, backend=backend)
        self.stage2 = Stage2(settings)

    def refusal(self, batch: Batch) -> str | None:
        """Why the batch would be refused, if it would."""
        return self.stage2.refusal(batch.source) or self.stage1.refusal(batch)

    def feed(self, record: Record) -> list[Finding]:
        """Returns the findings that changed."""
        if isinstance(record, Accept):
            return self.stage2.accept(record)
        summaries = self.stage1.feed(record) if isinstance(record, Batch) else self.stage1.tick(record)
        findings = [finding for summary in summaries for finding in self.stage2.feed(summary)]
        return findings if isinstance(record, Batch) else findings + self.stage2.tick(record)

    def save(self) -> bytes:
        return state.dump((self.stage1.state, self.stage2.state))

    @classmethod
    def load(cls, data: bytes, settings: Settings, backend: Backend = NumpyAccumulator) -> Self:
        """Raises InputError if the data is corrupt, or SchemaError."""
        core = cls(settings, backend)
        core.stage1.state, core.stage2.state = state.load(data, tuple[Stage1State, Stage2State], backend)
        return core
