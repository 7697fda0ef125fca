"""`jitterscope frequency fit`"""

from pathlib import Path

import click

from jitterscope.cli import options, parse
from jitterscope.cli.judging import Steps, step_options
from jitterscope.cli.output import say, warn
from jitterscope.cli.paths import MODEL, PLOT, check_paths
from jitterscope.events.errors import InputError
from jitterscope.events.text import listed


@click.command
@click.argument("paths", metavar="TABLE...", nargs=-1, required=True, type=parse.PATH)
@options.output(metavar="MODEL", required=True, help="Where to write the model.")
@click.option("--plot", "picture", type=parse.FILE, help="Also draw it: .png, .svg or .pdf.")
@step_options
def fit(paths: tuple[Path, ...], output: Path, picture: Path | None, steps: Steps) -> None:
    """Fit a model of latency by clock, and give its error.

    Each TABLE is a frequency table, or a folder of traces with their telemetry. The error is cross-validated.

    \b
    Example:
      jitterscope frequency fit sweep.csv -o model.json --plot surface.png
    """
    from jitterscope.analysis.frequency import plot, report, table
    from jitterscope.analysis.frequency.fit import fit
    from jitterscope.analysis.output import replacing

    if picture:
        plot.check(picture)
    check_paths(paths, (output, MODEL), (picture, PLOT))
    tables = {path: table.tables_in(path) for path in paths}
    found = [table.read(each).timed(each) for own in tables.values() for each in own]
    traces = [path for path in tables if not tables[path]]
    # A folder is one recording, and so are all the loose files together.
    folders, loose = [[path] for path in traces if path.is_dir()], [p for p in traces if not p.is_dir()]
    for recording in filter(None, [*folders, loose]):
        from jitterscope.analysis.frequency.traces import measurements
        from jitterscope.cli.loading import load

        found.append(measurements(load(recording), steps.settings(), listed([*map(str, recording)], 3)))
    warn(*(text for _, warnings in found for text in warnings))
    try:
        model, warnings = fit(table.Measurements.join([rows for rows, _ in found]))
    except InputError as error:
        raise InputError(f"{listed([str(path) for path in paths], 3)}: {error}") from None
    warn(*warnings)
    with replacing(output) as file:
        file.write(model.to_json())
    say(report.fitted(model))
    if picture:
        plot.draw(model, picture)
