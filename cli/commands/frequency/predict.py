"""`jitterscope frequency predict`"""

from pathlib import Path

import click

from jitterscope.cli import clocks, output, parse


@click.command
@clocks.model_file
@click.argument("path", metavar="TABLE", type=parse.PATH)
@click.option("--parts", is_flag=True, help="Add the host's and GPU's time, and the bubbles.")
def predict(model_file: Path, path: Path, parts: bool) -> None:
    """Predict the latency at each setting of a table.

    It prints the table's rows with predicted_ms, its 95% interval, and whether it is extrapolated.

    MODEL is a file that `frequency fit` wrote. TABLE holds settings, as CSV or Parquet.

    \b
    Example:
      jitterscope frequency predict model.json settings.csv
    """
    from jitterscope.analysis.frequency import report, table
    from jitterscope.analysis.frequency.model import load
    from jitterscope.analysis.frequency.predict import Predictor

    text, warnings = report.predictions(Predictor(load(model_file)), table.read(path), path, parts)
    output.warn(*warnings)
    output.write(text.removesuffix("\n").encode(errors="replace"))
