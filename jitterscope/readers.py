"""What a reader of a further format is written with. Their public methods are those in docs/formats.md."""

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.timeline import Category, Gpu, Names, Place, Rows, Timeline

__all__ = ["Category", "Gpu", "Names", "Place", "Rows", "Timeline", "TraceFile"]
