"""What the `frequency` commands share: their options, and control of a device's clocks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jitterscope.cli import options, output, parse
from jitterscope.cli.options import option_with_variable, together

if TYPE_CHECKING:
    from jitterscope.daemon.governor.device import Device
    from jitterscope.daemon.governor.restorer import ClockRestorer

Levels = dict[str, list[float]]
_SYSFS = Path("/sys")


_option = partial(option_with_variable, prefix="JITTERSCOPE_FREQUENCY")
deadline = partial(
    _option,
    "--deadline",
    "deadline_ms",
    metavar="TIME",
    type=parse.deadline_ms,
    help="The longest that an inference may take, such as 20ms.",
)
model_file = click.argument("model_file", metavar="MODEL", type=parse.PATH)
miss_budget = _option(
    "--miss-budget",
    "budget",
    default="1%",
    type=parse.SHARE.within("0.000000001", "50%"),
    help="The share of inferences that may be late.",
)
contexts = _option("--context", "contexts", type=parse.LEVELS, help="Context lengths to choose among.")
state_dir = _option(
    "--state-dir",
    type=parse.DIR,
    show_default=options.STATE_DIR,
    help="Holds the old clocks while they are changed.",
)
# It has no environment variable, so that clocks change only when the command line asks for it.
apply = click.option("--apply", is_flag=True, help="Set the clocks, as root. Without it, nothing is changed.")


def _given(cpu_mhz: list[float] | None, gpu_mhz: list[float] | None, mem_mhz: list[float] | None) -> Levels:
    clocks = {"cpu_mhz": cpu_mhz, "gpu_mhz": gpu_mhz, "mem_mhz": mem_mhz}
    return {axis: levels for axis, levels in clocks.items() if levels}


clock_options = together(
    "wanted",
    _given,
    _option("--cpu-mhz", type=parse.LEVELS, help="CPU clocks to choose among."),
    _option("--gpu-mhz", type=parse.LEVELS, help="GPU clocks to choose among."),
    _option("--mem-mhz", type=parse.LEVELS, help="Memory clocks to choose among."),
)


@dataclass(frozen=True)
class WhichDevice:
    name: str | None
    sysfs: Path

    @property
    def named(self) -> bool:
        return bool(self.name) or self.sysfs != _SYSFS

    def find(self) -> "Device":
        from jitterscope.daemon.governor.device import find

        return find(self.name or "auto", self.sysfs)


device_options = together(
    "which",
    WhichDevice,
    _option(
        "--device",
        "name",
        metavar="WHICH",
        show_default="auto",
        help="The device: auto, jetson, or a GPU's index or UUID.",
    ),
    _option("--sysfs", type=parse.DIR, default=_SYSFS, help="Where a Jetson's sysfs is mounted."),
)


def to_measure(
    device: "Device | None", wanted: Levels, contexts: list[float] | None, known: Levels
) -> list[dict[str, float]]:
    from jitterscope.analysis.frequency.axes import AXES
    from jitterscope.analysis.frequency.plan import worth_measuring
    from jitterscope.daemon.governor.device import nearest, settable

    levels = known | (device.levels() | settable(device, wanted) if device else wanted)
    if contexts:
        levels["context"] = contexts
    settings = worth_measuring({axis: levels[axis] for axis in AXES if axis in levels})
    if device:
        settings = [nearest(device, setting) for setting in settings]
    return list({tuple(setting.values()): setting for setting in settings}.values())


def restorer_of(device: "Device", state_dir: Path | None) -> "ClockRestorer":
    from jitterscope.daemon.governor.restorer import ClockRestorer

    return ClockRestorer(device, state_dir or options.state_dir(), output.tell)


@contextmanager
def controlling(
    device: "Device | None", state_dir: Path | None, apply: bool
) -> Iterator["ClockRestorer | None"]:
    """Yields the restorer of the device's clocks with `apply`, and else None. A signal raises Stopped."""
    from jitterscope.daemon.governor.signals import stopping_on_signals

    restorer = device and restorer_of(device, state_dir)
    with stopping_on_signals(), ExitStack() as stack:
        if restorer and not apply and restorer.outstanding:
            output.warn(
                "another run has set the clocks; if it has died, `jitterscope frequency restore` resets them"
            )
        yield stack.enter_context(restorer) if restorer and apply else None
