"""The transfer part of communication grew."""

from jitterscope.events.text import duration, listed, printable, ranks_phrase
from jitterscope.processors.attribute.change import Cause, Change, Claim
from jitterscope.processors.attribute.links import Part, SlowLinks
from jitterscope.processors.baseline.profile import DerivedField
from jitterscope.processors.finding import Evidence
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

_ADVICE: dict[Part, str] = {
    "nic": "Test that GPU's NIC with ib_write_bw, and read its port's rate and errors (ibstat, perfquery).",
    "uplink": "Run nccl-tests between that host and a healthy one, and check its cables and its switch's ports.",
    "nvlink": "Run nccl-tests on those GPUs alone, and look at `nvidia-smi nvlink -s` and `-e`.",
    "fabric": "Check the fabric for congestion and link errors, and run nccl-tests on the job's nodes.",
    "unknown": "Run nccl-tests on those ranks. To place the link, record hosts and communicators (`run --nccl`).",
}
_MOST_NAMED = 8


def claim(change: Change) -> Claim | None:
    if untested(change):
        return None
    links, evidence = change.circumstances.links, change.both("exposed_comm_ns", StepField.WAIT)
    usual_ns, growth_ns = change.before[DerivedField.TRANSFER], change.growth(DerivedField.TRANSFER)
    most_ns = growth_ns
    if links:
        # A step waits for the transfers of one stage after another, so it can lose more than any one rank's.
        usual_ns, growth_ns = links.usual_ns, links.growth_ns
        most_ns = min(THRESHOLDS.stall_factor * growth_ns, max(growth_ns, change.growth(StepField.COMM)))
    because = f"transfers take {duration(usual_ns + growth_ns)} {change.a_step}, up from {duration(usual_ns)}"
    evidence |= {"transfer_ns_before": round(usual_ns), "transfer_ns": round(usual_ns + growth_ns)}
    if not (links and links.placements):
        return Claim(change.take_wait(most_ns), because, evidence)
    part = links.placements[0].part
    where = _where(links)
    if speeds := links.bus_gb_per_s:
        whose = "its" if where else "one transfer's"
        because = f"{whose} bus bandwidth fell from {speeds[0]:.3g} to {speeds[1]:.3g} GB/s"
    if where:
        because = f"{where} is slow; {because}"
    advice = _ADVICE[part if links.sources else "fabric"]
    return Claim(change.take_wait(most_ns), because, evidence | _evidence(links), None, links.sources, advice)


def _where(links: SlowLinks) -> str:
    first, ranks = links.placements[0], ranks_phrase([source.rank for source in links.sources] or [0])
    hosts = printable(listed(sorted({source.host for source in links.sources} - {""}), 3))
    if not links.sources:
        return {"fabric": "the fabric between the hosts", "nvlink": "NVLink"}.get(first.part, "")
    if len(links.placements) > 1 or first.part == "unknown":
        return (
            f"{'NVLink' if {each.part for each in links.placements} == {'nvlink'} else 'a link'} at {ranks}"
            + f" on {hosts}" * bool(hosts)
        )
    one_of = "one of " * first.ambiguous
    return {
        "nic": f"the NIC of {one_of}{ranks} on {hosts}",
        "uplink": f"the uplink of {one_of}{hosts}",
        "nvlink": f"NVLink among {ranks} on {hosts}",
    }.get(first.part, "")


def _evidence(links: SlowLinks) -> Evidence:
    first = links.placements[0]
    evidence: Evidence = {"link": first.part}
    if links.bus_gb_per_s:
        usual, now = (float(f"{speed:.3g}") for speed in links.bus_gb_per_s)
        evidence |= {"bus_gb_per_s_before": usual, "bus_gb_per_s": now}
    if links.communicators:
        evidence["slow_communicators"] = listed(links.communicators, _MOST_NAMED)
    if links.sources and (first.ambiguous or first.part == "nvlink"):
        evidence["cannot_tell"] = "which of these ranks' links it is"
    return evidence


def untested(change: Change) -> str | None:
    known = change.circumstances
    if change.after[StepField.COMM] and not (known.all_seen and known.sources > 1):
        return "not all ranks were seen, so a longer collective may be a wait for one of the rest"
    return None


CAUSE = Cause(
    "network",
    100,
    claim,
    _ADVICE["fabric"],
    untested,
    server_advice="Check the links between its GPUs (nvidia-smi nvlink -e, topo -m), and run nccl-tests on them.",
)
