"""`jitterscope variability`"""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click

from jitterscope.cli import options, output, parse
from jitterscope.cli.paths import REPORT, check_paths
from jitterscope.cli.progress import progress


@click.command
@options.paths
@click.option("--target", metavar="COL", show_default="the duration", help="The column to explain.")
@click.option(
    "--drivers",
    metavar="A,B",
    multiple=True,
    show_default="all that are numeric",
    help="The columns that may drive it.",
)
@click.option("--edges", metavar="'A>B'", multiple=True, help="Declare that A acts on B. May be repeated.")
@click.option("--id", metavar="COL", show_default="uuid, gpu, ...", help="The column that names a row's GPU.")
@options.json
@options.html
@options.comm_patterns
@click.option(
    "--workers",
    type=parse.Count(1, 256),
    show_default="the cores, up to 4",
    help="How many local processes share a large input.",
)
@click.option(
    "--shards",
    type=parse.Count(1),
    help="Cut each input into at most this many tasks; the result is the same.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Process the shards on this Dask cluster.")
@click.option(
    "--fit-rows", type=parse.Count(1), default=2_000_000, help="The most rows to boost on, from disk."
)
def variability(
    paths: tuple[Path, ...],
    target: str | None,
    drivers: tuple[str, ...],
    edges: tuple[str, ...],
    id: str | None,
    json: bool,
    html: Path | None,
    comm_patterns: tuple[str, ...],
    workers: int | None,
    shards: int | None,
    scheduler: str | None,
    fit_rows: int,
) -> None:
    """Say why the same work takes different times.

    Each PATH is a file or folder of traces, or of tables of runs. It gives a causal graph with each driver's
    influence, and the GPUs, kernels and times that stand out.

    \b
    Examples:
      jitterscope variability traces/ --html report.html
      jitterscope variability runs.csv --target perf --drivers temp,pwr,freq
    """
    from jitterscope.analysis.output import replacing
    from jitterscope.analysis.variability import front

    check_paths(paths, (html, REPORT))
    with ExitStack() as stack:
        shown: dict[str, Callable[[int, int], None]] = {}

        def show(doing: str, done: int, total: int) -> None:
            if doing not in shown:
                stack.close()
                shown.clear()
                shown[doing] = stack.enter_context(progress(doing))
            shown[doing](done, total)

        result = front.variability(
            *paths,
            target=target,
            drivers=",".join(drivers),
            edges=edges,
            id=id,
            workers=workers,
            shards=shards,
            scheduler=scheduler,
            fit_rows=fit_rows,
            comm_patterns=comm_patterns,
            progress=show,
        )
    output.warn(*result.warnings)
    if html:
        with replacing(html) as file:
            file.write(result.to_html().encode(errors="replace"))
    if json:
        output.write(result.to_json())
    else:
        from jitterscope.analysis.variability.report import report

        output.show(report(result))
