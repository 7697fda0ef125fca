"""Each launcher's variables, as its docs or source set them, for the processes of one job on two GPUs a node."""

import shutil
import subprocess

import pytest

from jitterscope.collectors.cupti.identity import source_of
from tests.collectors.cupti.double import T0, work
from tests.collectors.cupti.rings import drained
from tests.needs import program


def ranked(node, gpu, local="LOCAL_WORLD_SIZE", nodes=2):
    return {"RANK": 2 * node + gpu, "WORLD_SIZE": 2 * nodes, local: 2}


def pod(name):
    return {"POD_NAMESPACE": "ml", "POD_NAME": name}


def jobset(node):
    return pod(f"llm-workers-{node}-0-x7k2p") | {
        "JOB_COMPLETION_INDEX": 0,
        "JITTERSCOPE_WORKLOAD_UID": f"of-job-{node}",
        "JITTERSCOPE_JOBSET": "llm",
        "JITTERSCOPE_JOBSET_UID": "u1",
        "JITTERSCOPE_JOBSET_JOBS": 2,
        "JITTERSCOPE_JOBSET_RESTARTS": 3,
    }


def engine(name, node, gpu):
    title = f"VLLM::Worker_TP{gpu}" if name == "vllm" else f"sglang::scheduler_TP{gpu}"
    return {"program": title, "engine": name, "engine_pid": 7 + node}


DEPLOYED = ["llm-5d9c7b6f4-x7k2p", "llm-7c8d9f5b6-q2w4z"]  # of two ReplicaSets, as in a rolling upgrade
FOUR, TWO_PAIRS = [0, 1, 2, 3], [0, 1, 0, 1]
LAUNCHERS = {  # variables by node and GPU; then the job, run, kind, world, ranks, and each node's replica
    # deepspeed/launcher/launch.py
    "DeepSpeed": (
        lambda node, gpu: ranked(node, gpu, "LOCAL_SIZE") | {"MASTER_ADDR": "n0", "MASTER_PORT": 29500},
        ("train.py", "n0:29500", "", 4, FOUR, ["", ""]),
    ),
    # torch/distributed/elastic/agent/server: only the node whose worker failed counts a restart.
    "elastic torchrun, restarted": (
        lambda node, gpu: (
            ranked(node, gpu)
            | {"TORCHELASTIC_RUN_ID": "x", "TORCHELASTIC_RESTART_COUNT": node, "MASTER_PORT": 41000}
        ),
        ("train.py", "x-4-ranks-port-41000", "", 4, FOUR, ["", ""]),
    ),
    "static torchrun in Slurm, restarted": (
        lambda node, gpu: (
            ranked(node, gpu)
            | {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_RESTART_COUNT": node, "SLURM_JOB_ID": 77}
        ),
        ("train.py", "77", "", 4, FOUR, ["", ""]),
    ),
    # kubeflow/training-operator, pkg/controller.v1/pytorch. The UID is that of the pod's owner.
    "PyTorchJob": (
        lambda node, gpu: (
            ranked(node, gpu)
            | pod(["llm-master-0", "llm-worker-0"][node])
            | {"JITTERSCOPE_WORKLOAD_UID": "u1", "TORCHELASTIC_RUN_ID": "none"}
        ),
        ("ml/llm", "u1", "", 4, FOUR, ["", ""]),
    ),
    # The labels jobset.sigs.k8s.io/jobset-name, jobset-uid, global-replicas and restart-attempt.
    "torchrun in a JobSet of two Jobs": (
        lambda node, gpu: ranked(node, gpu) | jobset(node),
        ("ml/llm", "u1-restart-3.0", "", 4, FOUR, ["", ""]),
    ),
    # jax/_src/clusters/k8s_cluster.py
    "JAX in a JobSet of two Jobs": (
        lambda node, gpu: jobset(node),
        ("ml/llm", "u1-restart-3.0", "", 0, TWO_PAIRS, ["llm-workers-0", "llm-workers-1"]),
    ),
    "JAX in an Indexed Job": (
        lambda node, gpu: (
            pod(f"llm-{node}-x7k2p") | {"JOB_COMPLETION_INDEX": node, "JITTERSCOPE_WORKLOAD_UID": "u1"}
        ),
        ("ml/llm", "u1", "", 0, FOUR, ["", ""]),
    ),
    # KubeRay's controllers/ray/common/pod.go
    "Ray Train in a RayJob": (
        lambda node, gpu: (
            ranked(node, gpu)
            | pod(["llm-x7k2p-head-b4c5d", "llm-x7k2p-gpu-group-worker-q2w4z"][node])
            | {"RAY_CLUSTER_NAME": "llm-x7k2p", "MASTER_PORT": 41000, "program": "ray::RayTrainWorker"}
        ),
        ("ml/llm", "llm-x7k2p-port-41000", "", 4, FOUR, ["", ""]),
    ),
    # vLLM's set_process_title, and SGLang's run_scheduler_process.
    "vLLM in a Deployment": (
        lambda node, gpu: (
            engine("vllm", node, gpu) | pod(DEPLOYED[node]) | {"JITTERSCOPE_WORKLOAD_UID": node}
        ),
        ("ml/llm", "replicas", "server", 0, TWO_PAIRS, DEPLOYED),
    ),
    "SGLang in a Deployment that passes no variables": (
        lambda node, gpu: (
            engine("sglang", node, gpu) | {"HOSTNAME": DEPLOYED[node], "KUBERNETES_SERVICE_HOST": "api"}
        ),
        ("llm", "replicas", "server", 0, TWO_PAIRS, DEPLOYED),
    ),
    # The variables that LeaderWorkerSet's webhook gives every container.
    "vLLM in one group of a LeaderWorkerSet": (
        lambda node, gpu: (
            engine("vllm", node, gpu)
            | pod(["llm-70-3", "llm-70-3-1"][node])
            | {"LWS_LEADER_ADDRESS": "llm-70-3.llm-70.ml", "LWS_WORKER_INDEX": node}
        ),
        ("ml/llm-70", "replicas", "server", 0, FOUR, ["llm-70-3", "llm-70-3"]),
    ),
    "SGLang in two groups of a LeaderWorkerSet": (
        lambda node, gpu: (
            engine("sglang", node, gpu)
            | pod(f"llm-{node}")
            | {"LWS_LEADER_ADDRESS": f"llm-{node}.llm.ml", "LWS_WORKER_INDEX": 0}
        ),
        ("ml/llm", "replicas", "server", 0, TWO_PAIRS, ["llm-0", "llm-1"]),
    ),
    "a server that says so itself": (
        lambda node, gpu: (
            ranked(0, gpu, nodes=1)
            | {"JITTERSCOPE_KIND": "server", "JITTERSCOPE_REPLICA": f"r{node}", "SLURM_JOB_ID": 70 + node}
        ),
        ("train.py", "replicas", "server", 2, TWO_PAIRS, ["r0", "r1"]),
    ),
    "an engine within training": (
        lambda node, gpu: (
            engine("vllm", node, gpu)
            | ranked(node, gpu)
            | pod(f"llm-{node}")
            | {"JITTERSCOPE_KIND": "training", "JITTERSCOPE_WORKLOAD_UID": "u1"}
        ),
        ("ml/llm", "u1", "training", 4, FOUR, ["", ""]),
    ),
}


def source(variables, node=0, gpu=0, device=None):
    own = {"program": "train.py", "parent": 40 + node, "process": f"5{gpu}-abc"} | variables
    texts = {name: str(value) for name, value in own.items()}
    return source_of(texts, host=f"n{node}", device=gpu if device is None else device, visible_gpus=2)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_all_processes_agree_on_job_and_run_and_have_their_own_rank(launcher):
    variables, (job, run, kind, world, ranks, replicas) = LAUNCHERS[launcher]
    sources = [source(variables(node, gpu), node, gpu) for node in (0, 1) for gpu in (0, 1)]
    assert {(one.job, one.run, one.kind, one.world, one.roster) for one in sources} == {
        (job, run, kind, world, world)
    }
    assert [one.rank for one in sources] == ranks
    assert [one.replica for one in sources] == [replica for replica in replicas for _ in (0, 1)]


def test_deepspeed_on_one_node_is_named_after_its_launcher():
    assert source(ranked(0, 1, "LOCAL_SIZE", nodes=1) | {"MASTER_ADDR": "127.0.0.1"}).run == "n0-40"


def test_an_engines_workers_that_each_see_one_gpu_have_different_ranks():
    workers = [engine("vllm", 0, gpu) | pod(DEPLOYED[0]) | {"CUDA_VISIBLE_DEVICES": gpu} for gpu in (0, 1)]
    assert [source(worker, device=0).rank for worker in workers] == [0, 1]


@pytest.mark.parametrize(
    ("launcher", "title", "name"),
    [
        ("vllm", "python3", "vllm"),
        ("vllm", "VLLM::Worker_TP1", "vllm"),
        ("sglang.launch_server", "sglang::scheduler_TP1", "sglang"),
    ],
)
def test_the_workers_of_a_server_on_a_bare_node_share_its_run(double, tmp_path, launcher, title, name):
    """The collector knows an engine by the name of its process, or of one above it."""
    shell, rings = shutil.copy(program("bash"), tmp_path / launcher), tmp_path / "rings"
    scripts = ["\n".join([f"at {T0}", "init", "name k", work(T0 - 5, T0, device=gpu)]) for gpu in (0, 1)]
    workers = 'for script in "$2" "$3"; do (exec -a "$0" "$1" <<< "$script"); done; true'
    command = [shell, "-c", workers, title, *double.command, *scripts]
    with subprocess.Popen(command, env=double.environment(rings)) as server:
        assert server.wait() == 0
    assert [(*ring.source.key[:3], ring.source.kind) for ring in drained(rings)] == [
        (name, f"node-{server.pid}", rank, "server") for rank in (0, 1)
    ]


def test_the_collector_passes_on_a_pods_index_and_its_count_of_gpus(double, tmp_path):
    script = [f"at {T0}", "init", "name k", work(T0 - 5, T0, device=3)]
    said = double.run(tmp_path, script, JOB_COMPLETION_INDEX=2, JITTERSCOPE_KIND="serving")
    [ring] = drained(tmp_path)
    assert (ring.source.rank, ring.source.kind) == (2 * 8 + 3, "")
    assert said == "jitterscope: JITTERSCOPE_KIND is neither training nor server, so it is ignored\n"
