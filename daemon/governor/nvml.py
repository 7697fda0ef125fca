"""A discrete GPU's clocks, through NVML."""

from contextlib import suppress
from typing import Any

from jitterscope.analysis.frequency.axes import Setting
from jitterscope.collectors.telemetry.nvml import field_values, started
from jitterscope.events.errors import InputError

_NAMES = {"mem_mhz": "Memory", "gpu_mhz": "Gpu"}


class NvmlClocks:
    def __init__(self, choice: str | None) -> None:
        """`choice` is an index or a UUID; None is the machine's only GPU."""
        self._nvml = pynvml = started()
        try:
            if choice is None and (count := pynvml.nvmlDeviceGetCount()) != 1:
                raise InputError(f"NVML lists {count} GPUs; choose one by its index or UUID with --device")
            by_index = choice is None or (choice.isascii() and choice.isdigit() and len(choice) < 6)
            if by_index:
                self._gpu = pynvml.nvmlDeviceGetHandleByIndex(int(choice or 0))
            else:
                self._gpu = pynvml.nvmlDeviceGetHandleByUUID(choice)
            self.name = str(pynvml.nvmlDeviceGetUUID(self._gpu))
        except (pynvml.NVMLError, UnicodeError) as error:
            raise InputError(
                f"NVML has no GPU {choice or 0} ({error}); --device takes auto, jetson, or an index or UUID "
                "as `nvidia-smi -L` lists them"
            ) from None
        self._cores = {
            float(memory): set(map(float, cores))
            for memory in self._ask("GetSupportedMemoryClocks") or ()
            if (cores := self._ask("GetSupportedGraphicsClocks", memory))
        }
        self._set: dict[str, float] = {}

    def levels(self) -> dict[str, list[float]]:
        """A GPU with one memory clock, as with HBM, may refuse to have even that one locked."""
        if not self._cores:
            raise InputError(f"{self.name} lists no clocks that can be set")
        cores = {"gpu_mhz": sorted({mhz for each in self._cores.values() for mhz in each})}
        return cores | ({"mem_mhz": sorted(self._cores)} if len(self._cores) > 1 else {})

    def allows(self, setting: Setting) -> bool:
        cores = self._cores.get(setting.get("mem_mhz", 0)) or self._cores[max(self._cores)]
        return "gpu_mhz" not in setting or setting["gpu_mhz"] in cores

    def current(self) -> dict[str, float]:
        clocks = {"gpu_mhz": self._nvml.NVML_CLOCK_SM, "mem_mhz": self._nvml.NVML_CLOCK_MEM}
        return {
            axis: float(mhz) for axis, clock in clocks.items() if (mhz := self._ask("GetClockInfo", clock))
        }

    def power_w(self) -> float | None:
        """From Ampere on GetPowerUsage is the last second's mean, which a short run shares with what came before."""
        now = field_values(self._nvml, self._gpu, [("POWER_INSTANT", 0)])
        return (sum(now.values()) or self._ask("GetPowerUsage") or 0) / 1000 or None

    def save(self, axes: list[str]) -> dict[str, str]:
        """NVML cannot tell which locks are in force, so all that can be restored is to have none."""
        self._set = dict.fromkeys(axes, 0.0)
        return dict.fromkeys(axes, "unlocked")

    def set(self, setting: Setting) -> None:
        for axis in _NAMES:
            if axis in setting and setting[axis] != self._set.get(axis):
                self._change(f"Set{_NAMES[axis]}LockedClocks", round(setting[axis]), round(setting[axis]))
                self._set[axis] = setting[axis]

    def restore(self, saved: dict[str, str]) -> None:
        refusals = []
        for axis in filter(saved.__contains__, _NAMES):
            try:
                self._change(f"Reset{_NAMES[axis]}LockedClocks")
            except InputError as error:
                if self._set.get(axis) != 0:  # a clock that this process failed to lock was never changed
                    refusals.append(error)
        self._set = {}
        if refusals:
            raise refusals[0]

    def _ask(self, call: str, *arguments: int) -> Any:
        with suppress(self._nvml.NVMLError):
            return getattr(self._nvml, f"nvmlDevice{call}")(self._gpu, *arguments)
        return None

    def _change(self, call: str, *arguments: int) -> None:
        try:
            getattr(self._nvml, f"nvmlDevice{call}")(self._gpu, *arguments)
        except self._nvml.NVMLError as error:
            if error.value == self._nvml.NVML_ERROR_NO_PERMISSION:
                advice = "run as root"
            else:
                advice = "locking takes a Volta or later for the GPU clock, and an Ampere or later for the memory's"
            raise InputError(f"{self.name} refused {call}: {error}; {advice}") from None
