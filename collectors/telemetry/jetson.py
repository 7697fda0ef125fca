"""Readings from a Jetson's sysfs, where NVML knows little or nothing of the built-in GPU."""

import re
from collections.abc import Iterable
from pathlib import Path

from jitterscope.collectors.telemetry import sysfs

_THERMAL_SLOWDOWN = 0x20  # NVML's bit for it


class Jetson:
    def __init__(self, sys: Path = Path("/sys")) -> None:
        """Raises InputError if this is no Jetson."""
        self._gpu, self._memory = ([sys / one / "cur_freq" for one in each] for each in sysfs.devfreq(sys))
        self._memory.append(sys / sysfs.EMC / "rate")
        zones = _labelled(sys.glob("class/thermal/thermal_zone*/type"), "gpu")
        self._temperature = [path.with_name("temp") for path in zones]
        # Other cooling devices, such as alerts and fans, leave the clock alone.
        brakes = _labelled(
            sys.glob("class/thermal/cooling_device*/type"), "devfreq.*(gpu|gv11b|ga10b)|gpu-balanced"
        )
        self._brakes = [path.with_name("cur_state") for path in brakes]
        self._rails = _labelled(sysfs.rails(sys).values(), "gpu")

    def forget(self, uuid: str) -> None:
        """It keeps nothing."""

    def read(self, uuid: str) -> list[tuple[str, int]]:
        """A Jetson has one GPU, whatever its UUID."""
        brakes = [state for path in self._brakes if (state := _number([path])) is not None]
        gauges = {
            "sm_mhz": _number(self._gpu, 1e6),
            "mem_mhz": _number(self._memory, 1e6),
            "temperature_c": _number(self._temperature, 1e3),
            "power_w": next((watts for watts in map(sysfs.rail_w, self._rails) if watts is not None), None),
            "clock_reasons": (_THERMAL_SLOWDOWN if any(brakes) else 0) if brakes else None,
        }
        return [(gauge, round(value)) for gauge, value in gauges.items() if value is not None]


def _labelled(paths: Iterable[Path], pattern: str) -> list[Path]:
    return [path for path in sorted(paths) if re.search(pattern, sysfs.text(path), re.IGNORECASE)]


def _number(paths: Iterable[Path], unit: float = 1) -> float | None:
    """The first that there is."""
    return next((number / unit for path in paths for number in sysfs.numbers(path)), None)
