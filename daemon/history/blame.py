"""The GPU time that a job has lost, by the host and GPU to blame."""

from collections.abc import Iterable

from jitterscope.events.source import Source
from jitterscope.processors.finding import Finding

Blamed = dict[tuple[str, str], int]
"""By host and UUID, either of which may be empty."""


def is_blamed(source: Source, finding: Finding) -> bool:
    """Replicas may repeat ranks, and a rank may drive several GPUs."""
    return (
        source.rank in finding.ranks
        and source.host in ("", *finding.hosts)
        and uuid_of(source.gpu) in ("", *finding.gpus)
    )


def uuid_of(gpu: str) -> str:
    return "" if gpu.isdigit() else gpu


def charge(blamed: Blamed, finding: Finding, sources: Iterable[Source], more_ns: int) -> None:
    """Shares the time equally among the finding's sources."""
    own = [source for source in sources if is_blamed(source, finding)]
    for source in own:
        if (place := (source.host, uuid_of(source.gpu))) != ("", ""):
            blamed[place] = blamed.get(place, 0) + more_ns // len(own)
