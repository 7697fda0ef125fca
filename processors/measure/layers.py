"""Tells the layers of one pass through a model from steps. Both are a cycle of kernels."""

from collections.abc import Callable

import numpy as np

from jitterscope.events.kinds import Kind
from jitterscope.events.table import Events, Floats, Ints
from jitterscope.processors.measure import kernel_names
from jitterscope.processors.measure.names import Names

_MOST_LAYERS, _LONGEST_PASS_NS = 128, 10**10
_LEAST_KERNELS, _LEAST_PRODUCTS = 10, 4
"""In a transformer's layer. Its matrix products go into and out of attention and the MLP."""


def are_layers(events: Events, names: Names, rows: Ints, places: Ints, *, last_chance: bool) -> bool:
    """`rows` are the sequence of kernels, and a cycle begins at each of its `places`.

    A cycle is a step if the host reads a result back in it. Otherwise it is a layer if the rest of the model
    shows too: as a head and a tail that each have kernels of their own, such as an embedding and a classifier, or
    anywhere if the cycle has the kernels of a transformer's layer. Short of the last chance, it may be still to come.
    """
    if len(places) < 3 or (last_chance and len(places) > _MOST_LAYERS):
        return False
    sequence = events.name[rows]
    head, cycles, tail = np.split(sequence, places[[0, -1]])
    count, between = len(places) - 1, events[rows[places[0]] : rows[places[-1]]]
    copies = np.bincount(between.name[between.are(Kind.COPY)])
    if _calls(copies, names, kernel_names.copies_out) >= 0.75 * count:
        return False
    has_others = bool(np.any(np.bincount(sequence)[sequence] <= count / 4))
    if (has_others or not last_chance) and _is_transformer_layer(np.bincount(cycles) / count, names):
        return True
    return bool(
        last_chance
        and events.start_ns[-1] - events.start_ns[0] <= _LONGEST_PASS_NS
        and all(
            len(np.setdiff1d(edge, cycles)) and len(edge) <= 4 * len(cycles) / count + 64
            for edge in (head, tail)
        )
    )


def _is_transformer_layer(calls: Floats, names: Names) -> bool:
    """`calls` are by name, in the mean cycle. A whole step attends once in each of its layers."""
    return (
        calls.sum() >= _LEAST_KERNELS
        and 0.75 <= _calls(calls, names, kernel_names.attends) <= 2.25
        and _calls(calls, names, kernel_names.multiplies) >= _LEAST_PRODUCTS - 0.25
        and not _calls(calls, names, kernel_names.trains)
    )


def _calls(calls: Ints | Floats, names: Names, chosen: Callable[[str], bool]) -> float:
    return float(sum(calls[name] for name in np.flatnonzero(calls) if chosen(names.texts[name])))
