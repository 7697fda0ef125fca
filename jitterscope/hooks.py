"""What a Python program calls to tell jitterscope more than its kernels do. PyTorch is imported on use."""

from jitterscope.collectors.hooks.experts import RoutingRecorder, probe
from jitterscope.collectors.hooks.step import step

__all__ = ["RoutingRecorder", "probe", "step"]
