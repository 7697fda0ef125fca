"""Where a source stands once its GPU has finished nothing for a while."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from jitterscope.events.kinds import Kind, gpu_kind
from jitterscope.events.records import Heartbeat, Operation
from jitterscope.events.table import NO_TIME, Events
from jitterscope.processors.measure.names import Names
from jitterscope.processors.settings import SECOND
from jitterscope.processors.stored import Stored
from jitterscope.processors.summary import Stall

_STALL_NS = 30 * SECOND
_MOST_KERNELS, _TEXT_CHARS = 2**16, 256
_NAME, _KIND, _COMMUNICATOR, _PEER = range(4)

Sequence32 = NDArray[np.int32]


def sequence_of(events: Events) -> Sequence32:
    """The name, kind, communicator and peer of each kernel, as four rows."""
    rows = (events.are_kernels | events.are(Kind.GRAPH)).nonzero()[0][:_MOST_KERNELS]
    sequence = np.empty((4, len(rows)), np.int32)
    for place, column in enumerate((events.name, events.kind, events.communicator, events.peer)):
        sequence[place] = -1 if column is None else column[rows]
    return sequence


class StallWatch(Stored):
    active_ns: int = NO_TIME
    """When the capture's latest GPU work ended."""
    last_name: int = -1
    last_step: int = -1

    def note(self, events: Events) -> None:
        end_ns = np.where(events.are_work, events.end_ns, NO_TIME)
        if len(end_ns) and end_ns.item(last := end_ns.argmax()) > self.active_ns:
            self.active_ns = end_ns.item(last)
            self.last_name, self.last_step = events.name.item(last), events.step.item(last)

    def is_stalled(self, heartbeat: Heartbeat) -> bool:
        return (
            not heartbeat.stopped
            and self.active_ns != NO_TIME
            and heartbeat.time_ns - self.active_ns >= _STALL_NS
        )

    def stall(
        self, heartbeat: Heartbeat, usual: Sequence32, finished: Sequence[Events], names: Names
    ) -> Stall:
        """`usual` is the last whole step's sequence, and `finished` has what there is of the step in progress."""
        stall = Stall(
            self.active_ns,
            heartbeat.time_ns - self.active_ns,
            heartbeat.outstanding_ns,
            heartbeat.last_kernel or names.texts[self.last_name][:_TEXT_CHARS] * (self.last_name >= 0),
            heartbeat.step if heartbeat.step >= 0 else self.last_step,
            unfinished=heartbeat.unfinished or None,
        )
        if heartbeat.running:
            communicates = gpu_kind(heartbeat.running) in (Kind.COLLECTIVE, Kind.P2P)
            return msgspec.structs.replace(
                stall, current=heartbeat.running, communicates=communicates, seen=True
            )
        if not usual.size:
            return stall
        place = _first_unfinished(usual[_NAME], sequence_of(Events.join(finished))[_NAME])
        name, kind, communicator, peer = usual[:, place % usual.shape[1]].tolist()
        current, collective = names.texts[name][:_TEXT_CHARS], usual[_KIND] == Kind.COLLECTIVE
        stall = msgspec.structs.replace(
            stall, current=current, communicates=kind in (Kind.COLLECTIVE, Kind.P2P), place=place
        )
        if stall.unfinished or stall.step < 0 or usual[_COMMUNICATOR].max() < 0:
            return stall
        # Every member has run as many collectives in each earlier step.
        each, so_far = (
            Counter(usual[_COMMUNICATOR, :stop][collective[:stop]].tolist()) for stop in (None, place)
        )
        counts = {
            names.texts[one][:_TEXT_CHARS]: stall.step * times + so_far[one]
            for one, times in each.items()
            if one >= 0
        }
        group = names.texts[communicator][:_TEXT_CHARS] if communicator >= 0 else ""
        waits = (
            (Operation(group, current, counts.get(group, 0), peer),) if group and stall.outstanding_ns else ()
        )
        return msgspec.structs.replace(stall, unfinished=waits, finished=counts)


def _first_unfinished(usual: Sequence32, finished: Sequence32) -> int:
    """Kernels finish out of order across streams, but those of one name in their order."""
    left = Counter(finished.tolist())
    for place, name in enumerate(usual.tolist()):
        if not left[name]:
            return place
        left[name] -= 1
    return len(usual)
