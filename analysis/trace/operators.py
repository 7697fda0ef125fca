"""GPU work by the operator or the range that launched it."""

import numpy as np
import pandas as pd

from jitterscope.analysis.trace.events import CALLS, GPU_WORK, View, plain


def kernels(view: View) -> pd.DataFrame:
    work = view.of(*GPU_WORK)
    columns = ["name", "category", "rank", "gpu", "stream", "step", "start_ns", "duration_ns"]
    return plain(work[columns]).assign(
        operator=work["operator"].astype(object), range=_around(view, work, "range")
    )


def kernel_sequences(view: View, operator: str, min_length: int) -> pd.DataFrame:
    whole, work = view.whole, view.of(*GPU_WORK).sort_values("launch_ns", kind="stable")
    matches = (whole["name"].str.contains(operator, regex=False) & whole["category"].isin(CALLS)).to_numpy(
        bool
    )
    outermost = matches & (view.nearest(matches, view.places(whole["parent"])) < 0)
    work = plain(work[["name", "duration_ns"]]).assign(
        call=view.nearest(outermost, view.places(work["launcher"]))
    )
    runs = work.query("call >= 0").groupby("call").agg(kernels=("name", tuple), gpu_ns=("duration_ns", "sum"))
    calls = whole.iloc[runs.index.to_numpy()]
    runs = runs.assign(operator=calls["name"].astype(str).to_numpy(), host_ns=calls["duration_ns"].to_numpy())
    runs = runs[np.array([len(names) >= min_length for names in runs["kernels"]], bool)]
    table = runs.groupby(["operator", "kernels"]).agg(
        count=("gpu_ns", "size"), gpu_ns=("gpu_ns", "sum"), host_ns=("host_ns", "sum")
    )
    return table.sort_values(["count", "gpu_ns"], ascending=False).reset_index()


def kernel_counters(view: View) -> pd.DataFrame:
    readings = view.of("counter").dropna(subset="operator")
    table = plain(readings[["rank", "start_ns", "operator", "name", "value"]]).rename(
        columns={"operator": "kernel"}
    )
    table["operator"] = _around(view, readings, "operator").fillna("")
    keys = ["rank", "start_ns", "kernel", "operator"]
    return table.groupby([*keys, "name"])["value"].sum().unstack().rename_axis(columns=None).reset_index()


def _around(view: View, launched: pd.DataFrame, category: str) -> "pd.Series[str]":
    """The name of the innermost event of that category around each row's launch."""
    found = view.nearest((view.whole["category"] == category).to_numpy(), view.places(launched["launcher"]))
    return pd.Series(np.append(view.whole["name"].to_numpy(object), [None])[found], launched.index, object)
