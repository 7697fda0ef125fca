"""`jitterscope compare`"""

import sys
from pathlib import Path

import click

from jitterscope.cli import options, output, remote
from jitterscope.cli.judging import Judging, judging_options
from jitterscope.cli.paths import REPORT, check_paths
from jitterscope.cli.progress import progress
from jitterscope.events.errors import InputError


@click.command
@click.argument("base")
@click.argument("new")
@click.option("--job", metavar="NAME", help="Take two of a daemon's runs of this job, by name or label.")
@click.option("--strict", is_flag=True, help="Exit 1 if it is inconclusive, too.")
@options.json
@options.html
@options.comm_patterns
@judging_options
@remote.api_options
def compare(
    base: str,
    new: str,
    job: str | None,
    strict: bool,
    json: bool,
    html: Path | None,
    comm_patterns: tuple[str, ...],
    judging: Judging,
    api: remote.Api,
) -> None:
    """Say whether one recording is slower than another, and why.

    BASE is the healthy recording, and NEW the one to judge. Each is a file, a folder, or with --job a run.
    Exits 1 on a regression, 2 on bad input, and else 0.

    \b
    Examples:
      jitterscope compare old/ new/ --gate 5%
      jitterscope compare --from http://127.0.0.1:9470 --job llama 3f2a9c 81d0be
    """
    from jitterscope.analysis.compare import compare
    from jitterscope.analysis.comparison.sample import Sample
    from jitterscope.cli.loading import load

    if job is None and options.as_typed("url"):
        raise InputError("--from needs --job, to say whose runs to compare")
    if not (base and new):  # as from an unset variable; a Path would take it for the current folder
        raise InputError(f"{'NEW' if base else 'BASE'} is an empty name")
    paths = [Path(base), Path(new)]
    check_paths(paths if job is None else [], (html, REPORT))
    settings = judging.settings()
    if job is None:
        samples, warnings = [], []
        for path in paths:
            recording = load([path], None, comm_patterns)
            with progress("Measuring") as show:
                samples.append(Sample.of(recording, settings, show))
            warnings.append(recording.warnings)
            del recording
    else:
        from jitterscope.cli.stored_runs import fetch_samples

        samples, warnings = fetch_samples(api, job, [base, new], settings)
    comparison = compare(samples[0], samples[1], settings)
    if html:
        from jitterscope.analysis.page import document
        from jitterscope.analysis.page.comparison import Input, of_comparison

        document.write(of_comparison(comparison, *map(Input, paths, samples, warnings)), html)
    if json:
        output.write(comparison.to_json())
    else:
        from jitterscope.analysis.comparison.report import report

        output.show(report(comparison))
    fails = comparison.verdict == "regression" or (strict and comparison.verdict == "inconclusive")
    sys.exit(1 if fails else 0)
