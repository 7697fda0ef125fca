"""Runs a PyTorch or JAX workload on the CPU. Each operator of PyTorch becomes a kernel of the double's.

Streams and graphs have stand-ins that take the arguments of the real ones. A graph's replay computes nothing.
"""

import sys
import time
from contextlib import contextmanager, nullcontext
from unittest.mock import create_autospec

from tests.gpu_check import fake_cupy


def with_torch(stream):
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    class Kernels(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if operation is torch.ops.aten._local_scalar_dense.default:
                stream.synchronize()
            begin_ns = time.thread_time_ns()
            result = operation(*args, **kwargs or {})
            stream.add(operation.__name__, time.thread_time_ns() - begin_ns)
            return result

    @contextmanager
    def capturing(graph):
        stream.begin_capture()
        yield
        captured = stream.end_capture()
        graph.replay.side_effect = lambda: captured.launch(stream)

    real_graph = torch.cuda.CUDAGraph
    torch.cuda.CUDAGraph = lambda: create_autospec(real_graph, instance=True)
    torch.cuda.Stream = create_autospec(torch.cuda.Stream)
    torch.cuda.stream = create_autospec(torch.cuda.stream, return_value=nullcontext())
    torch.cuda.graph = create_autospec(torch.cuda.graph, side_effect=capturing)
    torch.cuda.synchronize = create_autospec(torch.cuda.synchronize, side_effect=stream.synchronize)
    return Kernels()


if __name__ == "__main__":
    uses_torch = sys.argv[1].startswith(("faults.", "profiled.", "timing."))
    with with_torch(fake_cupy.install()) if uses_torch else nullcontext():
        fake_cupy.main()
