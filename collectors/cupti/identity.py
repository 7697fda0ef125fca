"""A process's job, run, rank and replica, from the variables that native/identity.c copied."""

import hashlib
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from jitterscope.events.source import MAX_LABEL_CHARS, Source

Variables = Mapping[str, str]

_LAUNCHERS = (  # rank, ranks in all, ranks on this node
    ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_POD_SUFFIX = re.compile(
    rf"(-(master|worker|launcher|chief))?(-{_RANDOM}{{6,10}}(?=-)|-\d+)*(-{_RANDOM}{{5}})?$"
)
_RAY_SUFFIX = re.compile(rf"(-raycluster)?-{_RANDOM}{{5}}$")
_INDEXED_POD_SUFFIX = re.compile(rf"-\d+-{_RANDOM}{{5}}$")
_KEPT_CHARS = MAX_LABEL_CHARS - 9


class _Rank(NamedTuple):
    number: int
    world: int
    """0 if unknown."""
    one_node: bool


def source_of(
    variables: Variables,
    *,
    host: str,
    device: int,
    gpu: str = "",
    model: str = "",
    visible_gpus: int = 0,
    ring_version: int = 2,
) -> Source:
    """
    >>> source_of({"program": "train.py", "RANK": "3", "SLURM_JOB_ID": "77"}, host="n1", device=0).key
    ('train.py', '77', 3, 'n1', '0')
    """
    given, kind = _launchers_rank(variables), _kind(variables)
    replica = _lasting_replica(variables, kind)
    # Replicas come and go, and a rolling upgrade replaces them all, so nothing else would be common to them.
    run = variables.get("JITTERSCOPE_RUN") or (
        "replicas" if replica else _run(variables, host, given, ring_version)
    )
    world = given.world if given else 0
    return Source(
        job=_label(_job(variables, kind)),
        run=_label(run),
        rank=given.number if given else _rank_by_gpu(variables, kind, device, visible_gpus),
        host=_label(host),
        gpu=gpu or str(device),
        group=_label(variables.get("JITTERSCOPE_GROUP", "")),
        label=_label(variables.get("JITTERSCOPE_LABEL", "").strip()),
        model=model,
        world=world,
        roster=world,
        replica=_label(replica or ("" if given else _job_of_jobset(variables))),
        kind=kind,
    )


def _number(variables: Variables, name: str) -> int | None:
    text = variables.get(name, "").strip()
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else None


def _kind(variables: Variables) -> Literal["", "training", "server"]:
    said = variables.get("JITTERSCOPE_KIND", "").lower()
    if said == "training":
        return "training"
    return "server" if said == "server" or variables.get("engine") else ""


def _launchers_rank(variables: Variables) -> _Rank | None:
    for launcher in _LAUNCHERS:
        rank, world, *local = (_number(variables, name) for name in launcher)
        # A batch script, or a lone task that starts a worker for each GPU, is task 0 in all its processes.
        if rank is None or (launcher[0] == "SLURM_PROCID" and not rank and (world or 1) == 1):
            continue
        world = world if world and rank < world else 0
        return _Rank(rank, world, world == 1 or world in local)
    return None


def _rank_by_gpu(variables: Variables, kind: str, device: int, visible_gpus: int) -> int:
    """The GPU's place among those of all the pods that work together, each taken to have as many."""
    # An engine may show each of its workers only some of the pod's GPUs.
    visible = variables.get("CUDA_VISIBLE_DEVICES", "").split(",")[device : device + 1]
    if kind == "server" and visible and re.fullmatch("[0-9]{1,3}", visible[0]):
        device = int(visible[0])
    pod = _number(variables, "LWS_WORKER_INDEX")
    if pod is None and kind != "server":
        pod = _number(variables, "JOB_COMPLETION_INDEX")
    return ((pod or 0) * visible_gpus + device) % 2**31


def _pod(variables: Variables, kind: str) -> str:
    """A server's pod need not be given its name: that is its host name, unless it shares the node's network."""
    by_host = kind == "server" and "KUBERNETES_SERVICE_HOST" in variables
    return (variables.get("POD_NAME") or (variables.get("HOSTNAME", "") if by_host else ""))[:256]


def _lws_group(variables: Variables) -> str:
    """The name of the group's leader, which is the LeaderWorkerSet's with the group's index."""
    return variables.get("LWS_LEADER_ADDRESS", "").partition(".")[0]


def _lasting_replica(variables: Variables, kind: str) -> str:
    # One server may span the pods of a Ray cluster.
    pod = _pod(variables, kind) if kind == "server" and "RAY_CLUSTER_NAME" not in variables else ""
    return variables.get("JITTERSCOPE_REPLICA") or _lws_group(variables) or pod


def _job_of_jobset(variables: Variables) -> str:
    """Each Job of a JobSet numbers its pods from 0, and JAX joins only the pods of one."""
    several = (_number(variables, "JITTERSCOPE_JOBSET_JOBS") or 0) > 1
    return _INDEXED_POD_SUFFIX.sub("", variables.get("POD_NAME", "")) if several else ""


def _job(variables: Variables, kind: str) -> str:
    get = variables.get
    if job := get("JITTERSCOPE_JOB"):
        return job
    workload = (
        get("JITTERSCOPE_WORKLOAD")
        or get("JITTERSCOPE_JOBSET")
        or _lws_group(variables).rpartition("-")[0]
        or _RAY_SUFFIX.sub("", get("RAY_CLUSTER_NAME", ""))
        or _POD_SUFFIX.sub("", _pod(variables, kind), count=1)
    )
    if workload:
        return "/".join(filter(None, [get("POD_NAMESPACE"), workload]))
    if name := get("SLURM_JOB_NAME"):
        return "/".join(filter(None, [get("SLURM_JOB_USER"), name]))
    return get("engine") or get("program") or "job"


def _run(variables: Variables, host: str, rank: _Rank | None, ring_version: int) -> str:
    get = variables.get
    one_node = not rank or rank.one_node
    elastic = get("TORCHELASTIC_RUN_ID", "none") != "none"
    run = _schedulers_run(variables) or (elastic and get("TORCHELASTIC_RUN_ID")) or get("PMIX_NAMESPACE")
    if not run and one_node:
        process = get("engine_pid") or get("parent" if rank else "process", "")
        run = get("JITTERSCOPE_LAUNCH") or f"{host}-{process}"
    elif not run:
        # DeepSpeed gives every node the same address. Under torchrun the first node's may be localhost.
        deepspeed = "LOCAL_SIZE" in variables and "MASTER_ADDR" in variables
        run = f"{get('MASTER_ADDR')}:{get('MASTER_PORT', '')}" if deepspeed else "unnamed"
    # A job that began under 0.1.0 keeps the name that it had there, or a new agent would split its run in two.
    nodes_disagree = not one_node and ring_version > 1
    if rank and elastic and nodes_disagree:
        # Each node counts only its own restarts. The size and the port are what the nodes agree on.
        run += f"-{rank.world}-ranks" + (f"-port-{port}" if (port := get("MASTER_PORT")) else "")
    restarts = [
        _number(variables, "SLURM_RESTART_COUNT") or _number(variables, "JITTERSCOPE_JOBSET_RESTARTS") or 0,
        0 if nodes_disagree else _number(variables, "TORCHELASTIC_RESTART_COUNT") or 0,
    ]
    return run + (f"-restart-{restarts[0]}.{restarts[1]}" if any(restarts) else "")


def _schedulers_run(variables: Variables) -> str | None:
    get = variables.get
    if job := get("SLURM_JOB_ID"):
        return ".".join(filter(None, [job, get("SLURM_STEP_ID")]))
    if cluster := get("RAY_CLUSTER_NAME"):
        # A cluster outlives its jobs. Ray Train takes a free port for each attempt.
        return "-port-".join(filter(None, [cluster, get("MASTER_PORT")]))
    return (
        get("JITTERSCOPE_JOBSET_UID")
        or get("JITTERSCOPE_JOBSET")  # older JobSets label no pod with their UID
        or get("JITTERSCOPE_WORKLOAD_UID")
        or get("PBS_JOBID")
        or get("LSB_JOBID")
    )


def _label(text: str) -> str:
    """Long labels that differ stay different."""
    if len(text) <= MAX_LABEL_CHARS:
        return text
    return f"{text[:_KEPT_CHARS]}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
