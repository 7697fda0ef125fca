"""`jitterscope frequency plot`"""

from pathlib import Path
from typing import Annotated

from jitterscope.cli.clocks import ModelFile
from jitterscope.cli.declare import command, option
from jitterscope.cli.paths import PLOT, check_paths


@command
def plot(
    model: ModelFile,
    output: Annotated[Path, option("-o --output", "FILE", "A .png, .svg or .pdf.", type=Path, required=True)],
) -> None:
    """Draw the latency surface with the measured points.

    Example:
      jitterscope frequency plot model.json -o surface.png
    """
    from jitterscope.analysis.frequency import plot
    from jitterscope.analysis.frequency.model import load

    plot.check(output)
    check_paths([model], (output, PLOT))
    plot.draw(load(model), output)
