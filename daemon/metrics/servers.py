"""The metrics of inference servers."""

from collections import Counter
from collections.abc import Iterator, Mapping

from jitterscope.daemon.metrics.families import Family, family
from jitterscope.processors.views import RunView

_REPLICA = "job_name run replica_name"
"""Not `replica`, by which Thanos and others tell copies of Prometheus apart."""
_SIZES = (1, 4, 16, 64, 256, 1024, 4096)


def server_families(runs: Mapping[tuple[str, str], RunView]) -> Iterator[Family]:
    """`runs` are by job and run. Only live replicas have gauges, as the last figures of others are out of date."""
    replicas = {(*key, one.name): one for key, run in runs.items() for one in run.replicas}
    live = {key: one for key, one in replicas.items() if one.state == "live"}
    yield family(
        "replicas",
        "A server's replicas, by whether they are live, silent or ended.",
        "job_name run state",
        {
            (*key, state): sum(one.state == state for one in run.replicas)
            for key, run in runs.items()
            if run.kind == "server"
            for state in ("live", "silent", "ended")
        },
    )
    yield family(
        "replica_cost_ratio",
        "The time of a replica's recent work over the usual time of that work: 1.25 is 25% slower.",
        f"{_REPLICA} phase",
        {
            (*key, phase): ratio
            for key, one in live.items()
            for phase, ratio in (
                ("all", one.cost_ratio),
                ("prefill", one.prefill_ratio),
                ("decode", one.decode_ratio),
            )
        },
    )
    yield family(
        "replica_tokens_per_second",
        "The tokens that a replica has lately computed.",
        _REPLICA,
        {key: one.tokens_per_s for key, one in live.items()},
    )
    iterations: Counter[tuple[str, ...]] = Counter()
    total_ns: Counter[tuple[str, ...]] = Counter()
    for key, one in replicas.items():
        for size in one.sizes if one.state != "ended" else ():
            row = (*key, size.phase, size_label(size.tokens))
            iterations[row] += size.iterations
            total_ns[row] += size.total_ns
    by_size = f"{_REPLICA} phase tokens"
    yield family("replica_iterations_total", "A replica's iterations, by their size.", by_size, iterations)
    yield family(
        "replica_iteration_seconds_total",
        "The time of a replica's iterations, by their size.",
        by_size,
        {row: ns / 1e9 for row, ns in total_ns.items()},
    )


def size_label(tokens: int) -> str:
    """
    >>> [size_label(tokens) for tokens in (0, 1, 2, 16, 32, 8192)]
    ['unknown', '1', '2-4', '5-16', '17-64', '4097+']
    """
    if tokens <= 1:
        return "1" if tokens else "unknown"
    most = next((size for size in _SIZES if tokens <= size), None)
    return f"{most // 4 + 1}-{most}" if most else f"{_SIZES[-1] + 1}+"
