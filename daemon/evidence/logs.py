"""A source's recent batches, from the logs of the data folder."""

import asyncio
from array import array
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import BinaryIO

from jitterscope.daemon import frames
from jitterscope.daemon.embedded.folder import DataFolder
from jitterscope.daemon.hosting.host import read_batch
from jitterscope.events.errors import InputError
from jitterscope.events.source import SourceKey

_GROUP = 16
_Index = dict[int, "array[int]"]
"""The offsets of each source's batches in one log, by the hash of its key."""


class RecentLogs:
    """The core's thread calls `begin` and `note`. There is one reader, on another thread."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._indexes: dict[int, _Index] = {}
        self._current: _Index = {}
        self._scanned: dict[int, _Index] = {}
        """Of the logs from before the start, each indexed when it is first needed."""

    def begin(self, generation: int) -> None:
        kept, self._current = self._generations(), {}
        self._indexes = {number: index for number, index in self._indexes.items() if number in kept}
        self._indexes[generation] = self._current

    def note(self, key: SourceKey, offset: int) -> None:
        _note(self._current, key, offset)

    async def batches(self, key: SourceKey) -> AsyncGenerator[list[bytes], None]:
        """In groups, the newest first."""
        generations = await asyncio.to_thread(self._generations)
        self._scanned = {number: index for number, index in self._scanned.items() if number in generations}
        for generation in sorted(generations, reverse=True):
            if (index := self._indexes.get(generation, self._scanned.get(generation))) is None:
                index = self._scanned[generation] = await asyncio.to_thread(self._scan, generation)
            offsets = list(index.get(hash(key), ()))[::-1]
            for first in range(0, len(offsets), _GROUP):
                yield await asyncio.to_thread(self._read, generation, offsets[first : first + _GROUP])

    def _generations(self) -> set[int]:
        return {*self._folder.generations("log"), *self._folder.generations("recent")}

    def _scan(self, generation: int) -> _Index:
        index: _Index = {}
        with suppress(FileNotFoundError), self._open(generation) as file:
            offset = 0
            while found := frames.read_next(file, offset):
                with suppress(InputError):  # as a tick is no batch
                    _note(index, read_batch(found[0]).source.key, offset)
                offset = found[1]
        return index

    def _read(self, generation: int, offsets: list[int]) -> list[bytes]:
        with suppress(FileNotFoundError), self._open(generation) as file:
            return [found[0] for offset in offsets if (found := frames.read_next(file, offset))]
        return []

    def _open(self, generation: int) -> BinaryIO:
        """The core's thread may rename or delete it at any time."""
        try:
            return self._folder.file("log", generation).open("rb")
        except FileNotFoundError:
            return self._folder.file("recent", generation).open("rb")


def _note(index: _Index, key: SourceKey, offset: int) -> None:
    index.setdefault(hash(key), array("q")).append(offset)
