"""`jitterscope experts`"""

from pathlib import Path

import click

from jitterscope.cli import options, output, parse
from jitterscope.cli.paths import REPORT, check_paths


@click.command
@options.paths
@click.option(
    "--ep",
    type=parse.Count(1),
    show_default="the number of senders, else up to 8",
    help="The expert-parallel size.",
)
@click.option(
    "--experts", type=parse.Count(1, 2**14), help="Experts in a layer, if the last ones got no tokens."
)
@click.option(
    "--mock",
    metavar="DATA",
    multiple=True,
    help="Take this data as mock, whatever its name. May be repeated.",
)
@options.json
@options.html
def experts(
    paths: tuple[Path, ...],
    ep: int | None,
    experts: int | None,
    mock: tuple[str, ...],
    json: bool,
    html: Path | None,
) -> None:
    """Say how unevenly a mixture of experts routes its tokens.

    Each PATH holds routing tables, or dumps of Megatron, vLLM or SGLang. Each folder, or each model and data
    of a table, is a run. Several runs are compared.

    \b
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
