"""`jitterscope convert`"""

from pathlib import Path

import click

from jitterscope.cli import options
from jitterscope.cli.output import say, warn
from jitterscope.cli.paths import CONVERTED, check_paths
from jitterscope.events.errors import InputError
from jitterscope.events.text import printable


@click.command
@options.paths
@options.output(required=True, help="A name that ends in .parquet, .json or .json.gz.")
@options.comm_patterns
def convert(paths: tuple[Path, ...], output: Path, comm_patterns: tuple[str, ...]) -> None:
    """Write traces as one Parquet table, or as JSON for Perfetto.

    Each PATH is a trace file or folder of one job. The JSON has the findings marked.

    \b
    Examples:
      jitterscope convert traces/ -o job.parquet
      jitterscope convert traces/ -o job.json.gz
    """
    name = output.name.lower()
    if not name.endswith((".parquet", ".pq", ".json", ".json.gz")):
        raise InputError(
            f"{output}: end the name in .parquet, .json or .json.gz, to say which format to write"
        )
    check_paths(paths, (output, CONVERTED))

    from jitterscope.analysis.text import counted
    from jitterscope.analysis.trace.conversion import Conversion
    from jitterscope.cli.loading import reading

    with reading(paths) as show:
        conversion = Conversion(paths, comm_patterns, show)
    warn(*conversion.warnings)
    if not conversion.count:
        raise InputError(f"{paths[0]}: it holds no events to convert")
    marked = ""
    if ".json" in name[-8:]:
        findings = conversion.to_chrome(output)
        marked = f", with {counted(len(findings), 'finding')} marked; open it at ui.perfetto.dev"
    else:
        conversion.to_parquet(output)
    say(printable(f"Wrote {counted(conversion.count, 'event')} to {output}{marked}"))
