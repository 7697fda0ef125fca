"""The machine's GPUs and packages, from the driver itself."""

import ctypes
import importlib.metadata
import importlib.util
import os
import platform
import re
import uuid

_PACKAGES = re.compile(r"torch|jax|numpy|cupy.*|nvidia-cuda-(cupti|runtime|nvrtc).*|nvidia-nccl.*")
_KERNEL_EXEC_TIMEOUT = 17


def describe() -> dict:
    installed = {one.name or "": one.version for one in importlib.metadata.distributions()}
    return gpus() | {
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "cores": len(os.sched_getaffinity(0)),
        "packages": {name: installed[name] for name in sorted(installed) if _PACKAGES.fullmatch(name)},
        "modules": [name for name in ("cupy", "torch", "jax") if importlib.util.find_spec(name)],
    }


def gpus() -> dict:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"gpus": [], "error": "there is no libcuda.so.1"}
    version, count = ctypes.c_int(), ctypes.c_int()
    if error := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return {"gpus": [], "error": f"CUDA found no GPU (error {error:d})"}
    driver.cuDriverGetVersion(ctypes.byref(version))
    cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return {"gpus": [_gpu(driver, index) for index in range(count.value)], "cuda": cuda}


def _gpu(driver: ctypes.CDLL, index: int) -> dict:
    device, limited = ctypes.c_int(), ctypes.c_int()
    model, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetName(model, len(model), device)
    driver.cuDeviceGetUuid_v2(identity, device)
    if hasattr(driver, "cuDeviceGetAttribute"):
        driver.cuDeviceGetAttribute(ctypes.byref(limited), _KERNEL_EXEC_TIMEOUT, device)
    return {
        "model": model.value.decode(errors="replace"),
        "uuid": str(uuid.UUID(bytes=identity.raw)),
        "kills_long_kernels": bool(limited.value),
    }
