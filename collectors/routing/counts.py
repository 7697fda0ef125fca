"""The form that every reader of routing returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from jitterscope.events.errors import InputError
from jitterscope.events.table import MAX_STEP, Ints

MAX_EXPERTS = 2**14
MAX_SENDERS = 2**12
MAX_CELLS = 2**26
"""Steps times layers times experts, in one run."""
MAX_TOKENS = 2**36
"""In one count, so that sums stay exact."""

Layer = int | str


@dataclass(frozen=True)
class Counts:
    """Rows of tokens. Those of one step, layer and expert add up."""

    step: Ints
    layer: Ints
    """An index into `layers`."""
    expert: Ints
    tokens: Ints
    rank: Ints
    """The sender, or -1."""
    layers: list[Layer]
    model: str = ""
    data: str = ""
    numbering: Literal["global", "local", "serial"] = "global"
    """`local`: experts count from 0 on each rank that holds them. `serial`: steps count from 0 in each file."""

    def __post_init__(self) -> None:
        if not len(self.step):
            raise InputError("it holds no routed tokens")
        for wrong, cause in (
            (self.tokens < 0, "a count of tokens cannot be negative"),
            (self.tokens > MAX_TOKENS, f"the limit of a count is {MAX_TOKENS:,}"),
            ((self.expert < 0) | (self.expert >= MAX_EXPERTS), f"experts run from 0 to {MAX_EXPERTS - 1:,}"),
            ((self.step < 0) | (self.step >= MAX_STEP), f"steps run from 0 to {MAX_STEP - 1:,}"),
        ):
            if wrong.any():
                row, more = int(wrong.argmax()), int(wrong.sum()) - 1
                raise InputError(
                    f"step {self.step[row]}, layer {self.layers[self.layer[row]]}, expert {self.expert[row]} "
                    f"has {self.tokens[row]} tokens, but {cause}; correct or remove it"
                    + (f" and {more:,} more like it" if more else "")
                )

    @classmethod
    def of(
        cls,
        vectors: Iterable[tuple[int, Layer, int, Ints]],
        numbering: Literal["global", "local", "serial"] = "global",
    ) -> Self:
        """From tuples of a step, a layer, a rank and the tokens of each expert."""
        layers: dict[Layer, int] = {}
        keys, tokens, cells = [], [], 0
        for step, layer, rank, vector in vectors:
            keys.append((step, layers.setdefault(layer, len(layers)), rank))
            tokens.append(vector)
            check_size(cells := cells + len(vector))
        if not cells:
            raise InputError("it holds no routed tokens")
        sizes = np.array([len(vector) for vector in tokens])
        steps, codes, ranks = np.array(keys, np.int64).repeat(sizes, 0).T
        expert = np.arange(cells) - (sizes.cumsum() - sizes).repeat(sizes)
        return cls(steps, codes, expert, np.concatenate(tokens), ranks, list(layers), numbering=numbering)


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"steps times layers times experts is over the limit of {MAX_CELLS:,}; sum some steps, or give fewer"
        )


def tally(chosen: Ints) -> Ints:
    """Tokens by expert, from the experts that each token chose. A negative choice is padding."""
    if chosen.size and chosen.max() >= MAX_EXPERTS:
        raise InputError(f"it names expert {chosen.max()}, and the limit is {MAX_EXPERTS:,} experts")
    return np.bincount(chosen[chosen >= 0].astype(np.int64))
