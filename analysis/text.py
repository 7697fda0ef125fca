"""What every report is worded with, for the terminal or for a page."""

from collections.abc import Mapping

import msgspec


class Table(msgspec.Struct, frozen=True):
    title: str
    columns: list[str]
    rows: list[list[str]]
    tips: list[str] = []
    """The first cell of each row, in full."""


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "rank"), counted(0, "row"), counted(1024, "GPU")
    ('1 rank', '0 rows', '1,024 GPUs')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def place(host: str, gpu: str) -> str:
    """
    >>> place("node-1", "3"), place("", "GPU-5f"), place("", "")
    ('node-1, GPU 3', 'GPU-5f', '')
    """
    return ", ".join(filter(None, [host, f"GPU {gpu}" if gpu.isdigit() else gpu]))


def rank_and_place(rank: int, host: str, gpu: str) -> str:
    return f"rank {rank} ({where})" if (where := place(host, gpu)) else f"rank {rank}"


def fractions(amounts: Mapping[str, int]) -> dict[str, float]:
    """Each amount's share of their sum."""
    total = max(sum(amounts.values()), 1)
    return {name: amount / total for name, amount in amounts.items()}
