"""Reads a pickle of dicts, lists, tuples, strings and numbers. It can name no class, and calls nothing.

`pickle.Unpickler` is not enough, even with `find_class` refused: a few bytes make it allocate gigabytes
for its memo, or hash nested tuples for ever.
"""

import pickletools
import struct
from typing import Any

from jitterscope.events.errors import InputError

MAX_INSTRUCTIONS = 2**23
_NAMES = {ord(opcode.code): opcode.name for opcode in pickletools.opcodes}
_ARGUMENT = {
    "BINGET": "<B",
    "LONG_BINGET": "<I",
    "BINPUT": "<B",
    "LONG_BINPUT": "<I",
    "BININT1": "<B",
    "BININT2": "<H",
    "BININT": "<i",
    "BINFLOAT": ">d",
    "LONG1": "<B",
    "SHORT_BINUNICODE": "<B",
    "BINUNICODE": "<I",
    "PROTO": "<B",
    "FRAME": "<Q",
}
_INSTRUCTIONS = [
    (name, layout.unpack_from if layout.size else None, 1 + layout.size)
    for name in (_NAMES.get(code, "") for code in range(256))
    for layout in [struct.Struct(_ARGUMENT.get(name, ""))]
]
_NUMBERS = frozenset(("BININT1", "BININT2", "BININT", "BINFLOAT"))
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TAKEN = {"APPEND": 1, "SETITEM": 2, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_MARKED = frozenset(("APPENDS", "SETITEMS", "TUPLE"))


def loads(data: bytes) -> Any:
    r"""Raises InputError for all else. The result may hold one object many times, and may hold itself.

    >>> loads(b"\x80\x02}(X\x01\x00\x00\x00a](K\x07Neu.")
    {'a': [7, None]}
    """
    try:
        return _run(data)
    except (LookupError, AttributeError, TypeError, ValueError, struct.error):
        raise InputError("the pickle is cut off or corrupt") from None


def _run(data: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}
    at, argument = 0, 0
    for _ in range(MAX_INSTRUCTIONS):
        name, unpack, size = _INSTRUCTIONS[data[at]]
        if unpack:
            (argument,) = unpack(data, at + 1)
        at += size
        if name == "BINGET" or name == "LONG_BINGET":
            stack.append(memo[argument])
        elif name in _NUMBERS:
            stack.append(argument)
        elif name == "MARK":
            marks.append(len(stack))
        elif name in _MARKED or name in _TAKEN:
            _collect(stack, marks.pop() if name in _MARKED else -_TAKEN[name], name)
        elif name == "EMPTY_LIST":
            stack.append([])
        elif name == "EMPTY_DICT":
            stack.append({})
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if name == "MEMOIZE" else argument] = stack[-1]
        elif name in ("BINUNICODE", "SHORT_BINUNICODE"):
            stack.append(data[at : (at := at + argument)].decode(errors="replace"))
        elif name == "LONG1" and argument <= 9:
            stack.append(int.from_bytes(data[at : (at := at + argument)], "little", signed=True))
        elif name == "STOP":
            return stack.pop()
        elif not name:
            raise ValueError
        elif name not in ("PROTO", "FRAME"):
            raise InputError(
                f"the pickle holds more than plain containers, strings and numbers ({name}); "
                "it is refused, and nothing in it was run"
            )
    raise InputError(f"the pickle has over {MAX_INSTRUCTIONS:,} instructions, which is the limit")


def _collect(stack: list[Any], first: int, name: str) -> None:
    items = stack[first:]
    del stack[first:]
    if name.startswith("APPEND"):
        stack[-1].extend(items)
    elif name.startswith("TUPLE"):
        stack.append(tuple(items))
    elif {str, int}.issuperset(map(type, items[::2])):
        stack[-1].update(zip(items[::2], items[1::2], strict=True))
    else:
        raise InputError("the pickle has a key that is neither a string nor a whole number")
