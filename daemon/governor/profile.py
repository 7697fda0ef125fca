"""Runs a program at a setting, and takes its latencies and the power."""

import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from jitterscope.analysis.frequency.axes import CLOCKS, Setting, number, phrase
from jitterscope.daemon.governor.device import Device
from jitterscope.daemon.governor.latencies import Latencies
from jitterscope.daemon.governor.signals import signals_held
from jitterscope.events.errors import InputError, explaining_os_error

CONTEXT_MARK = "{context}"
_SETTLE_S = 0.02
"""A new clock takes up to 8 ms to apply."""
_POLL_S = 0.05
_SAMPLES, _RUNS = 300, 10
"""Unless a number is asked for, it stops at whichever comes first."""
_WARM_UP = 0.1
_OFF = 0.03


@dataclass
class Run:
    latencies_ms: list[float] = field(default_factory=list)
    power_w: float | None = None
    by_wall_clock: bool = False


def measure(
    device: Device, setting: Setting, command: Sequence[str], asked: int | None, warn: Callable[[str], None]
) -> Run:
    """Runs the command until it has given so many latencies after its warm-up, and again if it ends first."""
    clocks = {axis: mhz for axis, mhz in setting.items() if axis in CLOCKS}
    words = [
        word.replace(CONTEXT_MARK, number(setting["context"])) if "context" in setting else word
        for word in command
    ]
    device.set(clocks)
    time.sleep(_SETTLE_S)
    run, readings, samples = Run(), [], asked or _SAMPLES
    for _ in range(asked or _RUNS):
        if len(run.latencies_ms) >= samples:
            break
        began = time.perf_counter()
        with _watching(device) as seen:
            printed = _latencies_ms(words, samples + int(samples * _WARM_UP), setting)
        run.by_wall_clock |= not printed
        run.latencies_ms += printed[min(int(len(printed) * _WARM_UP), int(samples * _WARM_UP)) :] or [
            (time.perf_counter() - began) * 1e3
        ]
        # The first half of a run may be the loading of a model.
        readings += seen[len(seen) // 2 :]
    del run.latencies_ms[samples:]
    medians = {
        key: statistics.median(values)
        for key in (*clocks, "power_w")
        if (values := [reading[key] for reading in readings if key in reading])
    }
    run.power_w = medians.pop("power_w", None)
    if off := {axis: mhz for axis, mhz in medians.items() if abs(mhz / clocks[axis] - 1) > _OFF}:
        warn(f"at {phrase(setting)} the device ran at {phrase(off)}; if it was throttled, drop those rows")
    return run


def _latencies_ms(words: Sequence[str], most: int, setting: Setting) -> list[float]:
    found: list[float] = []
    with ExitStack() as stack:
        with signals_held(), explaining_os_error(f"cannot run {words[0]}"):
            child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, process_group=0)
            stack.callback(_end, stack.enter_context(child))
        assert child.stdout
        for batch in Latencies().batches(child.stdout.fileno()):
            found += [sample["latency_ms"] for sample in batch]
            if len(found) >= most:
                return found
        if status := child.wait():
            how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            raise InputError(f"{words[0]} {how} at {phrase(setting)}")
        return found


def _end(child: "subprocess.Popen[bytes]") -> None:
    """With its own children: any that stayed would share the GPU with the next run."""
    for each in (signal.SIGTERM, signal.SIGKILL) if child.returncode is None else ():
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, each)
        with suppress(subprocess.TimeoutExpired):
            child.wait(5)


@contextmanager
def _watching(device: Device) -> Iterator[list[dict[str, float]]]:
    readings: list[dict[str, float]] = []
    done = threading.Event()

    def watch() -> None:
        while True:
            watts = device.power_w()
            readings.append(device.current() | ({"power_w": watts} if watts else {}))
            if done.wait(_POLL_S):
                return

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()
