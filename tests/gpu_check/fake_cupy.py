"""Runs a workload with a stand-in for CuPy, whose kernels take their time on the double of the driver.

Under FAKE_LOSES_EVERY=N every Nth kernel is never launched, for the check to notice.
"""

import ctypes
import itertools
import os
import runpy
import sys
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

KERNEL, MEMCPY = 10, 1


class Work(ctypes.Structure):
    """As in double.h."""

    _fields_ = [
        *((name, ctypes.c_uint32) for name in ("kind", "device", "stream", "correlation")),
        *((name, ctypes.c_uint64) for name in ("start", "end")),
        ("detail", ctypes.c_uint64 * 6),
        ("name", ctypes.c_char_p),
    ]


class Stream:
    numbers, current, names, driver = itertools.count(7), threading.local(), {}, None

    def __init__(self, non_blocking=False):
        if not Stream.driver:
            Stream.driver = ctypes.CDLL("libcuda.so.1")
            Stream.driver.cuInit(0)
            ctypes.c_bool.in_dll(Stream.driver, "double_work_follows_launch").value = True
        self.number, self.busy_until_ns, self.captured = next(self.numbers), 0, None

    def __enter__(self):
        self.current.stream = self
        return self

    def __exit__(self, *error):
        self.current.stream = None

    def add(self, name, duration_ns, kind=KERNEL, detail=(1,) * 6):
        if self.captured is not None:
            self.captured.append((name, duration_ns))
            return
        start_ns = max(time.time_ns() + 1000, self.busy_until_ns)
        # The double keeps the name's address. It knows nothing of CUDA_VISIBLE_DEVICES, so the GPU is chosen here.
        text, visible = self.names.setdefault(name, name.encode()), os.environ.get("CUDA_VISIBLE_DEVICES", "")
        device = int(visible[-1]) if visible.startswith("GPU-") else 0
        work = Work(kind, device, self.number, 0, start_ns, start_ns + max(duration_ns, 1), detail, text)
        self.driver.double_launch(ctypes.byref(work))
        self.busy_until_ns = work.end

    def synchronize(self):
        time.sleep(max(self.busy_until_ns - time.time_ns(), 0) / 1e9)

    def begin_capture(self, mode=None):
        self.captured = []

    def end_capture(self):
        kernels, self.captured = self.captured, None
        return SimpleNamespace(launch=lambda stream: [stream.add(*kernel) for kernel in kernels])


def install():
    """Returns the default stream."""
    default, launches = Stream(), itertools.count(1)
    loses_every = int(os.environ.get("FAKE_LOSES_EVERY", 2**60))

    def function(name):
        def launch(grid, block, arguments):
            if next(launches) % loses_every:
                (getattr(Stream.current, "stream", None) or default).add(name, int(arguments[0]))

        return launch

    runtime = SimpleNamespace(
        malloc=lambda size: 0,
        memcpy=lambda to, origin, size, way: default.add("", 1000, MEMCPY, (size, *way, 0, 0)),
        memcpyHostToDevice=(1, 1, 3),
        memcpyDeviceToHost=(2, 3, 1),
        memcpyDeviceToDevice=(8, 3, 3),
        streamCaptureModeGlobal=0,
        deviceSynchronize=default.synchronize,
        memGetInfo=lambda: (2**36 - next(launches) * int(os.environ.get("FAKE_LEAK_BYTES", 0)), 2**37),
    )
    sys.modules["cupy"] = SimpleNamespace(
        RawModule=lambda code: SimpleNamespace(get_function=function),
        cuda=SimpleNamespace(Stream=Stream, Device=nullcontext, runtime=runtime),
    )
    return default


def main():
    if sys.argv[1].startswith("known_work."):
        install()
    runpy.run_module("benchmarks.gpu_check.workloads")


if __name__ == "__main__":
    main()
