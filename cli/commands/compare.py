"""`jitterscope compare`"""

import sys
from pathlib import Path
from typing import Annotated

from jitterscope.cli import options, output
from jitterscope.cli.declare import argument, command
from jitterscope.cli.judging import Judging
from jitterscope.cli.paths import REPORT, check_paths
from jitterscope.cli.progress import progress


@command
def compare(
    base: Annotated[Path, argument("BASE", "The healthy recording: a file or a folder.", type=Path)],
    new: Annotated[Path, argument("NEW", "The recording on trial.", type=Path)],
    json: options.Json,
    html: options.Html,
    comm_patterns: options.CommPatterns,
    judging: Judging,
) -> None:
    """Say whether one recording is slower than another, and why.

    Exits 1 on a regression, 2 on bad input, and else 0.

    Example:
      jitterscope compare old/ new/ --gate 5%
    """
    from jitterscope.analysis.compare import compare
    from jitterscope.analysis.sample import Sample
    from jitterscope.cli.loading import load

    check_paths([base, new], (html, REPORT))
    settings, samples, warnings = judging.settings(), [], []
    for path in (base, new):
        recording = load([path], None, comm_patterns)
        with progress("Measuring") as show:
            samples.append(Sample.of(recording, settings, show))
        warnings.append(recording.warnings)
        del recording
    comparison = compare(samples[0], samples[1], settings)
    if html:
        from jitterscope.analysis.page import document
        from jitterscope.analysis.page.comparison import Input, of_comparison

        document.write(of_comparison(comparison, *map(Input, (base, new), samples, warnings)), html)
    if json:
        output.write(comparison.to_json())
    else:
        from jitterscope.analysis.compare_report import report

        output.show(report(comparison))
    sys.exit(1 if comparison.verdict == "regression" else 0)
