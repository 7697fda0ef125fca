"""What the `frequency` commands share: their options, and control of a device's clocks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import click

from jitterscope.cli import options, output, parse
from jitterscope.cli.declare import argument, option

if TYPE_CHECKING:
    from jitterscope.daemon.governor.device import Device
    from jitterscope.daemon.governor.restorer import ClockRestorer

Levels = dict[str, list[float]]
_SYSFS = Path("/sys")


def _option(flag: str, metavar: str, help: str, **more: Any) -> click.Option:
    return option(
        flag, metavar, help, envvar="JITTERSCOPE_FREQUENCY" + flag[1:].upper().replace("-", "_"), **more
    )


_levels = partial(_option, metavar="A,B,...", heading="Settings to choose among", parse=parse.levels)
_of_device = partial(_option, heading="The device")
deadline = partial(
    _option,
    "--deadline",
    "TIME",
    "The longest that an inference may take, such as 20ms.",
    parse=parse.deadline_ms,
)

ModelFile = Annotated[Path, argument("MODEL", "A file that `frequency fit` wrote.", type=Path)]
MissBudget = Annotated[
    float,
    _option(
        "--miss-budget",
        "PERCENT",
        "The share of inferences that may be late.",
        default="1%",
        parse=parse.within(parse.share, "0.000000001", "50%"),
    ),
]
Contexts = Annotated[list[float] | None, _levels("--context", help="Context lengths.")]
StateDir = Annotated[
    Path | None,
    _of_device(
        "--state-dir",
        "DIR",
        "Holds the old clocks while they are changed.",
        type=Path,
        unset=options.STATE_DIR,
    ),
]
# It has no environment variable, so that clocks change only when the command line asks for it.
Apply = Annotated[bool, option("--apply", None, "Set the clocks, as root. Without it, nothing is changed.")]


@dataclass(frozen=True)
class Clocks:
    cpu_mhz: Annotated[list[float] | None, _levels("--cpu-mhz", help="CPU clocks.")]
    gpu_mhz: Annotated[list[float] | None, _levels("--gpu-mhz", help="GPU clocks.")]
    mem_mhz: Annotated[list[float] | None, _levels("--mem-mhz", help="Memory clocks.")]

    def levels(self) -> Levels:
        return {axis: levels for axis, levels in vars(self).items() if levels}


@dataclass(frozen=True)
class WhichDevice:
    name: Annotated[
        str | None, _of_device("--device", "WHICH", "auto, jetson, or a GPU's index or UUID.", unset="auto")
    ]
    sysfs: Annotated[
        Path, _of_device("--sysfs", "DIR", "Where a Jetson's sysfs is mounted.", type=Path, default=_SYSFS)
    ]

    @property
    def named(self) -> bool:
        return bool(self.name) or self.sysfs != _SYSFS

    def find(self) -> "Device":
        from jitterscope.daemon.governor.device import find

        return find(self.name or "auto", self.sysfs)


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
