"""What page.js lays out: a list of blocks. The wording is done in Python. It is no public format."""

from collections.abc import Sequence
from typing import Literal, Self
from urllib.parse import urlencode

import msgspec

from jitterscope.analysis import text
from jitterscope.events.text import duration

Tone = Literal["bad", "warn", "good", "calm", ""]


class Block(msgspec.Struct, frozen=True, tag=True, kw_only=True):
    half: bool = False
    """Whether it may share its line with another, on a wide screen."""


class Tile(msgspec.Struct, frozen=True):
    label: str
    value: str
    note: str = ""
    tone: Tone = ""


class Heading(Block, frozen=True):
    title: str
    subtitle: str = ""
    tiles: list[Tile] = []


class Link(msgspec.Struct, frozen=True):
    href: str
    label: str
    note: str = ""
    tone: Tone = ""
    current: bool = False


class Links(Block, frozen=True):
    links: list[Link]


class Command(msgspec.Struct, frozen=True):
    """The browser puts the daemon's address between `before` and `after`."""

    label: str
    before: str
    after: str = ""


class Commands(Block, frozen=True):
    commands: list[Command]


class Share(msgspec.Struct, frozen=True):
    name: str
    share: float
    amount: str


class Shares(Block, frozen=True):
    title: str
    shares: list[Share]


class Card(Block, frozen=True):
    """A finding, a verdict or a warning."""

    id: str
    tone: Tone
    badges: list[str]
    summary: str
    advice: str = ""
    """Text between backticks is code."""
    job: Link | None = None
    when: str = ""
    ledger_title: str = ""
    ledger: list[Share] = []
    evidence: list[tuple[str, str]] = []
    links: list[Link] = []
    accept: Command | None = None
    unfolded: bool = False
    chosen: bool = False


class Row(msgspec.Struct, frozen=True):
    cells: list[str]
    href: str = ""
    """Where the first cell leads."""
    whole: str = ""
    """The first cell in full, to unfold and copy."""
    tone: Tone = ""


class Table(Block, frozen=True):
    title: str
    columns: list[str]
    rows: list[Row]
    note: str = ""
    left: int = 1
    """So many columns hold text, and the rest numbers."""

    @classmethod
    def of(cls, table: text.Table, *, left: int = 1, half: bool = False) -> Self:
        wholes = table.tips or [""] * len(table.rows)
        rows = [Row(cells, whole=whole) for cells, whole in zip(table.rows, wholes, strict=True)]
        return cls(table.title, table.columns, rows, left=left, half=half)


class Note(Block, frozen=True):
    text: str


class Content(msgspec.Struct, frozen=True):
    title: str
    blocks: Sequence[Block]
    # The rest is for the live page.
    address: str = ""
    jobs: list[Link] = []
    """The cluster, and then its jobs."""
    trouble: str = ""
    needs_token: bool = False


def address(**query: str) -> str:
    """
    >>> address(job="llm/a b", finding="5f")
    '?job=llm/a+b&finding=5f'
    """
    return f"?{urlencode(query, safe='/')}"


def shares(amounts: dict[str, int], least: float = 0) -> list[Share]:
    parts = text.fractions(amounts).items()
    return [Share(name, share, duration(amounts[name])) for name, share in parts if share >= least]


def first_of(shown: int, count: int) -> str:
    """Begins the note of a table that has more rows than are shown."""
    return f"{shown} of {count:,}: " if shown < count else ""
