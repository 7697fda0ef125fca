"""NCCL between two GPUs of one process."""

import time

ALL_REDUCES, ELEMENTS = 50, 2**20


def all_reduces() -> list[int]:
    """Returns NCCL's version. At the end the first GPU waits for 3 s in an all-reduce, while the second spins."""
    import torch
    from torch.cuda import nccl

    tensors = [torch.zeros(ELEMENTS, dtype=torch.float32, device=f"cuda:{gpu}") for gpu in (0, 1)]
    for number in range(ALL_REDUCES):
        if number == ALL_REDUCES - 1:
            time.sleep(0.5)
            with torch.cuda.device(1):
                torch.cuda._sleep(6 * 10**9)  # in clock cycles
        nccl.all_reduce(tensors)
    for gpu in (0, 1):
        torch.cuda.synchronize(gpu)
    time.sleep(1.5)  # for a last heartbeat, with nothing unfinished
    return list(nccl.version()[:2])
