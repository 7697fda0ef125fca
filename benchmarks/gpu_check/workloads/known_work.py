"""CuPy programs whose kernels and copies are known in number and length."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import jitterscope
from benchmarks.gpu_check.workloads.spin import Kernels

STEPS, KERNELS_A_STEP, KERNEL_NS = 50, 200, 50_000
THREADS, KERNELS_A_THREAD = 2, 3000
GRAPH_KERNELS, GRAPH_LAUNCHES = 20, 10
COPIES, COPY_BYTES = 10, 1_000_003
LONG_GRAPH_KERNELS = 1000


def mixed() -> None:
    import cupy

    kernels, stream = Kernels(), cupy.cuda.Stream(non_blocking=True)

    def launch_in_thread(_: int) -> None:
        with cupy.cuda.Device(0), cupy.cuda.Stream(non_blocking=True) as own:
            kernels.launch("in_thread", KERNEL_NS, KERNELS_A_THREAD)
            own.synchronize()

    with stream:
        for _ in range(STEPS):
            with jitterscope.step():
                kernels.launch("in_step", KERNEL_NS, KERNELS_A_STEP)
        stream.synchronize()

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(launch_in_thread, range(THREADS)))

        host, runtime = np.zeros(COPY_BYTES, np.uint8), cupy.cuda.runtime
        first, second = runtime.malloc(COPY_BYTES), runtime.malloc(COPY_BYTES)
        for _ in range(COPIES):
            runtime.memcpy(first, host.ctypes.data, COPY_BYTES, runtime.memcpyHostToDevice)
            runtime.memcpy(second, first, COPY_BYTES, runtime.memcpyDeviceToDevice)
            runtime.memcpy(host.ctypes.data, second, COPY_BYTES, runtime.memcpyDeviceToHost)

        # In PyTorch's mode, where an unsafe call from any thread spoils the capture. It stays open over
        # several of the collector's flushes, and a step begins within it.
        stream.begin_capture(runtime.streamCaptureModeGlobal)
        with jitterscope.step():
            kernels.launch("in_graph", KERNEL_NS, GRAPH_KERNELS)
        time.sleep(0.35)
        graph = stream.end_capture()
        for _ in range(GRAPH_LAUNCHES):
            with jitterscope.step():
                graph.launch(stream)
        stream.synchronize()


def stalls(stall_s: float, idle_s: float) -> None:
    """A long kernel, a rest, a graph with a long kernel in its middle, and a rest."""
    import cupy

    kernels, stream = Kernels(), cupy.cuda.Stream(non_blocking=True)
    with stream:
        stream.begin_capture()
        kernels.launch("in_graph", KERNEL_NS, GRAPH_KERNELS)
        kernels.launch("long_in_graph", stall_s * 1e9)
        kernels.launch("in_graph", KERNEL_NS, GRAPH_KERNELS)
        graph = stream.end_capture()
        # A process has no ring, and so no heartbeats, until some work has finished.
        kernels.launch("in_step", KERNEL_NS, KERNELS_A_STEP)
        stream.synchronize()
        time.sleep(0.3)
        starts = (lambda: kernels.launch("long_one", stall_s * 1e9), lambda: graph.launch(stream))
        for number, start in enumerate(starts, 1):
            with jitterscope.step(number):
                start()
            stream.synchronize()
            time.sleep(idle_s)


def brief() -> None:
    import cupy

    Kernels().launch("in_step", KERNEL_NS, KERNELS_A_STEP)
    cupy.cuda.runtime.deviceSynchronize()


def long_graphs(kernels_due: int, limit_s: float) -> dict:
    """Replays one graph, and notes the memory in use after each thirtieth of the kernels."""
    end_s = time.monotonic() + limit_s
    import cupy

    kernels, stream = Kernels(), cupy.cuda.Stream(non_blocking=True)
    launched, samples = 0, []
    with stream:
        stream.begin_capture()
        kernels.launch("in_graph", 0, LONG_GRAPH_KERNELS)
        graph = stream.end_capture()
        while launched < kernels_due and (time.monotonic() < end_s or not samples):
            for _ in range(10):
                with jitterscope.step():
                    graph.launch(stream)
            stream.synchronize()
            launched += 10 * LONG_GRAPH_KERNELS
            if launched >= (len(samples) + 1) * kernels_due / 30 or time.monotonic() >= end_s:
                free, total = cupy.cuda.runtime.memGetInfo()
                host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
                samples.append({"kernels": launched, "gpu_bytes": total - free, "host_bytes": host})
    return {"launched": launched, "memory": samples, "end_ns": time.time_ns()}
