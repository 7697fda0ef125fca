"""What an event is, and how its name tells."""

import re
from collections.abc import Sequence
from enum import IntEnum


class Kind(IntEnum):
    """The values are stored. Those up to P2P are kernels, and those up to GRAPH are GPU work."""

    COMPUTE = 0
    COLLECTIVE = 1
    P2P = 2
    """Send or receive: unlike a collective's, its shortest duration is no transfer time."""
    COPY = 3
    """A memory copy or set."""
    GRAPH = 4
    """A CUDA graph that was recorded whole."""
    LOADER = 5
    """A host range that waits for input data."""
    ALLOCATOR = 6
    """A host call that allocates or frees GPU or pinned memory."""
    RANGE = 7
    """Any other host range."""
    SAMPLE = 8
    """A telemetry reading: the name is the gauge, and `value` the reading."""


GAUGES = ("sm_mhz", "mem_mhz", "temperature_c", "power_w", "clock_reasons", "processes")
FAULT_GAUGES = ("xid", "ecc_errors", "link_errors")
"""Sampled only when they happen: the Xid's number, or how many errors are new."""
ROUTING_GAUGES = ("expert_load", "expert_rank_max_mean", "expert_gini")
"""Sampled once a step: the tokens of this rank's experts over the mean rank's, and then for the whole job, as
means over layers, the busiest rank's tokens over the mean and the experts' Gini."""
ROUTING_UNIT = 1000
"""The reading that stands for 1."""

COMM_PATTERNS = (
    r"^(void )?[nr]ccl",
    r"(nccl|rccl|msccl)\w*Kernel",
    r"cross_device_reduce",
    r"(one|two)_?shot_?all_?reduce",
    r"multimem_all_(reduce|gather)",
    r"(custom|quick|trtllm)_?all_?reduce",
    r"\b(deep_ep|dpsk::ep)::[\w:]*(dispatch|combine|notify)(?!_layout)",
)
_P2P = re.compile(r"send|recv|receive", re.IGNORECASE)
_COPY = re.compile(r"^\[?(cuda )?mem(cpy|set)\b|^\[(cuda )?unified memory\b", re.IGNORECASE)
_ALLOCATOR = re.compile(r"^(cuda|hip|cu)(Malloc|Free|HostAlloc|HostMalloc|Mem(Alloc|Free|Create|Map|Unmap))")
_LOADER = re.compile(r"data[\s_-]?load|next[\s_-]?batch|get[\s_-]?batch", re.IGNORECASE)


def comm_kind(name: str) -> Kind:
    """The kind of a kernel that is known to communicate."""
    return Kind.P2P if _P2P.search(name.partition("(")[0]) else Kind.COLLECTIVE


def gpu_kind(name: str, comm_patterns: Sequence[str] = COMM_PATTERNS) -> Kind:
    """The kind of GPU work, by its name alone.

    >>> gpu_kind("ncclDevKernel_AllReduce_Sum_f32").name, gpu_kind("Memcpy HtoD").name
    ('COLLECTIVE', 'COPY')
    """
    if any(re.search(pattern, name, re.IGNORECASE) for pattern in comm_patterns):
        return comm_kind(name)
    return Kind.COPY if _COPY.search(name) else Kind.COMPUTE


def host_kind(name: str) -> Kind:
    """The kind of a host range or call."""
    if _ALLOCATOR.search(name):
        return Kind.ALLOCATOR
    return Kind.LOADER if _LOADER.search(name) else Kind.RANGE
