"""What the governor needs of the hardware."""

import math
from pathlib import Path
from typing import Protocol

from jitterscope.analysis.frequency.axes import SAME, Levels, Setting, grid, number
from jitterscope.analysis.frequency.plan import MAX_CHOICES
from jitterscope.daemon.governor.jetson import JetsonClocks
from jitterscope.daemon.governor.nvml import NvmlClocks
from jitterscope.events.errors import InputError


class Device(Protocol):
    """Clocks are in MHz, under the names of the frequency table. Every failure is an InputError."""

    name: str
    """The same whenever it is opened, and no other device's."""

    def levels(self) -> dict[str, list[float]]:
        """The clocks that can be set, rising."""

    def allows(self, setting: Setting) -> bool:
        """Whether these levels go together."""

    def current(self) -> dict[str, float]: ...

    def power_w(self) -> float | None: ...

    def save(self, axes: list[str]) -> dict[str, str]:
        """What `restore` needs, to undo any setting of these axes."""

    def set(self, setting: Setting) -> None: ...

    def restore(self, saved: dict[str, str]) -> None:
        """Restores all that it can before it raises."""


def find(choice: str, sysfs: Path) -> Device:
    """`choice` is auto, jetson, or a GPU's index or UUID."""
    if choice != "auto":
        return JetsonClocks(sysfs) if choice == "jetson" else NvmlClocks(choice)
    try:
        return JetsonClocks(sysfs)
    except InputError as no_jetson:
        try:
            return NvmlClocks(None)
        except InputError as no_nvml:
            raise InputError(f"found no clocks to set: {no_jetson}, and {no_nvml}") from None


def settable(device: Device, wanted: Levels) -> dict[str, list[float]]:
    """The device's own levels for those that the user named."""
    offered, found = device.levels(), {}
    for axis, values in wanted.items():
        if axis not in offered:
            raise InputError(f"{device.name} has no {axis} that can be set")
        found[axis] = sorted({min(offered[axis], key=lambda level: abs(level - value)) for value in values})
        for value in values:
            if all(abs(level / value - 1) > 2 * SAME for level in found[axis]):
                raise InputError(
                    f"{device.name} has no {axis} of {number(value)}; it has {', '.join(map(number, offered[axis]))}"
                )
    return found


def nearest(device: Device, setting: dict[str, float]) -> dict[str, float]:
    """The setting with the nearest GPU clock that its memory clock allows."""
    if device.allows(setting):
        return setting
    others = (setting | {"gpu_mhz": level} for level in device.levels()["gpu_mhz"])
    return min(filter(device.allows, others), key=lambda each: abs(each["gpu_mhz"] - setting["gpu_mhz"]))


def candidates(
    measured: Levels, wanted: Levels, device: Device | None
) -> tuple[list[dict[str, float]], list[str]]:
    """The settings to choose among, and warnings. For each clock of the model: the levels that the user
    named, or else the device's within the measured range, or else those measured."""
    clocks = {axis: list(values) for axis, values in measured.items() if axis != "context"}
    if unknown := [axis for axis in wanted if axis not in clocks]:
        raise InputError(
            f"the model knows nothing of {unknown[0]}; measure it and fit again, or leave it out"
        )
    warnings = []
    if device:
        offered, wanted = device.levels(), settable(device, wanted)
        for axis, values in list(clocks.items()):
            low, high = values[0] * (1 - SAME), values[-1] * (1 + SAME)
            clocks[axis] = [level for level in offered.get(axis, ()) if low <= level <= high]
            if axis not in offered:
                warnings.append(
                    f"{device.name} has no {axis} that can be set; it is taken to be {number(values[-1])}"
                )
                del clocks[axis]
    levels = clocks | {axis: sorted(set(values)) for axis, values in wanted.items()}
    if (count := math.prod(map(len, levels.values()))) > MAX_CHOICES:
        raise InputError(
            f"{count:,} settings are over the limit of {MAX_CHOICES:,}; name fewer with --gpu-mhz"
        )
    found = [setting for setting in grid(levels) if setting and (not device or device.allows(setting))]
    if not found:
        raise InputError(
            "the device has no setting within the clocks that the model was fitted on; profile it here"
        )
    return found, warnings
