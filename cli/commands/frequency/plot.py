"""`jitterscope frequency plot`"""

from pathlib import Path

import click

from jitterscope.cli import clocks, options
from jitterscope.cli.paths import PLOT, check_paths


@click.command
@clocks.model_file
@options.output(required=True, help="A .png, .svg or .pdf.")
def plot(model_file: Path, output: Path) -> None:
    """Draw the latency surface with the measured points.

    MODEL is a file that `frequency fit` wrote.

    \b
    Example:
      jitterscope frequency plot model.json -o surface.png
    """
    from jitterscope.analysis.frequency import plot
    from jitterscope.analysis.frequency.model import load

    plot.check(output)
    check_paths([model_file], (output, PLOT))
    plot.draw(load(model_file), output)
