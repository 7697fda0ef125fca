"""What stage 1 tells stage 2."""

from enum import IntEnum
from typing import Literal

import msgspec
import numpy as np

from jitterscope.events.records import Operation
from jitterscope.events.source import Source
from jitterscope.events.table import Floats, Ints, Mask, Singles
from jitterscope.processors.costs import Costs
from jitterscope.processors.measure.stats.histograms import Histograms
from jitterscope.processors.measure.totals import Totals
from jitterscope.processors.stored import StoredValue

StepsBy = Literal["marks", "sequence", "windows", "iterations"]


class StepField(IntEnum):
    """The figures of one step on one source. NaN is unknown. The order is stored: add at the end."""

    PERIOD = 0
    """From its first work to the next step's."""
    TIME = 1
    """The period, but with the gap before it in place of the gap after. A rank that starts a step late and
    the peers that wait for it then lose the time in the same step. COMPUTE to SHORT_GAPS add up to it."""
    COMPUTE = 2
    COPY = 3
    """Copies that no compute hides."""
    WAIT = 4
    """Communication that the GPU waited for."""
    ALLOCATOR_GAPS = 5
    LONG_GAPS = 6
    SHORT_GAPS = 7
    QUEUED_GAPS = 8
    """Gaps before work that had been launched in time, which are not the host's fault."""
    LOADER_GAPS = 9
    """Gaps under a data-loader range."""
    TOP_GAP = 10
    TOP_GAP_PLACE = 11
    """The share of the step's work items that come before the longest gap."""
    TOP_GAP_BEFORE = 12
    """The name id of the operator, or else the kernel, that follows it."""
    KERNELS = 13
    """Compute kernels and graphs."""
    COLLECTIVE = 14
    """The summed durations of collectives, hidden or not."""
    COMM = 15
    """The same with sends and receives."""
    COMM_BYTES = 16
    SM_MHZ = 17
    MEM_MHZ = 18
    TEMPERATURE_C = 19
    POWER_W = 20
    PROCESSES = 21
    THERMAL = 22
    """The share of samples with a thermal clock reason. Likewise POWER_CAP and HW_SLOWDOWN."""
    POWER_CAP = 23
    HW_SLOWDOWN = 24
    TOP_GAP_END = 25
    """From the step's start."""
    QUEUED_LONG_GAPS = 26
    EXPERT_LOAD = 27
    """This and the next two are the ROUTING_GAUGES, in their units."""
    EXPERT_RANK_MAX_MEAN = 28
    EXPERT_GINI = 29
    RANGE_GAP = 30
    """The part of the longest gap that lies under a named host range which ends with it."""
    RANGE = 31
    """That range's name id."""
    SCHEDULER_GAP = 32
    """In a server, the gap before an iteration while requests are running."""
    TOKENS = 33
    """This and CONTEXT are as the program declared them."""
    CONTEXT = 34
    SENDS = 35
    """Sends and receives."""
    BEFORE_SENDS = 36
    """The kernels before the first of them. A pipeline's first stage has the most."""


F = StepField
"""Its name in 0.1.0."""


class TransferField(IntEnum):
    """A step's communication kernels of one link, name and size. The order is stored."""

    ROW = 0
    """The step's place among Steps, or the source's in a round."""
    KEY = 1
    """The same for all the link's members."""
    LINK = 2
    """A communicator, or for a send or receive its two ends; 0 if there is no label."""
    COMMUNICATOR = 3
    """This and NAME are name ids."""
    NAME = 4
    COUNT = 5
    AMOUNT = 6
    """In bytes, or else in kernels."""
    PACE = 7
    """The least time for one unit of that."""


NO_TRANSFERS = np.zeros((0, len(TransferField)))


class Series(StoredValue, frozen=True):
    """Steps that were cut and counted in one way. Stage 2 pairs each series of found steps anew."""

    by: StepsBy
    serial: int = 0
    unit: int = 0
    """Kernels in a found step when its anchor was elected."""

    def is_like(self, other: "Series") -> bool:
        return self.by == other.by and max(self.unit, other.unit) <= 1.5 * min(self.unit, other.unit)


class Steps(StoredValue, frozen=True, eq=False):
    """Consecutive whole steps of one source."""

    series: Series
    number: Ints
    start_ns: Ints
    end_ns: Ints
    figures: Floats
    """A row for each step, a column for each StepField."""
    offsets: Ints
    """Step i has the entries offsets[i] up to offsets[i + 1] of the three arrays below."""
    shape: Ints
    shape_ns: Singles
    shape_count: Singles
    costs: Costs | None = None
    """Of a server, whose one step here is a window of iterations."""
    transfers: Floats = msgspec.field(default_factory=lambda: NO_TRANSFERS)

    def __len__(self) -> int:
        return len(self.number)

    @property
    def size_bytes(self) -> int:
        return (
            1000
            + self.figures.nbytes
            + 2 * self.shape.nbytes
            + self.transfers.nbytes
            + (3 * self.costs.name_ns.nbytes if self.costs else 0)
        )

    def between(self, first: int, stop: int) -> "Steps":
        """Views of those steps. Their transfers still have the ROW that they have here."""
        if stop - first == len(self.number):
            return self
        row, offsets = slice(first, stop), self.offsets[first : stop + 1]
        entries = slice(offsets.item(0), offsets.item(-1))
        rows = self.number[row], self.start_ns[row], self.end_ns[row], self.figures[row]
        by_shape = self.shape[entries], self.shape_ns[entries], self.shape_count[entries]
        transfers = self.transfers
        if len(transfers):
            begin, end = transfers[:, TransferField.ROW].searchsorted((first, stop)).tolist()
            transfers = transfers[begin:end]
        return Steps(self.series, *rows, offsets - entries.start, *by_shape, None, transfers)

    def only(self, kept: Mask) -> "Steps":
        sizes = self.offsets[1:] - self.offsets[:-1]
        entries, offsets = kept.repeat(sizes), np.append(0, sizes[kept].cumsum())
        rows = self.number[kept], self.start_ns[kept], self.end_ns[kept], self.figures[kept]
        by_shape = self.shape[entries], self.shape_ns[entries], self.shape_count[entries]
        return Steps(
            self.series, *rows, offsets, *by_shape, None, transfers_of(self.transfers, np.flatnonzero(kept))
        )


def transfers_of(table: Floats, rows: Ints) -> Floats:
    """Those of some steps or sources, numbered by their places in `rows`."""
    if not len(table):
        return table
    place = np.full(int(max(table[:, TransferField.ROW].max(initial=0), rows.max(initial=0))) + 2, -1)
    place[rows] = np.arange(len(rows))
    new = place[table[:, TransferField.ROW].astype(int)]
    order = np.argsort(new, kind="stable")[np.count_nonzero(new < 0) :]
    return np.column_stack([new[order], table[order, 1:]])


class Stall(StoredValue, frozen=True):
    """A live source has finished no GPU work for a while."""

    since_ns: int
    quiet_ns: int
    outstanding_ns: int
    last_kernel: str = ""
    step: int = -1
    """Its mark, if it has one."""
    current: str = ""
    """The kernel that is running or comes next; empty if unknown, and then `communicates` is None."""
    communicates: bool | None = None
    seen: bool = False
    """Whether the collector saw that kernel. If not, it is the next of the step's usual sequence, at `place`."""
    place: int = -1
    unfinished: tuple[Operation, ...] | None = None
    finished: dict[str, int] = {}
    """How many collectives it has finished on each communicator."""


class Summary(StoredValue, frozen=True, eq=False, omit_defaults=True):
    """What one batch added. Stage 2 must get each source's summaries once and in order."""

    source: Source
    totals: Totals
    steps_by: StepsBy
    steps: list[Steps] = []
    kernels: Histograms | None = None
    """The windows that closed."""
    texts: dict[int, str] = {}
    """Names by id, each given once by a source."""
    operators: dict[int, int] = {}
    """The operator that launched a kernel name when it was first seen."""
    faults: dict[str, int] = {}
    """Hardware errors that were reported, such as "Xid 79"."""
    stall: Stall | None = None
    stopped: str = ""
    """Why the collector no longer traces; empty while it does."""
    ended: bool = False
