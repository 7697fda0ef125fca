"""What a worker is told."""

from dataclasses import dataclass, field

from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.topics import Layout
from jitterscope.processors.measure.stats.backend import Backend, NumpyAccumulator
from jitterscope.processors.settings import Settings


@dataclass(frozen=True)
class Options:
    access: Access
    settings: Settings = field(default_factory=Settings)
    layout: Layout = field(default_factory=Layout)
    backend: Backend = NumpyAccumulator
    session_s: float = 6.0
    retention: Retention = field(default_factory=Retention)
