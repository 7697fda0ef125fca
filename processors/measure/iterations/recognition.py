"""Tells an inference server from a job that repeats its step. It decides at fixed rows, however they were batched."""

from typing import NamedTuple

import numpy as np

from jitterscope.events.table import Events, Ints
from jitterscope.processors.drops import DropReason, Drops, count
from jitterscope.processors.measure.iterations.layout import MARKS, Layout, find_layout
from jitterscope.processors.measure.kernel_names import serves, trains
from jitterscope.processors.measure.layers import are_layers
from jitterscope.processors.measure.names import Names
from jitterscope.processors.settings import SECOND
from jitterscope.processors.stored import Stored

_GLANCE, _FIRST_LOOK, _LAST_LOOK = 256, 16_384, 65_536
"""Counts of rows. Fewer than the second may hold too few iterations to tell them from layers."""
_LOOK_NS = 10 * SECOND
"""A job whose rows come more slowly is looked at after this time."""
_LEAST_ITERATIONS, _LEAST_PROMPTS, _PROMPT_FACTOR = 32, 3, 3
_MOST_DECODE_TOKENS = 1024
"""An iteration with no prompt has a token or a few for each request. A training step has more."""


class Recognized(NamedTuple):
    events: Events
    """The rows to pass on."""
    layout: Layout | None = None
    """Set if they are a server's."""
    trains: bool = False


class Recognizer(Stored):
    """It keeps a source's first rows from the step finder until it knows. A job that shows no sign of training
    is looked at again, ever more rarely, as a server may begin with little traffic."""

    held: list[Events] = []
    serves: bool = False
    """Known from its kernels' names or from the user, so that only the layout is still to be found."""
    look_at: int = _GLANCE
    looks: int = 0
    """That have ended with no server found. Rows are withheld only before the first."""
    skip: int = 0

    def feed(self, events: Events, names: Names, drops: Drops, final: bool) -> Recognized:
        passed = events if self.looks and not self.serves else events[:0]
        skipped, self.skip = min(self.skip, len(events)), max(self.skip - len(events), 0)
        self.held += [events[skipped:]] * (skipped < len(events))
        training = np.array([trains(text) for text in names.texts])
        while self.held:
            hurried = not self.serves and self.held[-1].start_ns[-1] - self.held[0].start_ns[0] >= _LOOK_NS
            if not (
                final or hurried or sum(map(len, self.held)) >= self.look_at or training[events.name].any()
            ):
                break
            self.held, rows = [held := Events.join(self.held)], self.look_at
            if not self.serves:
                rows = min(
                    rows,
                    int(held.start_ns.searchsorted(held.start_ns[0] + _LOOK_NS * max(rows // _FIRST_LOOK, 1)))
                    + 1,
                )
                if training[held.name[:rows]].any():
                    return Recognized(passed if self.looks else held, trains=True)
            if len(held) < rows and not final:
                break
            layout, doubt = self._look(held[:rows], names, last=len(held) < rows)
            if layout:
                return Recognized(held, layout)
            if doubt and len(held) >= rows and self.look_at < _LAST_LOOK:
                self.look_at = 2 * max(rows, _GLANCE) if self.serves else max(2 * self.look_at, _FIRST_LOOK)
                continue
            if self.serves:
                count(drops, DropReason.UNJUDGED_STEPS)
            else:
                passed = passed if self.looks else held
                self.looks += 1
                self.skip = _FIRST_LOOK << min(self.looks, 8)
            skipped, self.skip = rows + self.skip, max(rows + self.skip - len(held), 0)
            self.held, self.look_at = [held[skipped:]] * (skipped < len(held)), _FIRST_LOOK
        return Recognized(passed)

    def _look(self, rows: Events, names: Names, last: bool) -> tuple[Layout | None, bool]:
        """The layout if these are a server's rows, and else whether more rows may yet show that they are."""
        work = rows[np.flatnonzero(rows.are_work)]
        declared = work.optional("tokens").max(initial=-1) >= 0
        named = any(serves(names.texts[name]) for name in np.unique(work.name).tolist())
        # Training uses an engine's kernels too, so names count only once enough rows have shown none of its own.
        enough = last or len(rows) >= _FIRST_LOOK
        self.serves |= bool(
            work.optional("prefill").max(initial=-1) >= 0 or (named and self.look_at > _GLANCE)
        )
        if not (self.serves or named or declared or work.grid.any()):
            return None, not len(work)
        if (
            not len(work)
            or (self.look_at == _GLANCE and not last)
            or not (layout := find_layout(work, names))
        ):
            return None, True
        starts = layout.starts(work)
        if (
            last
            and layout.anchor != MARKS
            and are_layers(work, names, np.arange(len(work)), starts, last_chance=True)
        ):
            return None, False
        sizes = layout.sizes(work, starts)
        if declared and not (self.serves or named) and np.quantile(sizes, 0.25) > _MOST_DECODE_TOKENS:
            return None, False
        enough |= len(starts) >= _LEAST_ITERATIONS and bool(declared or layout.anchor == MARKS)
        # A log of iterations gives their context, which grows. Training's steps take longer, or run on several ranks.
        quick = np.median(np.diff(work.start_ns[starts], append=work.end_ns[-1])) < SECOND / 4
        logged = declared and np.ptp(work.optional("context")) > 0 and quick and not work.kind.any()
        if (enough and (self.serves or named or logged)) or _has_prompts_among_decodes(sizes):
            return layout, False
        return None, self.serves or (
            _repeats(sizes) and bool(sizes.max() >= _PROMPT_FACTOR * np.median(sizes) > 0)
        )


def _repeats(sizes: Ints) -> bool:
    return bool(2 * np.count_nonzero(np.abs(np.diff(sizes)) <= sizes[1:] // 8) >= len(sizes))


def _has_prompts_among_decodes(sizes: Ints) -> bool:
    """Most iterations are about as large as the one before, and now and then one is several times that."""
    prompts = sizes[1:][sizes[1:] >= _PROMPT_FACTOR * np.maximum(sizes[:-1], 1)]
    return _repeats(sizes) and len(np.unique(prompts)) >= _LEAST_PROMPTS
