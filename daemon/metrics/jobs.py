"""The metrics of jobs. A new one is a `family` in one of these functions, and a row in docs/metrics.md."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b

from jitterscope.collectors.cupti.ring import STOPS
from jitterscope.daemon.hosting.host import Reading
from jitterscope.daemon.metrics.families import Family, family, summary
from jitterscope.daemon.metrics.servers import server_families
from jitterscope.events.text import short_name
from jitterscope.processors.attribute.ledger import CAUSES, UNEXPLAINED
from jitterscope.processors.finding import Finding
from jitterscope.processors.measure.names import OTHER
from jitterscope.processors.views import JobView, KernelView, RunView, SourceView, Unjudged

_RUN = "job_name run"
_SOURCE = f"{_RUN} rank host gpu UUID"
_LINKS = ("nic", "uplink", "nvlink", "fabric")
_UNJUDGED = {
    Unjudged.STOPPED: "stopped",
    Unjudged.SILENT: "silent",
    Unjudged.WAITING: "waiting",
    Unjudged.FEW_STEPS: "learning",
    Unjudged.FEW_WINDOWS: "learning",
    Unjudged.NO_ITERATIONS: "no_iterations",
    Unjudged.OTHER_KERNELS: "other_work",
    Unjudged.OTHER_SIZES: "other_work",
}

Runs = Mapping[tuple[str, str], RunView]


def job_families(reading: Reading, kernel_series: int | None) -> Iterator[Family]:
    runs = {(job.job, run.run): run for job in reading.jobs for run in current_runs(job)}
    yield family("kernels_total", "Kernels taken in, each once.", "job_name rank", reading.kernels)
    yield from _runs(runs)
    yield from _sources(runs)
    yield from _unjudged(runs)
    yield from server_families(runs)
    yield from _kernels(reading.jobs, kernel_series)
    yield from _findings(reading)
    yield from _costs(reading.jobs, reading.blamed_ns)


@lru_cache(maxsize=2**15)
def kernel_label(name: str) -> str:
    """Short, and the same whatever other kernels there are. A hash keeps shortened names apart.

    >>> kernel_label("gemm"), kernel_label("void gemm<float>(int)")
    ('gemm', 'gemm#618eee79')
    """
    short = short_name(name)
    digest = blake2b(name.encode(errors="replace"), digest_size=4).hexdigest()
    return short if short == name != "" else f"{short}#{digest}"


def _runs(runs: Runs) -> Iterator[Family]:
    yield family(
        "step_seconds",
        "The median time of a run's recent steps.",
        _RUN,
        {key: _seconds(run.step_ns) for key, run in runs.items()},
    )
    yield family(
        "step_baseline_seconds",
        "The time of a run's step when healthy.",
        _RUN,
        # A paced job's baseline is of its GPU time, and does not compare with its step time.
        {key: _seconds(run.baseline_ns) for key, run in runs.items() if not run.paced},
    )
    yield family(
        "rank_skew_ratio",
        "How far the slowest rank's own time is over its peers': 0.25 is 25%.",
        _RUN,
        {key: run.skew for key, run in runs.items()},
    )
    yield family(
        "expert_gini_ratio",
        "How unevenly tokens went to experts in recent steps, from 0 to 1, as a mean over layers.",
        _RUN,
        {key: run.expert_gini for key, run in runs.items()},
    )
    yield family(
        "expert_rank_max_mean_ratio",
        "The tokens of a layer's busiest rank over the mean rank's, in recent steps, as a mean over layers.",
        _RUN,
        {key: run.expert_rank_max_mean for key, run in runs.items()},
    )
    yield family(
        "sources",
        "A run's sources, by whether they are live, silent or ended.",
        f"{_RUN} state",
        {
            (*key, state): sum(source.state == state for source in run.sources)
            for key, run in runs.items()
            for state in ("live", "silent", "ended")
        },
    )


def _sources(runs: Runs) -> Iterator[Family]:
    sources = {
        (*key, source.rank, source.host, *_gpu(source.gpu)): source
        for key, run in runs.items()
        for source in run.sources
    }
    yield family(
        "rank_own_seconds",
        "The median time of a rank's recent steps, without its waits for communication.",
        _SOURCE,
        {key: _seconds(source.own_ns) for key, source in sources.items()},
    )
    yield family(
        "expert_load_ratio",
        "The tokens that a rank's experts got in recent steps, over the mean rank's.",
        _SOURCE,
        {key: source.expert_load for key, source in sources.items()},
    )
    yield family(
        "breakdown_seconds_total",
        "Where a GPU's time went.",
        f"{_SOURCE} part",
        {(*key, part): ns / 1e9 for key, source in sources.items() for part, ns in source.breakdown.items()},
    )
    yield family(
        "gpu_busy_ratio",
        "The share of recent time that a server's GPU spent in iterations.",
        f"{_SOURCE} replica_name",
        {(*key, _replica(source)): source.busy for key, source in sources.items() if source.state == "live"},
    )
    silent = [(key[0], source) for key, source in sources.items() if source.state == "silent"]
    yield family(
        "stopped_sources",
        "A host's sources whose collector has said that it does not trace.",
        "job_name host reason",
        Counter(
            (job, source.host, source.reason if source.reason in STOPS else "other")
            for job, source in silent
            if source.reason
        ),
    )
    yield family(
        "silent_sources",
        "A host's sources that have neither reported for two minutes nor ended.",
        "job_name host",
        Counter((job, source.host) for job, source in silent if not source.reason),
    )


def _unjudged(runs: Runs) -> Iterator[Family]:
    yield family(
        "run_unjudged",
        "1 for a run that is not being judged.",
        f"{_RUN} reason",
        {
            (*key, unjudged_label(run.unjudged)): 1
            for key, run in runs.items()
            if run.unjudged and run.state != "ended"
        },
    )
    yield family(
        "replica_unjudged",
        "1 for a server's replica that is not being judged.",
        f"{_RUN} replica_name reason",
        {
            (*key, replica.name, unjudged_label(replica.unjudged)): 1
            for key, run in runs.items()
            for replica in run.replicas
            if replica.unjudged and replica.state != "ended"
        },
    )


def unjudged_label(reason: str) -> str:
    return next((label for known, label in _UNJUDGED.items() if reason.startswith(known)), "other")


def _shown_kernels(job: JobView, most: int | None) -> list[KernelView]:
    """Where some names are left out, so is `other`: a sum over a changing set of names could fall."""
    named = [kernel for kernel in job.kernels if kernel.name != OTHER]
    return job.kernels if most is None or (most and len(named) <= most) else named[:most]


def _kernels(jobs: list[JobView], most: int | None) -> Iterator[Family]:
    kernels = {(job.job, kernel_label(one.name)): one for job in jobs for one in _shown_kernels(job, most)}
    recent = {key: one for key, one in kernels.items() if one.p99_ns and one.name != OTHER}
    quantiles = {(*key, "0.5"): one.p50_ns / 1e9 for key, one in recent.items()}
    quantiles |= {(*key, "0.99"): one.p99_ns / 1e9 for key, one in recent.items()}
    yield summary(
        "kernel_duration_seconds",
        "A job's heaviest kernels. Quantiles are of the latest windows.",
        "job_name kernel",
        quantiles,
        {key: one.total_ns / 1e9 for key, one in kernels.items()},
        {key: one.count for key, one in kernels.items()},
    )
    yield family(
        "kernel_variability_ratio",
        "The standard deviation of a kernel's time within a shape, over its mean, in the latest windows.",
        "job_name kernel",
        {key: one.variability for key, one in recent.items()},
    )


def _findings(reading: Reading) -> Iterator[Family]:
    runs = {(job.job, run.run): run for job in reading.jobs for run in job.runs}
    found = [finding for finding in reading.findings if finding.state == "open"]
    yield family(
        "finding_open",
        "1 for each GPU that an open finding blames; the rank is empty if it is the whole job.",
        f"{_SOURCE} replica_name job_kind finding kind cause link",
        {
            (one.job, one.run, *place, _server_kind(run), one.id, one.kind, one.cause, _link(one)): 1
            for one in found
            for run in [runs.get((one.job, one.run))]
            for place in _blamed(one, run)
        },
    )
    yield family(
        "finding_slowdown_ratio",
        "How much longer a step, or a server's work, takes under an open finding: 0.25 is 25%.",
        f"{_RUN} finding",
        {(one.job, one.run, one.id): one.slowdown for one in found},
    )


def _costs(jobs: list[JobView], blamed_ns: Mapping[tuple[str, str, str], int]) -> Iterator[Family]:
    """These begin at 0, as `increase` never sees the value that a counter first appears with."""
    causes = dict.fromkeys([*(cause.name for cause in CAUSES), UNEXPLAINED], 0)
    yield family(
        "lost_gpu_seconds_total",
        "GPU time that a job's findings have cost.",
        "job_name cause",
        {(job.job, cause): ns / 1e9 for job in jobs for cause, ns in (causes | job.lost_gpu_ns).items()},
    )
    blamed = {
        (job.job, source.host, _gpu(source.gpu)[1]): 0.0
        for job in jobs
        for run in current_runs(job)
        for source in run.sources
        if source.host or _gpu(source.gpu)[1]
    }
    shown = {job.job for job in jobs}
    yield family(
        "blamed_gpu_seconds_total",
        "GPU time that a job has lost through findings that blame this GPU.",
        "job_name host UUID",
        blamed | {key: ns / 1e9 for key, ns in blamed_ns.items() if key[0] in shown},
    )


def current_runs(job: JobView) -> list[RunView]:
    """A job that restarts in a loop must not multiply its series."""
    return [run for run in job.runs if run.state != "ended" or run is job.runs[-1]]


def _blamed(finding: Finding, run: RunView | None) -> list[tuple[int | str, ...]]:
    """The rank, host, index, UUID and replica of each GPU."""
    ranks, hosts, gpus = set(finding.ranks), {"", *finding.hosts}, set(finding.gpus)
    # Ranks repeat between replicas, and a rank may drive several GPUs. Only those that the finding names are to blame.
    sources = [
        source
        for source in (run.sources if run else ())
        if source.rank in ranks and source.host in hosts and (source.gpu in gpus or not _gpu(source.gpu)[1])
    ]
    places: list[tuple[int | str, ...]] = [
        (one.rank, one.host, *_gpu(one.gpu), one.replica if _server_kind(run) else "") for one in sources
    ]
    places += [(rank, "", "", "", "") for rank in sorted(ranks - {source.rank for source in sources})]
    return places or [("", "", "", "", "")]


def _server_kind(run: RunView | None) -> str:
    return "server" if run and run.kind == "server" else ""


def _replica(source: SourceView) -> str:
    """As `ReplicaView.name`."""
    return source.replica or "all"


def _link(finding: Finding) -> str:
    link = finding.evidence.get("link")
    return str(link) if finding.cause == "network" and link in _LINKS else ""


def _gpu(gpu: str) -> tuple[str, str]:
    """The labels `gpu` and `UUID`, as dcgm-exporter has them: a source knows one or the other."""
    return (gpu, "") if gpu.isdigit() else ("", gpu)


def _seconds(ns: int | None) -> float | None:
    return None if ns is None else ns / 1e9
