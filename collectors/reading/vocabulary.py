"""A file's names, and the kind of event that each one stands for."""

from collections.abc import Sequence

import numpy as np

from jitterscope.collectors.reading.timeline import Category, Names, Rows, distinct
from jitterscope.events.kinds import Kind, comm_kind, gpu_kind, host_kind


class Vocabulary:
    def __init__(self, names: Names, comm_patterns: Sequence[str]) -> None:
        self.texts = names.texts()
        self._patterns = comm_patterns
        self._kinds: dict[int, Kind] = {}
        self._added: dict[str, int] = {}

    def code(self, text: str) -> int:
        """Adds a name that the file does not hold."""
        if text not in self._added:
            self._added[text] = len(self.texts)
            self.texts.append(text)
        return self._added[text]

    def kinds(self, rows: Rows) -> np.ndarray:
        pairs, lookup = rows.name.astype(np.intp), np.zeros(len(self.texts) << 4, np.uint8)
        pairs <<= 4
        pairs |= rows.category
        for pair in distinct(pairs, len(lookup)):
            if pair not in self._kinds:
                self._kinds[pair] = self._kind(self.texts[pair >> 4], Category(pair & 15))
            lookup[pair] = self._kinds[pair]
        return lookup.take(pairs)

    def _kind(self, name: str, category: Category) -> Kind:
        if category is Category.KERNEL:
            kind = gpu_kind(name, self._patterns)
            return Kind.COMPUTE if kind is Kind.COPY else kind
        if category is Category.COMM:
            return comm_kind(name)
        if category in (Category.RUNTIME, Category.OPERATOR, Category.RANGE, Category.HOST):
            return host_kind(name)
        return Kind.RANGE if category > Category.GRAPH else Kind[category.name]
