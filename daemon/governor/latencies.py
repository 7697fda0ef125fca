"""Latencies as a program prints them, a line each."""

import os
import re
from collections.abc import Iterator

from jitterscope.analysis.frequency.axes import AXES
from jitterscope.collectors.reading.delimited import column_key
from jitterscope.events.errors import explaining_os_error

_MAX_LINE_BYTES = 2**16
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?"
_FIELDS = (*AXES, "latency_ms")
_BARE = re.compile(rf"({_NUMBER})\s*(?:ms)?")
_PAIR = re.compile(rf"\b({'|'.join(_FIELDS)})[\"']?\s*[=:]\s*[\"']?({_NUMBER})(?![0-9.]|,[0-9])")


class Latencies:
    """Reads a bare number of milliseconds, named fields as in JSON or logfmt, or CSV rows under a header.

    >>> lines = ["4.5", "loading", '{"latency_ms": 7, "context": 64}', "gpu_mhz,latency_ms", "306,13.1"]
    >>> Latencies().parse(lines)
    [{'latency_ms': 4.5}, {'latency_ms': 7.0, 'context': 64.0}, {'gpu_mhz': 306.0, 'latency_ms': 13.1}]
    """

    def __init__(self) -> None:
        self.skipped = 0
        """Lines that were neither empty nor a latency."""
        self._header: list[str] = []

    def batches(self, descriptor: int) -> Iterator[list[dict[str, float]]]:
        """All that has arrived, each time: it ran before any change of clocks that it leads to."""
        rest, overlong = b"", False
        while chunk := _read(descriptor):
            *lines, rest = re.split(rb"[\r\n]", rest + chunk)
            if lines and overlong:
                lines, overlong = [b"?", *lines[1:]], False
            if len(rest) > _MAX_LINE_BYTES:
                rest, overlong = b"", True
            yield self.parse([line.decode(errors="replace") for line in lines])
        yield self.parse(["?" if overlong else rest.decode(errors="replace")])

    def parse(self, lines: list[str]) -> list[dict[str, float]]:
        found = []
        for line in filter(None, (line.strip("\ufeff \t").lower() for line in lines)):
            cells = [cell.strip(' "') for cell in re.split("[,\t]", line)]
            if pairs := _PAIR.findall(line):
                fields = dict(pairs)
            elif "latenc" in line and "latency_ms" in (header := [*map(column_key, cells)]):
                self._header = header
                continue
            elif len(cells) == len(self._header) > 1:
                fields = {
                    k: cell for k, cell in zip(self._header, cells, strict=True) if k in _FIELDS and cell
                }
            else:
                fields = {"latency_ms": bare[1]} if (bare := _BARE.fullmatch(line)) else {}
            sample = {k: float(text) if re.fullmatch(_NUMBER, text) else -1.0 for k, text in fields.items()}
            in_range = all(1e-9 < v < 1e9 or (k, v) == ("context", 0) for k, v in sample.items())
            if "latency_ms" in sample and in_range:
                found.append(sample)
            else:
                self.skipped += 1
        return found


def _read(descriptor: int) -> bytes:
    with explaining_os_error("cannot read latencies from the input"):
        return os.read(descriptor, _MAX_LINE_BYTES)
