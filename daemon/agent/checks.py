"""What `doctor` probes at. Whatever calls NVIDIA's libraries runs in a subprocess: some crash with no driver."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jitterscope import compiled
from jitterscope.collectors.cupti.library import cupti_places, has_agent, injection, library, switched_off
from jitterscope.events.errors import InputError

_TIMEOUT_S = 60
_NO_DRIVER = "install NVIDIA's driver, or start the container with its GPUs"


class Check(NamedTuple):
    name: str
    works: bool
    detail: str


def checks(ring_dir: Path) -> Iterator[Check]:
    probes: dict[str, Callable[[], str]] = {
        "library": lambda: str(library()),
        "driver": partial(_in_subprocess, "driver"),
        "CUPTI": _any_cupti,
        "collector": _collector,
        "rings": partial(_rings, ring_dir),
        "agent": partial(_agent, ring_dir),
        "telemetry": partial(_in_subprocess, "telemetry"),
        "CuPy": partial(_in_subprocess, "cupy"),
        "loops": _loops,
    }
    for name, probe in probes.items():
        yield check(name, probe)


def check(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name, True, probe())
    except InputError as error:
        return Check(name, False, str(error))


def _loops() -> str:
    if not compiled.loops:
        raise InputError(
            "the inner loops run in numpy, which is slower; install a C compiler and Python's headers, then reinstall"
        )
    return "the inner loops are compiled"


def _in_subprocess(probe: str, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
    environment = {
        name: value for name, value in os.environ.items() if not name.endswith("_INJECTION64_PATH")
    }
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, probe, *arguments],
            env=environment | dict(variables or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"no answer in {_TIMEOUT_S} s; see whether `nvidia-smi` answers") from None
    for line in done.stderr.splitlines():
        if line.startswith("jitterscope: not collecting: "):
            raise InputError(line.split(": ", 2)[2])
    if done.returncode:
        raise InputError(f"it crashed with status {done.returncode}; check that it fits the driver's version")
    works, detail = json.loads(done.stdout.splitlines()[-1])
    if not works:
        raise InputError(detail)
    return str(detail)


def _any_cupti() -> str:
    failures = []
    for place in cupti_places():
        try:
            return _in_subprocess("cupti", place)
        except InputError as error:
            failures += [f"{place}: {error}"] if Path(place).exists() else []
    raise InputError(
        f"{failures[0] if failures else 'none was found'}. PyTorch brings its own; for other programs, "
        "pip install nvidia-cuda-cupti (nvidia-cuda-cupti-cu12 for CUDA 12), or set JITTERSCOPE_CUPTI"
    )


def _collector() -> str:
    if switched_off():
        raise InputError("JITTERSCOPE_DISABLE turns it off; unset that")
    with tempfile.TemporaryDirectory() as folder:
        variables = injection({}, lambda warning: None) | {"JITTERSCOPE_RING_DIR": folder}
        return _in_subprocess("collector", variables=variables)


def _rings(folder: Path) -> str:
    there = folder if os.path.lexists(folder) else folder.parent
    if not os.access(there, os.W_OK | os.X_OK) or not there.is_dir():
        raise InputError(f"jobs cannot write in {folder}; set JITTERSCOPE_RING_DIR to a folder in memory")
    if (free_mb := shutil.disk_usage(there).free >> 20) < 32:
        raise InputError(f"{folder} has only {free_mb} MB free; enlarge it, or set JITTERSCOPE_RING_DIR")
    return f"{folder} has {free_mb:,} MB free, and holds {sum(1 for _ in folder.glob('*.ring'))} rings"


def _agent(folder: Path) -> str:
    if not has_agent(folder):
        raise InputError(f"none reads {folder}; start `jitterscope agent`, or give `run` --to, --kafka or -o")
    return f"one reads {folder}"


def _probe_driver() -> str:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise InputError(f"there is no libcuda.so.1; {_NO_DRIVER}") from None
    version, count = ctypes.c_int(), ctypes.c_int()
    if error := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        raise InputError(
            f"CUDA found no usable GPU (error {error}); see `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        )
    driver.cuDriverGetVersion(ctypes.byref(version))
    name = f"CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    if version.value < 12000:
        raise InputError(f"it is for {name}; upgrade to one for CUDA 12 or 13")
    return f"{name}, with {count.value} {'GPU' if count.value == 1 else 'GPUs'}"


def _probe_cupti(place: str) -> str:
    version = ctypes.c_uint32()
    try:
        error = ctypes.CDLL(place).cuptiGetVersion(ctypes.byref(version))
    except (OSError, AttributeError) as failure:
        raise InputError(str(failure)) from None
    if error:
        raise InputError(f"it answers with error {error}, as the newest do with no driver or an older one")
    return f"{place} (API version {version.value})"


def _probe_collector() -> str:
    try:
        _probe_driver()
    except InputError:
        raise InputError("it needs the driver") from None
    if os.environ["CUDA_INJECTION64_PATH"] not in Path("/proc/self/maps").read_text(errors="replace"):
        raise InputError("the driver did not load it; check that the library's folder allows programs to run")
    return "it starts in a CUDA process"


def _probe_telemetry() -> str:
    from jitterscope.collectors.telemetry.jetson import Jetson
    from jitterscope.collectors.telemetry.nvml import Nvml

    try:
        origin, readings = "the Jetson's sysfs", Jetson().read("")
    except InputError:
        nvml = Nvml()
        origin, readings = "NVML", [reading for uuid in nvml.gpus() for reading in nvml.read(uuid)]
    if not readings:
        raise InputError(f"{origin} gives no readings; see whether `nvidia-smi` does")
    return f"{origin} gives {', '.join(dict(readings))}"


def _probe_cupy() -> str:
    from jitterscope.processors.measure.stats.selection import choose

    choose("cupy")
    return "--stats cupy works"


if __name__ == "__main__":
    print(json.dumps(check("", partial(globals()[f"_probe_{sys.argv[1]}"], *sys.argv[2:]))[1:]))
