"""The kernels of one simulated step: a small transformer, forward, backward and optimizer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jitterscope.events.kinds import ROUTING_GAUGES
from jitterscope.events.table import Floats, Ints

# name, operator, relative time, blocks, the share of its time that follows the SM clock
_Kernel = tuple[str, str, float, int, float]
_EMBED: list[_Kernel] = [("embedding_lookup_kernel", "aten::embedding", 1, 256, 0.2)]
_FORWARD: list[_Kernel] = [
    ("layer_norm_forward_kernel", "aten::layer_norm", 1, 512, 0.3),
    ("sm90_gemm_bf16_128x128", "aten::linear", 5, 384, 0.95),
    ("flash_attention_forward", "aten::scaled_dot_product_attention", 4, 128, 0.9),
    ("sm90_gemm_bf16_128x128", "aten::linear", 7, 640, 0.95),
    ("gelu_forward_kernel", "aten::gelu", 1, 1024, 0.3),
]
_LOSS: list[_Kernel] = [("cross_entropy_kernel", "aten::cross_entropy_loss", 3, 512, 0.4)]
_BACKWARD: list[_Kernel] = [
    ("gelu_backward_kernel", "GeluBackward", 1, 1024, 0.3),
    ("sm90_gemm_bf16_256x128", "LinearBackward", 13, 320, 0.95),
    ("flash_attention_backward", "AttentionBackward", 9, 128, 0.9),
    ("sm90_gemm_bf16_256x128", "LinearBackward", 9, 192, 0.95),
    ("layer_norm_backward_kernel", "LayerNormBackward", 2, 512, 0.3),
]
_OPTIMIZER: list[_Kernel] = [("fused_adam_kernel", "Optimizer.step", 4, 320, 0.25)]
_FORWARD_EXPERTS, _BACKWARD_EXPERTS = (3, 4), (0, 1)
"""Which of a layer's kernels are its experts' work."""

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
ALL_TO_ALL = "ncclDevKernel_AllToAll"
COPY_IN = "Memcpy HtoD (Pinned -> Device)"
LOADER = "DataLoader.__next__"
LOGGING = "logger.log_metrics"
MALLOC = "cudaMalloc"
ATTENTION = "flash_attention_backward"
GAUGES = ("sm_mhz", "temperature_c", "clock_reasons", "processes")


@dataclass(frozen=True)
class Program:
    names: list[str]
    name: Ints
    operator: Ints
    duration_ns: Floats
    blocks: Ints
    follows_clock: Floats
    buckets: list[int]
    """An all-reduce is launched before each of these kernels. The last one is the optimizer."""
    expert_layer: Ints
    """The layer whose experts a kernel serves, or -1."""

    @classmethod
    def of(cls, layers: int, compute_ns: float) -> Self:
        kernels = _EMBED + _FORWARD * layers + _LOSS + _BACKWARD * layers + _OPTIMIZER
        name, operator, time, blocks, follows_clock = zip(*kernels, strict=True)
        names = list(dict.fromkeys([*name, *operator, ALL_REDUCE, COPY_IN, LOADER, MALLOC, *GAUGES]))
        names += [ALL_TO_ALL, *ROUTING_GAUGES, LOGGING]
        forward, backward = (
            [layer if index in experts else -1 for layer in order for index in range(len(part))]
            for part, experts, order in (
                (_FORWARD, _FORWARD_EXPERTS, range(layers)),
                (_BACKWARD, _BACKWARD_EXPERTS, range(layers)[::-1]),
            )
        )
        every = max(layers // 4, 1) * len(_BACKWARD)
        return cls(
            names,
            np.array([names.index(text) for text in name]),
            np.array([names.index(text) for text in operator]),
            np.array(time) * compute_ns / sum(time),
            np.array(blocks),
            np.array(follows_clock),
            sorted(range(len(kernels) - 1, len(kernels) - 1 - layers * len(_BACKWARD), -every)),
            np.array([-1, *forward, -1, *backward, -1]),
        )

    @property
    def combines(self) -> list[int]:
        """Before these kernels, the experts' results go back to their senders."""
        return (np.flatnonzero(np.diff(self.expert_layer) < 0) + 1).tolist()
