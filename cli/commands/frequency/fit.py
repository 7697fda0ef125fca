"""`jitterscope frequency fit`"""

from pathlib import Path
from typing import Annotated

from jitterscope.cli.declare import argument, command, option
from jitterscope.cli.judging import Steps
from jitterscope.cli.output import warn
from jitterscope.cli.paths import MODEL, PLOT, check_paths
from jitterscope.events.errors import InputError
from jitterscope.events.text import listed


@command
def fit(
    paths: Annotated[
        tuple[Path, ...],
        argument("TABLE...", "Frequency tables, or folders of traces with their telemetry.", type=Path),
    ],
    output: Annotated[
        Path, option("-o --output", "MODEL", "Where to write the model.", type=Path, required=True)
    ],
    picture: Annotated[Path | None, option("--plot", "FILE", "Also draw it: .png, .svg or .pdf.", type=Path)],
    steps: Steps,
) -> None:
    """Fit a model of latency by clock, and give its cross-validated error.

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
    recordings = [[path] for path in traces if path.is_dir()] + [
        [path for path in traces if not path.is_dir()]
    ]
    for recording in filter(None, recordings):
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
    print(report.fitted(model))
    if picture:
        plot.draw(model, picture)
