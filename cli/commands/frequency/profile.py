"""`jitterscope frequency profile`"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from jitterscope.cli import clocks, options, parse
from jitterscope.cli.output import say, stdout, tell, warn
from jitterscope.cli.paths import SWEEP, check_paths
from jitterscope.events.errors import InputError

if TYPE_CHECKING:
    from jitterscope.daemon.governor.device import Device


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="CMD...", nargs=-1, required=True)
@options.output(metavar="TABLE", show_default="stdout", help="Where to write the table, as CSV.")
@click.option(
    "--samples",
    type=parse.Count(1, 10**7),
    show_default="300, or those of 10 runs",
    help="Latencies at each setting.",
)
@clocks.apply
@clocks.clock_options
@clocks.contexts
@clocks.device_options
@clocks.state_dir
def profile(
    command: tuple[str, ...],
    output: Path | None,
    samples: int | None,
    apply: bool,
    wanted: clocks.Levels,
    contexts: list[float] | None,
    which: clocks.WhichDevice,
    state_dir: Path | None,
) -> None:
    """Measure a program at the settings worth measuring.

    Without --apply it only lists them. A program that prints no latency is timed as a whole.

    CMD is a program that prints each inference's latency in ms. {context} in its words is filled in.

    \b
    Example:
      jitterscope frequency profile --apply -o sweep.csv -- python -u infer.py
    """
    from jitterscope.analysis.frequency.axes import CLOCKS
    from jitterscope.analysis.frequency.report import settings_csv
    from jitterscope.analysis.text import counted
    from jitterscope.daemon.governor.profile import CONTEXT_MARK
    from jitterscope.daemon.governor.signals import Stopped

    if bool(contexts) != any(CONTEXT_MARK in word for word in command):
        raise InputError(f"--context and {CONTEXT_MARK} in the command go together; give both or neither")
    check_paths([], (output, SWEEP))
    device = which.find()
    try:
        with clocks.controlling(device, state_dir, apply) as restorer:
            settings = clocks.to_measure(device, wanted, contexts, {})
            if restorer:
                restorer.save([axis for axis in CLOCKS if axis in settings[0]])
                _sweep(device, settings, command, samples, output)
            else:
                say(settings_csv(settings).removesuffix("\n"))
                count = counted(len(settings), "setting")
                tell(f"Nothing was run or changed. With --apply, it measures the {count} listed.")
    except Stopped as stop:
        tell("Stopped; the clocks are as they were.")
        sys.exit(128 + stop.args[0])


def _sweep(
    device: "Device",
    settings: list[dict[str, float]],
    command: Sequence[str],
    samples: int | None,
    output: Path | None,
) -> None:
    from jitterscope.analysis.frequency.axes import number, phrase
    from jitterscope.daemon.governor.profile import measure

    with ExitStack() as stack:
        table = None
        for place, setting in enumerate(settings, 1):
            tell(f"Measuring {place} of {len(settings)}: {phrase(setting)}")
            run = measure(device, setting, list(command), samples, warn)
            if not table:  # only now, so that a run that fails at once leaves an older table whole
                table = stack.enter_context(_table(output) if output else stdout())
                print(*setting, "latency_ms", "power_w", sep=",", file=table)
                if run.by_wall_clock:
                    warn("the command printed no latency, so it is timed whole")
            head = ",".join(map(number, setting.values()))
            watts = f"{run.power_w:.4g}" if run.power_w else ""
            table.writelines(f"{head},{ms:.6g},{watts}\n" for ms in run.latencies_ms)
            table.flush()


@contextmanager
def _table(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("w") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot write the table: {error.strerror}") from None
