"""XGBoost: its device, and trees from rows in memory or from pages on disk."""

import importlib.util
import json
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Batch = tuple[NDArray[np.float32], NDArray[np.float32]]
"""Inputs and labels, the labels with a spread near 1: gradient-based sampling mixes in a fixed hessian."""

_MOST_TREES, _EARLY_STOPPING_ROUNDS = 200, 5
_LEAST_GAIN = 0.005
_PARAMETERS = {
    "tree_method": "hist",
    "sampling_method": "gradient_based",
    "max_depth": 5,
    "eta": 0.25,
    "min_child_weight": 5,
    "base_score": 0.0,
    "seed": 0,
    "nthread": 1,  # folds run in parallel instead, which keeps the sums reproducible
    "verbosity": 0,
}


@cache
def device() -> str | None:
    """`cuda` where XGBoost has a GPU, else `cpu`; None without XGBoost 3.2."""
    try:
        import xgboost
    except ImportError:
        return None
    if tuple(int(part) for part in xgboost.__version__.split(".")[:2]) < (3, 2):
        return None
    if not xgboost.build_info().get("USE_CUDA"):
        return "cpu"
    try:
        with warnings.catch_warnings(action="ignore"):  # with no GPU it warns, and uses the CPU
            rows = xgboost.DMatrix(np.eye(2), label=[0, 1], nthread=1)
            probe = xgboost.train({"device": "cuda", "nthread": 1, "verbosity": 0}, rows, 1)
    except xgboost.core.XGBoostError:
        return "cpu"
    taken = json.loads(probe.save_config())["learner"]["generic_param"]["device"]
    return "cuda" if taken.startswith("cuda") else "cpu"


def device_for(*, paged: bool) -> str | None:
    """On a GPU, XGBoost takes pages only as CuPy's arrays."""
    return "cpu" if paged and device() == "cuda" and not importlib.util.find_spec("cupy") else device()


def boost(batches: Callable[[], Iterator[Batch]], validation: Batch, cache_in: Path | None) -> Any:
    """The trees that lower the error on `validation`, or None if none do.

    With `cache_in`, the binned rows stay on disk there, and `batches` must give the same ones each time.
    """
    import xgboost

    where = device_for(paged=cache_in is not None)
    if cache_in is None:
        ((x, y),) = batches()
        return _train(
            xgboost.QuantileDMatrix(x, y, nthread=1), validation, {"device": where, "subsample": 0.5}
        )
    with tempfile.TemporaryDirectory(dir=cache_in) as folder:
        rows = xgboost.ExtMemQuantileDMatrix(_pages(batches, folder, where), nthread=1)
        try:
            return _train(rows, validation, {"device": where, "subsample": 0.1})
        finally:
            del rows  # it deletes its own files, so it must go before the folder does


def _train(rows: Any, validation: Batch, parameters: dict[str, Any]) -> Any:
    import xgboost

    trees = xgboost.train(
        _PARAMETERS | parameters,
        rows,
        _MOST_TREES,
        evals=[(xgboost.DMatrix(*validation, nthread=1), "check")],
        callbacks=[xgboost.callback.EarlyStopping(rounds=_EARLY_STOPPING_ROUNDS, min_delta=1e-4)],
        verbose_eval=False,
    )
    if trees.best_score**2 > (1 - _LEAST_GAIN) * np.mean(validation[1].astype(float) ** 2):
        return None
    kept = trees[: trees.best_iteration + 1]
    kept.set_param({"device": "cpu", "nthread": 1})  # the rows to predict are few, and in host memory
    return kept


def _pages(batches: Callable[[], Iterator[Batch]], folder: str, where: str | None) -> Any:
    import xgboost

    arrays = importlib.import_module("cupy" if where == "cuda" else "numpy")

    class Pages(xgboost.DataIter):  # type: ignore[misc]
        def reset(self) -> None:
            self._left = batches()

        def next(self, input_data: Callable[..., None]) -> bool:
            if batch := next(self._left, None):
                input_data(data=arrays.asarray(batch[0]), label=arrays.asarray(batch[1]))
            return batch is not None

    pages = Pages(cache_prefix=f"{folder}/page", on_host=where == "cuda")
    pages.reset()
    return pages
