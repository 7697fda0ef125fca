"""`jitterscope frequency govern`"""

from contextlib import suppress
from pathlib import Path

import click

from jitterscope.cli import clocks
from jitterscope.cli.output import tell, warn
from jitterscope.events.errors import InputError


@click.command
@clocks.model_file
@clocks.deadline(required=True)
@clocks.miss_budget
@clocks.apply
@clocks.clock_options
@clocks.device_options
@clocks.state_dir
def govern(
    model_file: Path,
    deadline_ms: float,
    budget: float,
    apply: bool,
    wanted: clocks.Levels,
    which: clocks.WhichDevice,
    state_dir: Path | None,
) -> None:
    """Keep the clocks as low as a deadline allows.

    MODEL is a file that `frequency fit` wrote.

    It follows the latencies on stdin, and prints a CSV row for each change. Without --apply it only says what it
    would set.

    \b
    Example:
      python -u infer.py | jitterscope frequency govern model.json --deadline 8ms
    """
    from jitterscope.analysis.frequency.model import load
    from jitterscope.analysis.frequency.plan import thin_tail
    from jitterscope.analysis.frequency.predict import Predictor
    from jitterscope.analysis.text import counted
    from jitterscope.daemon.governor.device import candidates
    from jitterscope.daemon.governor.govern import Tally, govern
    from jitterscope.daemon.governor.latencies import Latencies
    from jitterscope.daemon.governor.policy import Governor
    from jitterscope.daemon.governor.signals import Stopped

    model, device, latencies, tally = load(model_file), None, Latencies(), Tally()
    try:
        device = which.find()
    except InputError:
        if apply or which.named:
            raise
        warn("no device was found, so a latency that names no clocks is taken to be at the model's highest")
    with suppress(Stopped), clocks.controlling(device, state_dir, apply) as restorer:
        settings, warnings = candidates(model.levels(), wanted, device)
        warn(*warnings, *thin_tail(model, budget))
        governor = Governor(Predictor(model), settings, deadline_ms, budget)
        if restorer:
            restorer.save(list(settings[0]))
        govern(governor, latencies.batches(0), device, apply, tally, warn)
    if latencies.skipped:
        warn(
            f"skipped {counted(latencies.skipped, 'line')} with no latency; print a number of ms, or latency_ms=12.5"
        )
    tell(
        f"{tally.misses:,} of {counted(tally.samples, 'inference')} came late "
        f"({tally.misses / max(tally.samples, 1):.2%}), "
        f"with {counted(tally.changes, 'change')} of setting. "
        + ("The clocks are restored." if apply else "No clock was set: that takes --apply.")
    )
