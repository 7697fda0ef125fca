"""PyTorch's process groups, as its traces and Flight Recorder dumps describe them."""

import re

MAX_MEMBERS = 2**20
_LIST = re.compile(r"\[[0-9,.\s]*\]")


def group_label(name: object, description: object = "") -> str:
    """
    >>> group_label("0", "default_pg"), group_label(7, "undefined")
    ('0:default_pg', '7')
    """
    return f"{name}:{description}" if description and description != "undefined" else str(name)


def listed_ranks(ranks: object, size: object = None) -> list[int]:
    """The members, from a list or its text; empty if unknown. A long text has its middle left out.

    >>> listed_ranks("[0, 4]"), listed_ranks("[1, 3, ..., 9]", 5), listed_ranks("[1, 3, ..., 8]", 5)
    ([0, 4], [1, 3, 5, 7, 9], [])
    """
    if isinstance(ranks, str) and _LIST.fullmatch(ranks):
        head, cut, tail = ranks.partition("...")
        first, last = ([int(rank[:12]) for rank in re.findall("[0-9]+", part)] for part in (head, tail))
        ranks = _evenly_spaced(first, last, size) if cut else first
    if not isinstance(ranks, list | tuple) or len(ranks) > MAX_MEMBERS:
        return []
    return list(ranks) if all(type(rank) is int and 0 <= rank < 2**31 for rank in ranks) else []


def _evenly_spaced(first: list[int], last: list[int], size: object) -> list[int]:
    if len(first) < 2 or not last or not isinstance(size, int) or size > MAX_MEMBERS:
        return []
    whole = [first[0] + (first[1] - first[0]) * place for place in range(size)]
    return whole if whole[: len(first)] == first and whole[-len(last) :] == last else []
