"""The records that a host feeds to the core."""

from typing import Annotated

import msgspec

from jitterscope.events.source import Count, Label, Source
from jitterscope.events.table import MAX_TIME_NS, NO_TIME, Events

Time = Annotated[int, msgspec.Meta(ge=NO_TIME, le=MAX_TIME_NS)]
Natural = Annotated[int, msgspec.Meta(ge=0, le=MAX_TIME_NS)]
Members = dict[str, list[Count]]
"""The ranks of each communicator, by its name, where a recording lists them."""


class Operation(msgspec.Struct, frozen=True):
    """A communication kernel that was launched and has not finished."""

    communicator: Label
    name: Label
    """Such as `AllReduce` or `Recv`."""
    number: Natural
    """How many operations this rank launched on the communicator before it."""
    peer: Annotated[int, msgspec.Meta(ge=-1, lt=2**31)] = -1


class Heartbeat(msgspec.Struct, frozen=True, omit_defaults=True):
    """Proof that a live source's collector still runs."""

    time_ns: Time
    """Now, on the source's clock."""
    outstanding_ns: Natural = 0
    """How long the oldest unfinished GPU work has been outstanding; 0 if there is none."""
    dropped: Natural = 0
    """Records that the collector has lost since the capture began."""
    stopped: Label = ""
    """Why the collector no longer traces, such as `other_profiler`; empty while it does."""
    unfinished: Annotated[tuple[Operation, ...], msgspec.Meta(max_length=64)] | None = None
    """The oldest first; None if launches are not counted."""
    running: Label = ""
    """The earliest unfinished kernel, or the earliest that has begun if that can be told; empty if unknown."""
    last_kernel: Label = ""
    """The last kernel that finished, delivered or not; empty if unknown."""
    step: Annotated[int, msgspec.Meta(ge=-1, lt=2**31)] = -1
    """The marked step of `running`, or else of `last_kernel`."""


class Batch(msgspec.Struct, frozen=True, eq=False):
    """Events of one source. It can be read alone, and sending it again changes nothing."""

    source: Source
    capture: Label
    first: Natural
    stop: Natural
    """It covers the capture's records from `first` up to `stop`. Only samples may have record == stop."""
    watermark_ns: Time
    """No later record of the capture starts before this."""
    events: Events
    heartbeat: Heartbeat | None = None
    ends_capture: bool = False
    ends_source: bool = False
    members: Members = {}
    """Of the communicators that this source belongs to. They need be given only once in a capture."""


class Tick(msgspec.Struct, frozen=True, tag="tick"):
    """The host's wall clock. Hosts write one about every second; it is all that the core knows of time."""

    now_ns: Time


class Accept(msgspec.Struct, frozen=True, tag="accept"):
    """Take an open finding as the new normal."""

    job: Label
    finding: Label


Record = Batch | Tick | Accept
