"""The header of a table of runs, whose columns may have any names."""

import csv
from collections import Counter

from jitterscope.collectors.reading.delimited import Header, column_key, headers

_DELIMITERS = "\t;,| "


def find_header(head: bytes, wanted: str | None) -> Header | None:
    """The line that names the columns, with the delimiter that gives the most lines of equal width."""
    readings = [header for header in headers(head) if len(header.columns) > 1]
    widths = Counter((header.delimiter, len(header.columns)) for header in readings)
    for delimiter, width in sorted(
        widths, key=lambda key: (-widths[key], _DELIMITERS.index(key[0]), -key[1])
    ):
        own = [header for header in readings if header.delimiter == delimiter]
        titled = [header for header in own if _titles(header) > max(width / 2, 1)]
        first = min((h.line for h in own if len(h.columns) == width and _filled(h)), default=-1)
        if titled and titled[0].line <= first:
            named = [header for header in titled if wanted and column_key(wanted) in header.columns]
            return (named or [header for header in titled if len(header.columns) >= width] or titled)[0]
    return None


def titles(line: bytes, header: Header) -> list[str]:
    """The columns' names as they were written."""
    text = line.decode(errors="replace").strip("\r\n ")
    written = next(csv.reader([text], delimiter=header.delimiter, skipinitialspace=True))
    by_key = {column_key(title): title.strip() for title in written}
    return [by_key.get(key, key) for key in header.columns]


def _titles(header: Header) -> int:
    return sum(column[:1].isalpha() for column in header.columns)


def _filled(header: Header) -> bool:
    return sum(map(bool, header.columns)) > len(header.columns) / 2
