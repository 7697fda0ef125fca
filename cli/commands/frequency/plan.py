"""`jitterscope frequency plan`"""

from pathlib import Path

import click

from jitterscope.cli import clocks, options, output, parse
from jitterscope.events.errors import InputError


@click.command
@click.argument("path", metavar="[MODEL]", required=False, type=parse.PATH)
@clocks.deadline()
@clocks.miss_budget
@options.json
@clocks.clock_options
@clocks.contexts
@clocks.device_options
def plan(
    path: Path | None,
    deadline_ms: float | None,
    budget: float,
    json: bool,
    wanted: clocks.Levels,
    contexts: list[float] | None,
    which: clocks.WhichDevice,
) -> None:
    """List the settings to measure, or choose one for a deadline.

    With --deadline it names the setting of least power that holds it. It chooses among the clocks that you name,
    else those of --device, else the model's, else this machine's.

    MODEL is a file that `frequency fit` wrote, which --deadline needs.

    \b
    Examples:
      jitterscope frequency plan --gpu-mhz 306,612,1020 --mem-mhz 665,3199
      jitterscope frequency plan model.json --deadline 8ms --miss-budget 1%
    """
    import msgspec

    from jitterscope.analysis.frequency import plan, report
    from jitterscope.analysis.frequency.model import load
    from jitterscope.analysis.frequency.predict import Predictor
    from jitterscope.daemon.governor.device import candidates

    model = load(path) if path else None
    device = which.find() if which.named else None
    if deadline_ms is None:
        if not (model or wanted or device):
            try:
                device = which.find()
            except InputError as error:
                raise InputError(f"{error}; or name the clocks, as in --gpu-mhz 306,612,1020") from None
        settings = clocks.to_measure(device, wanted, contexts, model.levels() if model else {})
        answer: dict[str, object] = {"settings": settings}
        text = report.settings_csv(settings).rstrip()
    else:
        if not model:
            raise InputError("--deadline needs a MODEL; make one with `jitterscope frequency fit`")
        levels = model.levels()
        if contexts and "context" not in levels:
            raise InputError(f"{path} was fitted without a context; leave --context out")
        settings, warnings = candidates(levels, wanted, device)
        longest = {"context": (contexts or levels["context"])[-1]} if "context" in levels else {}
        choices = plan.Choices.of(Predictor(model), [each | longest for each in settings], budget)
        output.warn(*warnings, *plan.thin_tail(model, budget))
        place = choices.cheapest(deadline_ms)
        answer = {"deadline_ms": deadline_ms, "miss_budget": budget} | report.choice(choices, place)
        text = report.advice(choices, place, deadline_ms, budget)
    output.write(msgspec.json.format(msgspec.json.encode({"schema": 1} | answer)) if json else text.encode())
