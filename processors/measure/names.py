"""A source's string table, and the ids by which stage 2 knows its names."""

import sys
from hashlib import blake2b

import msgspec
import numpy as np

from jitterscope.events.table import Events, Ints
from jitterscope.processors.stored import Stored

OTHER = "other"
MAX_NAMES = 2**16 - 1
MAX_TABLE_CHARS = 32 * 2**20
"""The limit on the total length of a source's names."""


def name_id(text: str) -> int:
    """A hash of 41 bits, which is the same for every source."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=6).digest()) >> 7


class Names(Stored, dict=True):
    texts: list[str] = msgspec.field(default_factory=lambda: [OTHER])
    ids: Ints = msgspec.field(default_factory=lambda: np.array([name_id(OTHER)]))

    def __post_init__(self) -> None:
        self.texts = [sys.intern(text) for text in self.texts]
        self._indices = {text: index for index, text in enumerate(self.texts)}

    def place(self, text: str) -> int:
        return self._indices.get(text, -1)

    def reindex(self, events: Events) -> tuple[Events, int]:
        """The events with their names as indices into this table, and how many rows did not fit in it."""
        indices = [self._indices.get(text, -1) for text in events.names]
        unnamed = 0
        if -1 in indices:
            known, chars = len(self.texts), sum(map(len, self.texts))
            for text in events.names:
                if text not in self._indices and len(self.texts) < MAX_NAMES and chars < MAX_TABLE_CHARS:
                    self._indices[text] = len(self.texts)
                    self.texts.append(sys.intern(text))
                    chars += len(text)
            self.ids = np.append(self.ids, np.array([name_id(text) for text in self.texts[known:]], np.int64))
            unnamed = int(np.array([text not in self._indices for text in events.names])[events.name].sum())
            indices = [self._indices.get(text, 0) for text in events.names]
        return events.renamed([], indices), unnamed
