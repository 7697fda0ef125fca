"""One rank of a gloo job: RANK STUCK FOLDER. The rank STUCK leaves out its fourth all-reduce; -1 is none.

Each rank writes a dump under `during/` while the others wait, and under `after/` once they have timed out.
"""

import contextlib
import sys
import time
from datetime import timedelta
from pathlib import Path

RANKS = 3


def main(rank, stuck, folder):
    import torch
    import torch.distributed as dist

    def dump(when):
        native = torch._C._distributed_c10d
        for form, content in (("pickle", native._dump_fr_trace()), ("json", native._dump_fr_trace_json())):
            (folder / when / form).mkdir(parents=True, exist_ok=True)
            (folder / when / form / f"trace_{rank}").write_bytes(content)
        while len(list((folder / when / "json").iterdir())) < RANKS:
            time.sleep(0.05)

    def train_step():
        dist.all_reduce(torch.ones(8))

    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(seconds=120), RANKS, rank)
    for _ in range(3):
        train_step()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=5))
    work = dist.all_reduce(torch.ones(8), async_op=True) if stuck not in (rank, -1) else None
    time.sleep(0.5)
    dump("during")
    with contextlib.suppress(RuntimeError):
        if work:
            work.wait()
    time.sleep(0.5)
    dump("after")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
