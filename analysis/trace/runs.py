"""Several runs, name by name."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd


def side_by_side(profiles: Mapping[Hashable, pd.DataFrame], column: str) -> pd.DataFrame:
    table = (
        pd.DataFrame({run: profile[column] for run, profile in profiles.items()}).fillna(0).astype(np.int64)
    )
    return table.loc[table.sum(axis=1).sort_values(ascending=False, kind="stable").index].T.rename_axis("run")


def diff(base: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    base, new = base.align(new, fill_value=0)
    table = pd.DataFrame(index=base.index)
    for column, word in (("count", "count"), ("inclusive_ns", "ns")):
        table[f"base_{word}"] = base[column].astype(np.int64)
        table[f"new_{word}"] = new[column].astype(np.int64)
        table[f"change_{word}"] = table[f"new_{word}"] - table[f"base_{word}"]
    statuses = {
        "added": table["base_count"] == 0,
        "deleted": table["new_count"] == 0,
        "increased": table["change_count"] > 0,
        "decreased": table["change_count"] < 0,
    }
    table["status"] = np.select(list(statuses.values()), list(statuses), "unchanged")
    return table.sort_values("change_ns", key=abs, ascending=False, kind="stable")
