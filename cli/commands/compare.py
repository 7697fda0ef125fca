"""`jitterscope compare`"""

import sys
from pathlib import Path
from typing import Annotated

from jitterscope.cli import options, output, remote
from jitterscope.cli.declare import argument, command, command_line_values, option
from jitterscope.cli.judging import Judging
from jitterscope.cli.paths import REPORT, check_paths
from jitterscope.cli.progress import progress
from jitterscope.events.errors import InputError


@command
def compare(
    base: Annotated[str, argument("BASE", "The healthy recording: a file, a folder, or with --job a run.")],
    new: Annotated[str, argument("NEW", "The recording on trial.")],
    job: Annotated[
        str | None, option("--job", "NAME", "Take two of a daemon's runs of this job, by name or label.")
    ],
    strict: Annotated[bool, option("--strict", None, "Exit 1 if it is inconclusive, too.")],
    json: options.Json,
    html: options.Html,
    comm_patterns: options.CommPatterns,
    judging: Judging,
    api: remote.Api,
) -> None:
    """Say whether one recording is slower than another, and why.

    Exits 1 on a regression, 2 on bad input, and else 0.

    Examples:
      jitterscope compare old/ new/ --gate 5%
      jitterscope compare --from http://127.0.0.1:9470 --job llama 3f2a9c 81d0be
    """
    from jitterscope.analysis.compare import compare
    from jitterscope.analysis.sample import Sample
    from jitterscope.cli.loading import load

    if job is None and "from" in command_line_values():
        raise InputError("--from needs --job, to say whose runs to compare")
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
        from jitterscope.analysis.compare_report import report

        output.show(report(comparison))
    sys.exit(
        1 if comparison.verdict == "regression" or (strict and comparison.verdict == "inconclusive") else 0
    )
