"""Which operation a communication kernel runs, and how its bytes compare with a link's speed."""

import re

_TITLES = {
    "allreduce": "AllReduce",
    "allgather": "AllGather",
    "alltoall": "AllToAll",
    "reducescatter": "ReduceScatter",
    **{word: word.title() for word in ("broadcast", "reduce", "scatter", "gather")},
}
_NAME = re.compile(r"all_?(?:reduce|gather|to_?all)|reduce_?scatter|broadcast|reduce|scatter|gather", re.I)


def operation_of(kernel: str, operator: str = "") -> str:
    """An all-to-all runs as sends and receives, and RCCL has one kernel for all: there the operator tells."""
    head = kernel.partition("(")[0][:256]
    if "cross_device_reduce" in head:
        return "AllReduce"
    if found := _NAME.search(head) or _NAME.search(operator[:256]):
        return _TITLES[found[0].lower().replace("_", "")]
    return "SendRecv" if re.search("send|recv", f"{head} {operator[:256]}", re.I) else "other"


def bus_factor(operation: str, members: int) -> float | None:
    """As in nccl-tests: what makes bytes over time comparable with a link's speed.

    >>> bus_factor("AllReduce", 8), bus_factor("AllGather", 8), bus_factor("SendRecv", 8)
    (1.75, 0.875, 1.0)
    """
    if operation == "SendRecv":
        return 1.0
    if members < 2 or operation == "other":
        return None
    others = (members - 1) / members
    return {"AllReduce": 2 * others, "Broadcast": 1.0, "Reduce": 1.0}.get(operation, others)
