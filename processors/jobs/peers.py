"""Chooses the replicas that a server's replica is compared with."""

from collections.abc import Iterable
from itertools import islice

from jitterscope.processors.baseline.cost_table import CostTable
from jitterscope.processors.baseline.server import ServerModel
from jitterscope.processors.jobs.replica import Replica
from jitterscope.processors.stored import StoredValue

_MOST_PEERS = 3


class ReplicaCosts(StoredValue, frozen=True):
    gpu_models: list[str]
    tables: list[CostTable]


def costs_of(replica: Replica) -> ReplicaCosts | None:
    model = replica.judge and replica.judge.model
    if not isinstance(model, ServerModel) or not model.windows:
        return None
    return ReplicaCosts([source.model for source in replica.sources], model.tables)


def compare_with_peers(replica: Replica, replicas: Iterable[Replica], retired: ReplicaCosts | None) -> None:
    """With the oldest on the same GPUs, or if there are none, with the last one that has gone."""
    own = costs_of(replica)
    assert own and replica.judge and isinstance(replica.judge.model, ServerModel)
    if replica.judge.tracker.incidents:
        return
    alike = (
        (other, costs)
        for other in replicas
        if other is not replica and (costs := costs_of(other)) and costs.gpu_models == own.gpu_models
    )
    older: list[list[CostTable]] = []
    younger: list[list[CostTable]] = []
    for other, costs in islice(alike, _MOST_PEERS):
        (younger if 2 * other.windows < replica.windows else older).append(costs.tables)
    if retired and not older and not younger and retired.gpu_models == own.gpu_models:
        older = [retired.tables]
    replica.judge.model.compare_with(older, younger)
