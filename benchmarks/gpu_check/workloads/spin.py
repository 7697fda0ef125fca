"""CuPy kernels that spin for a given time on the GPU's own timer, so that none can run for ever."""

import numpy as np

NAMES = ("in_step", "in_thread", "in_graph", "long_one", "long_in_graph")
SOURCE = """
__device__ void spin(unsigned long long ns) {
    unsigned long long begin, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(begin));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - begin < ns);
}
""" + "".join(f'extern "C" __global__ void {name}(unsigned long long ns) {{ spin(ns); }}\n' for name in NAMES)


class Kernels:
    def __init__(self) -> None:
        import cupy

        self._module = cupy.RawModule(code=SOURCE)
        # All at once: to load a kernel, CUDA may wait for the one that is running.
        self._functions = {name: self._module.get_function(name) for name in NAMES}

    def launch(self, name: str, duration_ns: float, times: int = 1) -> None:
        """On the current stream."""
        for _ in range(times):
            self._functions[name]((1,), (1,), (np.uint64(duration_ns),))
