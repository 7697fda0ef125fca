"""How the GPUs spent their time."""

import numpy as np
import pandas as pd

from jitterscope.analysis.trace.events import GPU_WORK, View, plain

_STREAM = ["capture", "gpu", "stream"]


def temporal_breakdown(view: View) -> pd.DataFrame:
    span, compute, with_comm, busy = _unions(
        view, ("compute", "graph"), ("compute", "graph", "comm"), GPU_WORK
    )
    parts = {"compute_ns": compute, "comm_ns": with_comm - compute, "copy_ns": busy - with_comm}
    return pd.DataFrame({"span_ns": span, **parts, "idle_ns": span - busy})


def comm_overlap(view: View) -> pd.DataFrame:
    _, comm, compute, either = _unions(view, ("comm",), ("compute", "graph"), ("compute", "graph", "comm"))
    overlap = comm + compute - either
    return pd.DataFrame({"comm_ns": comm, "overlap_ns": overlap, "hidden": overlap / comm})


def _unions(view: View, *sets: tuple[str, ...]) -> "list[pd.Series[int]]":
    """By rank and GPU: the span, then the time in which any work of each set of categories ran."""
    work, keys = view.of(*GPU_WORK), ["rank", "gpu"]
    by_capture = work.groupby(["capture", *keys])
    found = [(by_capture["end_ns"].max() - by_capture["start_ns"].min()).groupby(keys).sum()]
    for categories in sets:
        some = work[work["category"].isin(categories)]
        fresh = (some["end_ns"] - np.maximum(some["start_ns"], _reached(some, ["capture", "gpu"]))).clip(
            lower=0
        )
        found.append(fresh.groupby([some[key] for key in keys]).sum().reindex(found[0].index, fill_value=0))
    return found


def _reached(work: pd.DataFrame, keys: list[str]) -> "pd.Series[int]":
    """The latest end of the work before each row in its group; the first row's own start."""
    groups = [work[key] for key in keys]
    reached = work["end_ns"].groupby(groups).cummax().groupby(groups).shift(fill_value=0)
    return reached.where(work.duplicated(keys), work["start_ns"])


def idle_breakdown(view: View, kernel_wait_ns: int) -> pd.DataFrame:
    work = view.of(*GPU_WORK)
    free_ns = _reached(work, _STREAM)
    gap = (work["start_ns"] - free_ns).clip(lower=0)
    late = (work["launch_ns"] > free_ns).fillna(False).astype(bool)
    kinds = {
        "host_wait_ns": late,
        "kernel_wait_ns": ~late & (gap < kernel_wait_ns),
        "other_ns": ~late & (gap >= kernel_wait_ns),
    }
    gaps = pd.DataFrame({column: gap.where(rows, 0) for column, rows in kinds.items()})
    return gaps.groupby([work["rank"], work["gpu"], work["stream"]]).sum()


def totals(work: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    table = work.groupby(by, observed=True)["duration_ns"].agg(
        count="size", total_ns="sum", min_ns="min", mean_ns="mean", max_ns="max", std_ns="std"
    )
    shares = pd.DataFrame(table).assign(share=table["total_ns"] / work["duration_ns"].sum())
    return plain(shares).sort_values("total_ns", ascending=False, kind="stable")


def steps(view: View) -> pd.DataFrame:
    work = view.of(*GPU_WORK).query("step >= 0")
    times = {f"{kind}_ns": work["duration_ns"].where(work["category"] == kind, 0) for kind in GPU_WORK}
    table = (
        work.assign(**times)
        .groupby(["rank", "capture", "step"])
        .agg({"start_ns": "min", "end_ns": "max"} | dict.fromkeys(times, "sum"))
    )
    following = table["start_ns"].astype("Int64").groupby("capture").shift(-1)
    table.insert(1, "duration_ns", following.fillna(table.pop("end_ns")).astype(np.int64) - table["start_ns"])
    return table.droplevel("capture")


def copy_bandwidth(view: View) -> pd.DataFrame:
    copies, keys = _copies(view), ["rank", "gpu", "name"]
    # In whole bytes a second, so that it comes back to exactly zero.
    rate = (copies["gb_per_s"] * 1e9).clip(upper=2**52).round().astype(np.int64)
    changes = pd.concat(
        [
            copies[keys].assign(time_ns=copies[at], rate=by)
            for at, by in (("start_ns", rate), ("end_ns", -rate))
        ]
    )
    level = (
        changes.groupby([*keys, "time_ns"], observed=True)["rate"].sum().groupby(keys, observed=True).cumsum()
    )
    return plain((level / 1e9).rename("gb_per_s").reset_index())


def copy_summary(view: View) -> pd.DataFrame:
    table = (
        _copies(view)
        .groupby(["rank", "gpu", "name"], observed=True)
        .agg(
            count=("bytes", "size"),
            bytes=("bytes", "sum"),
            total_ns=("duration_ns", "sum"),
            min_gb_per_s=("gb_per_s", "min"),
            median_gb_per_s=("gb_per_s", "median"),
            max_gb_per_s=("gb_per_s", "max"),
        )
    )
    return plain(table.assign(gb_per_s=table["bytes"] / table["total_ns"]))


def _copies(view: View) -> pd.DataFrame:
    copies = view.of("copy").query("duration_ns > 0")
    return copies.assign(gb_per_s=copies["bytes"] / copies["duration_ns"])
