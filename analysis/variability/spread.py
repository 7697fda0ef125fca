"""The spread by GPU, by shape and over time, and the outliers of each."""

from datetime import UTC, datetime

import numpy as np

from jitterscope.analysis.variability import kernels, names
from jitterscope.analysis.variability.dataset import TIME_SHARDS, Dataset
from jitterscope.analysis.variability.result import Gpu, Outlier, Shape, Shard
from jitterscope.analysis.variability.scan import MAX_IDS, Scan
from jitterscope.analysis.variability.tally import Tally
from jitterscope.events.table import Floats, unpack_dims
from jitterscope.events.text import duration

_FEW_GPUS, _LEAST_CALLS, _LEAST_SHARD_ROWS = 8, 5, 20


def by_gpu(dataset: Dataset, scan: Scan) -> tuple[list[Gpu], list[Outlier]]:
    """Worst first."""
    tally, target = scan.tallies["id"], dataset.columns[0]
    if not dataset.id or not 0 < len(tally.places) <= MAX_IDS:
        return [], []
    sign, logs = names.worse(target), dataset.shapes is not None and target == kernels.TARGET
    badness = sign * tally.median
    usual = float(np.quantile(badness, 0.5, method="lower" if len(badness) < _FEW_GPUS else "linear"))
    excess = badness - usual
    ratios = np.exp(excess) if logs else tally.median / (sign * usual) if scan.least[0] > 0 else None
    repeated = tally.rows > 1
    within = float(np.median(tally.sd[repeated])) if repeated.any() else 0.0
    slow = excess > 3.5 * 1.25 * np.maximum(tally.sd, within) / np.sqrt(tally.rows)
    slow &= excess > (np.log(1.05) if logs else within / 2)
    # The quartiles of a few GPUs are unreliable, so a plain threshold also applies to them.
    over_threshold = np.abs(np.log(ratios)) > np.log(1.1) if ratios is not None else excess > 3 * within
    slow &= (badness > _tukey_fence(badness)) | (over_threshold & (len(badness) < _FEW_GPUS))
    gpus, outliers = [], []
    for name, at in sorted(tally.places.items(), key=lambda item: (-badness[item[1]], str(item[0]))):
        ratio = None if ratios is None else round(float(ratios[at]), 4)
        label = f"{dataset.id} {name}" if str(name).lstrip("-").isdigit() else str(name) or "(blank)"
        gpus.append(
            Gpu(label, int(tally.rows[at]), _rounded(tally.median[at]), _rounded(tally.sd[at]), ratio)
        )
        if slow[at] and name:
            how = f"{ratio:.2f} times the usual" if ratio else f"against the usual {sign * usual:.4g}"
            summary = (
                f"its kernels take {how} time" if logs else f"median {target} {tally.median[at]:.5g}, {how}"
            )
            outliers.append(Outlier("gpu", label, dataset.name, gpus[-1].rows, ratio, summary))
    return gpus, outliers


def by_shape(dataset: Dataset, scan: Scan) -> tuple[list[Shape], list[Outlier]]:
    """Shapes that ran more than once, by total distance from their mean. Communication comes last."""
    tally, shapes = scan.tallies["shape"], []
    rows, sd, magnitude, mean_ns = tally.rows, tally.sd, tally.magnitude, scan.tallies["duration"].mean
    for code, key in enumerate(dataset.shapes or ()):
        if rows[at := tally.places[code]] > 1:
            sides = ["x".join(map(str, unpack_dims(dims))) if dims else "" for dims in (key.grid, key.block)]
            cv, distance_ns = round(float(sd[at] / max(mean_ns[at], 1)), 4), round(magnitude[at] * rows[at])
            mean = round(float(mean_ns[at]), 1)
            shapes.append(
                Shape(key.name, sides[0], sides[1], key.group, key.comm, int(rows[at]), mean, cv, distance_ns)
            )
    shapes.sort(
        key=lambda shape: (shape.comm, -shape.distance_ns, shape.name, shape.grid, shape.block, shape.group)
    )
    judged = [shape for shape in shapes if shape.rows >= _LEAST_CALLS and not shape.comm]
    if not judged:
        return shapes, []
    cvs, total_ns = np.array([shape.cv for shape in judged]), sum(shape.distance_ns for shape in judged)
    fence, usual, outliers = max(_tukey_fence(cvs), 0.05), float(np.median(cvs)), []
    for shape in judged:
        if shape.cv > fence and shape.distance_ns >= 0.01 * total_ns:
            ratio = round(shape.cv / usual, 4) if usual else None
            summary = f"varies by {shape.cv:.0%} around {duration(shape.mean_ns)}"
            summary += f" at grid {shape.grid}" if shape.grid else ""
            outliers.append(Outlier("kernel", shape.name, dataset.name, shape.rows, ratio, summary))
    return shapes, outliers


def over_time(dataset: Dataset, scan: Scan) -> tuple[list[Shard], list[Outlier]]:
    if dataset.shapes is None:
        tally, labels, centre = _table_shards(dataset, scan)
    else:
        edges = [duration(dataset.span_ns * index / TIME_SHARDS) for index in range(TIME_SHARDS + 1)]
        tally, labels, centre = scan.tallies["shard"], [*map("{} to {}".format, edges, edges[1:])], 0.0
    shards = [
        Shard(label, int(tally.rows[at]), _rounded(tally.median[at] + centre), _rounded(tally.magnitude[at]))
        if (at := tally.places.get(index)) is not None
        else Shard(label, 0, 0.0, 0.0)
        for index, label in enumerate(labels)
    ]
    judged = [shard for shard in shards if shard.rows >= _LEAST_SHARD_ROWS]
    distances = np.array([shard.distance for shard in judged])
    if len(judged) < 4:
        return shards, []
    usual = float(np.median(distances))
    fence, outliers = _tukey_fence(distances), []
    for shard in sorted(judged, key=lambda shard: -shard.distance):
        if shard.distance > max(fence, usual * max(1.5, 1 + 5 / np.sqrt(shard.rows))):
            ratio = shard.distance / usual if usual else None
            summary = f"strays {ratio:.1f} times as far as usual" if ratio else "varies, where most do not"
            outliers.append(
                Outlier("shard", shard.name, dataset.name, shard.rows, ratio and round(ratio, 4), summary)
            )
    return shards, outliers


def _table_shards(dataset: Dataset, scan: Scan) -> tuple[Tally, list[str], float]:
    """Equal numbers of the sample's rows, in order of the time column, or else of the file."""
    sample = scan.sample
    timed = bool(np.isfinite(sample.time).mean() > 0.5 and np.nanmin(sample.time) < np.nanmax(sample.time))
    time = sample.time if timed else sample.position + 1.0
    if np.nanmedian(time) > 1e9:  # among dates, 0 and -1 mean a missing value
        time = np.where(time > 0, time, np.nan)
    target, time = sample.values[np.isfinite(time), 0], time[np.isfinite(time)]
    count = int(np.clip(len(time) // _LEAST_SHARD_ROWS, 1, TIME_SHARDS))
    starts = np.unique(np.quantile(time, np.arange(count) / count, method="higher"))
    shard, centre = np.searchsorted(starts, time, "right") - 1, float(np.median(target))
    ends = [time[shard == index].max() for index in range(len(starts))]
    labels = [
        f"{dataset.time} {_time_label(start)} to {_time_label(end)}"
        if timed
        else f"rows {start:,.0f} to {end:,.0f}"
        for start, end in zip(starts, ends, strict=True)
    ]
    return Tally.of(shard, target - centre), labels, centre


def _time_label(value: float) -> str:
    """
    >>> _time_label(1_591_118_862), _time_label(1_591_118_862e9), _time_label(12.5)
    ('2020-06-02 17:27:42Z', '2020-06-02 17:27:42Z', '12.5')
    """
    for unit in (1, 1e3, 1e6, 1e9):
        if 1e9 <= value / unit < 4e9:
            return datetime.fromtimestamp(value / unit, UTC).strftime("%Y-%m-%d %H:%M:%SZ")
    return f"{value:.12g}"


def _tukey_fence(values: Floats) -> float:
    low, high = np.quantile(values, [0.25, 0.75])
    return float(high + 1.5 * (high - low))


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")
