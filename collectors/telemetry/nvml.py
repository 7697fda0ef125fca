"""Readings through NVIDIA's management library. Any of them may be unsupported, and a GPU may fall off the bus."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from jitterscope.events.errors import InputError
from jitterscope.events.text import printable

_COUNTERS_EVERY = 10
"""Error counters take far longer to read than clocks."""
# Each generation of NVLink has its own fields: totals up to Ampere, then a set for each link.
_LINK_TOTALS = [f"NVLINK_{sort}_ERROR_COUNT_TOTAL" for sort in ("CRC_FLIT", "CRC_DATA", "REPLAY", "RECOVERY")]
_LINK_COUNTERS = [
    *(f"NVLINK_ERROR_DL_{sort}" for sort in ("REPLAY", "RECOVERY", "CRC")),
    *(f"NVLINK_COUNT_{sort}" for sort in ("RCV_ERRORS", "LINK_RECOVERY_EVENTS")),
]
_MOST_XIDS = 16
_EVERY_INSTANCE = 0xFFFFFFFF
_HOST_PID_NAMESPACE = 0xEFFFFFFC
"""The inode that Linux gives the first PID namespace, PROC_PID_INIT_INO."""
_LOST = "NVML has lost %s: it has fallen off the bus or cannot be reached; see `dmesg` and `nvidia-smi`"
_log = logging.getLogger(__name__)


@dataclass
class _Gpu:
    own: Any
    whole: Any
    """Differs from `own` for a MIG instance, which shares its GPU's clocks and error counters."""
    instance: tuple[int | None, int | None] = (None, None)
    """Under MIG, the ids of its GPU instance and its compute instance."""
    reads: int = 0
    counters: dict[tuple[str, object], int] = field(default_factory=dict)
    xids: list[int] = field(default_factory=list)

    def is_subject_of(self, event: Any) -> bool:
        """Under MIG, an Xid that names another instance belongs to another job."""
        named = event.gpuInstanceId, event.computeInstanceId
        return bytes(self.whole) == bytes(event.device) and all(
            ours is None or theirs in (ours, _EVERY_INSTANCE)
            for ours, theirs in zip(self.instance, named, strict=True)
        )


def started() -> Any:
    """The module pynvml, ready for use. Raises InputError, with the reason, if there is no NVML."""
    try:
        import pynvml
    except ImportError:
        raise InputError("nvidia-ml-py is not installed; install jitterscope's extra `nvml`") from None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise InputError(f"NVML did not start ({error}); it comes with NVIDIA's driver") from None
    return pynvml


def sees_host_processes() -> bool:
    """The driver lists only the processes of the caller's PID namespace, so a container may miss the others."""
    try:
        return Path("/proc/self/ns/pid").stat().st_ino == _HOST_PID_NAMESPACE
    except OSError:
        return False


def field_values(nvml: Any, device: Any, wanted: Iterable[tuple[str, int]]) -> dict[tuple[int, int], int]:
    """Of fields by name and scope, those that this nvidia-ml-py and this GPU have, by number and scope."""
    fields = [
        (number, scope) for name, scope in wanted if (number := getattr(nvml, f"NVML_FI_DEV_{name}", 0))
    ]
    try:
        answers = nvml.nvmlDeviceGetFieldValues(device, fields)
    except nvml.NVMLError:
        return {}
    narrow = nvml.NVML_VALUE_TYPE_UNSIGNED_INT
    return {
        (one.fieldId, one.scopeId): one.value.uiVal if one.valueType == narrow else one.value.ullVal
        for one in answers
        if one.nvmlReturn == nvml.NVML_SUCCESS
    }


class Nvml:
    def __init__(self) -> None:
        self._nvml = started()
        self._counts_processes = sees_host_processes()
        self._got_lost_error = False
        """Whether a call has answered GPU_IS_LOST since this was cleared."""
        self._lost: set[str | None] = set()
        """The GPUs that have been logged as lost. None stands for one that NVML did not name."""
        self._events = self._call("nvmlEventSetCreate")
        self._gpus: dict[str, _Gpu] = {}

    def gpus(self) -> list[str]:
        handles = (
            self._call("nvmlDeviceGetHandleByIndex", i) for i in range(self._call("nvmlDeviceGetCount") or 0)
        )
        return [uuid for handle in handles if handle and (uuid := self._call("nvmlDeviceGetUUID", handle))]

    def forget(self, uuid: str) -> None:
        """Resets its error counters, so that errors between two jobs are not reported for the second."""
        self._gpus.pop(uuid, None)

    def read(self, uuid: str) -> list[tuple[str, int]]:
        """Gauges and their values: none for a GPU that NVML does not know, or has lost."""
        self._got_lost_error = False
        self._collect_xids()
        gpu = self._gpus.get(uuid) or self._find(uuid)
        # Those calls say so if any GPU of the host is lost. Only a GPU's own readings show that it is the one.
        any_lost, self._got_lost_error = self._got_lost_error, False
        readings = self._readings(gpu) if gpu else []
        if self._got_lost_error and uuid not in self._lost:
            self._lost.add(uuid)
            _log.warning(_LOST, printable(uuid))
        elif any_lost and not self._lost:
            self._lost.add(None)
            _log.warning(_LOST, "a GPU of this host, and does not say which")
        elif not self._got_lost_error and "sm_mhz" in dict(readings):
            self._lost.discard(uuid)
        return readings

    def _readings(self, gpu: _Gpu) -> list[tuple[str, int]]:
        nvml, call = self._nvml, self._call
        milliwatts = call("nvmlDeviceGetPowerUsage", gpu.whole)
        processes = self._counts_processes and call("nvmlDeviceGetComputeRunningProcesses", gpu.own)
        gauges = {
            "sm_mhz": call("nvmlDeviceGetClockInfo", gpu.whole, nvml.NVML_CLOCK_SM),
            "mem_mhz": call("nvmlDeviceGetClockInfo", gpu.whole, nvml.NVML_CLOCK_MEM),
            "temperature_c": call(
                "nvmlDeviceGetTemperatureV nvmlDeviceGetTemperature", gpu.whole, nvml.NVML_TEMPERATURE_GPU
            ),
            "power_w": None if milliwatts is None else round(milliwatts / 1000),
            "clock_reasons": call(
                "nvmlDeviceGetCurrentClocksEventReasons nvmlDeviceGetCurrentClocksThrottleReasons", gpu.whole
            ),
            # A count that may be short would rule out `contention` wrongly. The job itself makes it at least 1.
            "processes": len(processes) if processes else None,
        }
        readings = [(gauge, int(value)) for gauge, value in gauges.items() if value is not None]
        readings += [("xid", xid) for xid in gpu.xids]
        gpu.xids.clear()
        if gpu.reads % _COUNTERS_EVERY == 0:
            readings += self._new_errors(gpu)
        gpu.reads += 1
        return readings

    def _call(self, calls: str, *arguments: object) -> Any:
        """The answer of the first call that both this driver and this nvidia-ml-py have, or None."""
        for name in calls.split():
            function: Callable[..., Any] | None = getattr(self._nvml, name, None)
            try:
                if function:
                    return function(*arguments)
            except self._nvml.NVMLError as error:
                self._got_lost_error |= error.value == self._nvml.NVML_ERROR_GPU_IS_LOST
        return None

    def _find(self, uuid: str) -> _Gpu | None:
        own = whole = self._call("nvmlDeviceGetHandleByUUID", uuid)
        instance = None, None
        if own and uuid.startswith("MIG-"):
            instance = (
                self._call("nvmlDeviceGetGpuInstanceId", own),
                self._call("nvmlDeviceGetComputeInstanceId", own),
            )
            whole = self._call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", own)
        if not whole:
            return None
        if self._events:
            self._call(
                "nvmlDeviceRegisterEvents", whole, self._nvml.nvmlEventTypeXidCriticalError, self._events
            )
        self._gpus[uuid] = _Gpu(own, whole, instance)
        return self._gpus[uuid]

    def _collect_xids(self) -> None:
        for _ in range(256 if self._events else 0):
            if (event := self._call("nvmlEventSetWait", self._events, 0)) is None:
                return
            for gpu in self._gpus.values():
                if gpu.is_subject_of(event) and len(gpu.xids) < _MOST_XIDS:
                    gpu.xids.append(event.eventData)

    def _new_errors(self, gpu: _Gpu) -> list[tuple[str, int]]:
        new: dict[str, int] = {}
        for gauge, counter, total in self._counters(gpu.whole):
            if total is not None:
                if (more := total - gpu.counters.get((gauge, counter), total)) > 0:
                    new[gauge] = new.get(gauge, 0) + more
                gpu.counters[gauge, counter] = total
        return list(new.items())

    def _counters(self, device: Any) -> Iterator[tuple[str, object, int | None]]:
        nvml = self._nvml
        for sort in (nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED):
            total = self._call("nvmlDeviceGetTotalEccErrors", device, sort, nvml.NVML_VOLATILE_ECC)
            yield "ecc_errors", sort, total
        yield "link_errors", "pcie", self._call("nvmlDeviceGetPcieReplayCounter", device)
        links = range(nvml.NVML_NVLINK_MAX_LINKS)
        totals = field_values(nvml, device, ((name, 0) for name in _LINK_TOTALS))
        counts = totals or field_values(nvml, device, product(_LINK_COUNTERS, links))
        for counter, total in counts.items():
            yield "link_errors", counter, total
