"""`jitterscope experts`"""

from pathlib import Path
from typing import Annotated

import click

from jitterscope.cli import options, output
from jitterscope.cli.declare import argument, command, option
from jitterscope.cli.paths import REPORT, check_paths


@command
def experts(
    paths: Annotated[
        tuple[Path, ...],
        argument("PATH...", "Routing tables, or dumps of Megatron, vLLM or SGLang.", type=Path),
    ],
    ep: Annotated[
        int | None,
        option(
            "--ep",
            "N",
            "The expert-parallel size.",
            type=click.IntRange(1),
            unset="the number of senders, else up to 8",
        ),
    ],
    experts: Annotated[
        int | None,
        option(
            "--experts",
            "N",
            "Experts in a layer, if the last ones got no tokens.",
            type=click.IntRange(1, 2**14),
        ),
    ],
    mock: Annotated[
        tuple[str, ...],
        option(
            "--mock", "DATA", "Take this data as mock, whatever its name. May be repeated.", multiple=True
        ),
    ],
    json: options.Json,
    html: options.Html,
) -> None:
    """Say how unevenly a mixture of experts routes its tokens.

    Each folder, or each model and data of a table, is a run. Several runs are compared.

    Example:
      jitterscope experts routing/ --ep 8 --html experts.html
    """
    from jitterscope.analysis.experts.study import study
    from jitterscope.collectors.routing.runs import load

    check_paths(paths, (html, REPORT))
    result = study(*load(paths, ep, experts), ep, mock)
    output.warn(*result.losses.warnings)
    if html:
        from jitterscope.analysis.experts import page

        page.write(result, html)
    if json:
        output.write(result.to_json())
    else:
        from jitterscope.analysis.experts.report import report

        output.show(report(result))
