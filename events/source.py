"""Who produced a stream of events."""

from typing import Annotated, Literal

import msgspec

MAX_LABEL_CHARS = 256
Label = Annotated[str, msgspec.Meta(max_length=MAX_LABEL_CHARS)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
SourceKey = tuple[str, str, int, str, str]


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """One process on one GPU."""

    job: Label
    run: Label
    rank: Count
    host: Label = ""
    gpu: Label = ""
    """The GPU's UUID where it is known, else its index, else empty."""
    group: Label = ""
    """Names the ranks that do the same work. If empty, peers are found by their mix of kernels."""
    model: Label = ""
    """The GPU's product name."""
    world: Count = 0
    """How many ranks the run has, seen or not; 0 if unknown."""
    roster: Count = 0
    """How many sources of the run will report, and are waited for; 0 if unknown."""
    replica: Label = ""
    """Sources with one value step together, and are independent of the rest of the run."""
    kind: Literal["", "training", "server"] = ""
    """What the job is, if the user or its launcher said so. If empty, its kernels tell."""
    label: Label = ""
    """The user's name for what the run ran, such as a commit."""

    @property
    def key(self) -> SourceKey:
        return (self.job, self.run, self.rank, self.host, self.gpu)

    @property
    def route(self) -> str:
        """Sources with one route must reach one stage 1: it spans runs, as a capture may be sent in two."""
        return f"{self.job}/{self.rank}"
