"""A Jetson's clocks: cpufreq, devfreq, and the memory controller's files in debugfs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jitterscope.analysis.frequency.axes import Setting
from jitterscope.collectors.telemetry import sysfs
from jitterscope.collectors.telemetry.sysfs import BPMP, EMC
from jitterscope.events.errors import InputError

# On L4T 36 the bandwidth manager overrides a locked rate unless it is halted.
_EMC_LOCKS = (f"{EMC}/mrq_rate_locked", f"{BPMP}/bwmgr/bwmgr_halt")
_MODULE_RAILS = (
    ("VDD_IN",),
    ("POM_5V_IN",),
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),  # Thor
)


@dataclass(frozen=True)
class _Range:
    """A clock that is pinned by making its least and its most the same."""

    prefix: str
    per_mhz: int

    @property
    def ends(self) -> tuple[str, str]:
        return f"{self.prefix}min_freq", f"{self.prefix}max_freq"


class JetsonClocks:
    def __init__(self, root: Path) -> None:
        self._root, self.name = root, f"the Jetson at {os.path.realpath(root)}"
        gpu, memory = sysfs.devfreq(root)
        policies = sorted(path.name for path in root.glob("devices/system/cpu/cpufreq/policy*"))
        ranges = {
            "cpu_mhz": [_Range(f"devices/system/cpu/cpufreq/{name}/scaling_", 1000) for name in policies],
            "gpu_mhz": [_Range(f"{folder}/", 10**6) for folder in gpu],
            "mem_mhz": [_Range(f"{folder}/", 10**6) for folder in memory],
        }
        # A cluster whose cores are offline refuses to be read.
        self._ranges = {
            axis: [one for one in each if self._numbers(one.ends[1])] for axis, each in ranges.items()
        }
        if not self._ranges["gpu_mhz"]:
            raise InputError(f"cannot read {root / gpu[0]}/max_freq")
        self._levels: dict[str, list[float]] = {}

    def levels(self) -> dict[str, list[float]]:
        """Those above the limits that are in force at the first call are left out: a power mode set them."""
        if not self._levels:
            found = {axis: self._shared(each) for axis, each in self._ranges.items()}
            if not self._ranges["mem_mhz"]:
                caps = self._numbers(f"{EMC}/max_rate") + self._numbers("kernel/nvpmodel_clk_cap/emc")
                most_khz = min((cap for cap in caps if cap), default=10**15) / 1000
                rates_khz = self._numbers(f"{BPMP}/emc/possible_rates")
                found["mem_mhz"] = sorted({khz / 1000 for khz in rates_khz if 0 < khz <= most_khz})
            self._levels = {axis: values for axis, values in found.items() if values}
        return self._levels

    def allows(self, setting: Setting) -> bool:
        return True

    def current(self) -> dict[str, float]:
        files = {
            axis: (f"{each[0].prefix}cur_freq", each[0].per_mhz)
            for axis, each in self._ranges.items()
            if each
        }
        files.setdefault("mem_mhz", (f"{EMC}/rate", 10**6))
        return {
            axis: n / per_mhz for axis, (file, per_mhz) in files.items() for n in self._numbers(file) if n
        }

    def power_w(self) -> float | None:
        """Of the whole module, as the memory's power is on no GPU rail."""
        rails = sysfs.rails(self._root)
        names = next((each for each in _MODULE_RAILS if rails.keys() >= set(each)), ())
        watts = [sysfs.rail_w(rails[name]) for name in names]
        return None if None in watts else sum(filter(None, watts)) or None

    def save(self, axes: list[str]) -> dict[str, str]:
        files = [end for axis in axes for one in self._ranges[axis] for end in one.ends]
        if "mem_mhz" in axes and not self._ranges["mem_mhz"]:
            files += [f"{EMC}/rate", *self._emc_locks()]
        saved = {file: self._text(file) for file in files}
        if unread := [file for file, text in saved.items() if not text.isdigit()]:
            raise InputError(
                f"cannot read {self._root / unread[0]}, so it could not be restored; run as root"
            )
        return saved

    def set(self, setting: Setting) -> None:
        for axis, mhz in setting.items():
            for one in self._ranges[axis]:
                value = str(round(mhz * one.per_mhz))
                for file, text in self._in_order(one, value, value):
                    self._write(file, text)
            if axis == "mem_mhz" and not self._ranges[axis]:
                for file in self._emc_locks():
                    self._write(file, "1")
                self._write(f"{EMC}/rate", str(round(mhz * 10**6)))

    def restore(self, saved: dict[str, str]) -> None:
        writes = [
            pair
            for each in self._ranges.values()
            for one in each
            if all(end in saved for end in one.ends)
            for pair in self._in_order(one, *(saved[end] for end in one.ends))
        ]
        writes += [(file, saved[file]) for file in (f"{EMC}/rate", *reversed(_EMC_LOCKS)) if file in saved]
        refusals = []
        for file, text in writes:
            try:
                self._write(file, text)
            except InputError as error:
                if self._text(file) != text:  # a file that refuses every write was never changed
                    refusals.append(error)
        if refusals:
            raise refusals[0]

    def _shared(self, ranges: list[_Range]) -> list[float]:
        sets = [
            {
                level / one.per_mhz
                for level in self._numbers(f"{one.prefix}available_frequencies")
                if 0 < level <= min(self._numbers(one.ends[1]), default=0)
            }
            for one in ranges
        ]
        return sorted(sets[0].intersection(*sets)) if sets else []

    def _in_order(self, one: _Range, least: str, most: str) -> list[tuple[str, str]]:
        """The kernel may refuse a least that is above the most."""
        writes = list(zip(one.ends, (least, most), strict=True))
        return writes[::-1] if int(least) > min(self._numbers(one.ends[1]), default=0) else writes

    def _emc_locks(self) -> Iterator[str]:
        return (file for file in _EMC_LOCKS if file == _EMC_LOCKS[0] or self._text(file))

    def _text(self, file: str) -> str:
        return sysfs.text(self._root / file)

    def _numbers(self, file: str) -> list[int]:
        return sysfs.numbers(self._root / file)

    def _write(self, file: str, text: str) -> None:
        try:
            descriptor = os.open(self._root / file, os.O_WRONLY | os.O_TRUNC)
            try:
                os.write(descriptor, f"{text}\n".encode())
            finally:
                os.close(descriptor)
        except OSError as error:
            is_denied = isinstance(error, PermissionError)
            advice = "run as root" if is_denied else "check the power mode with nvpmodel -q"
            raise InputError(
                f"{self._root / file} refused the value {text}: {error.strerror}; {advice}"
            ) from None
