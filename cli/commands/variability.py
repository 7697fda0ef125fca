"""`jitterscope variability`"""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import click

from jitterscope.cli import options, output
from jitterscope.cli.declare import argument, command, option
from jitterscope.cli.paths import REPORT, check_paths
from jitterscope.cli.progress import progress

_LARGE = "Large inputs"


@command
def variability(
    paths: Annotated[
        tuple[Path, ...], argument("PATH...", "Traces or tables of runs: a file or a folder each.", type=Path)
    ],
    target: Annotated[str | None, option("--target", "COL", "The column to explain.", unset="the duration")],
    drivers: Annotated[
        tuple[str, ...],
        option(
            "--drivers", "A,B", "The columns that may drive it.", multiple=True, unset="all that are numeric"
        ),
    ],
    edges: Annotated[
        tuple[str, ...],
        option("--edges", "'A>B'", "Declare that A acts on B. May be repeated.", multiple=True),
    ],
    id: Annotated[
        str | None, option("--id", "COL", "The column that names a row's GPU.", unset="uuid, gpu, ...")
    ],
    json: options.Json,
    html: options.Html,
    comm_patterns: options.CommPatterns,
    workers: Annotated[
        int | None,
        option(
            "--workers",
            "N",
            "Local processes.",
            type=click.IntRange(1, 256),
            unset="the cores, up to 4",
            heading=_LARGE,
        ),
    ],
    shards: Annotated[
        int | None,
        option(
            "--shards",
            "N",
            "Cut each input into at most this many tasks; the result is the same.",
            type=click.IntRange(1),
            heading=_LARGE,
        ),
    ],
    scheduler: Annotated[
        str | None,
        option("--scheduler", "ADDRESS", "Process the shards on this Dask cluster.", heading=_LARGE),
    ],
    fit_rows: Annotated[
        int,
        option(
            "--fit-rows",
            "N",
            "The most rows to boost on, from disk.",
            type=click.IntRange(1),
            default=2_000_000,
            heading=_LARGE,
        ),
    ],
) -> None:
    """Say why the same work takes different times.

    Gives a causal graph with each driver's influence, and the GPUs, kernels and times that stand out.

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
