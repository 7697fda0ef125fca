"""The inner loops of the core and the codec, in C. Each must match its numpy reference bit for bit."""

import importlib
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])

loops: ModuleType | None
"""None if the install had no compiler. The numpy references then run instead."""
try:
    loops = importlib.import_module("jitterscope.compiled._loops")
except ImportError:
    loops = None


def compiled(reference: Loop) -> Loop:
    """Calls the C function of the same name instead, if there is one. It takes no keywords."""

    @wraps(reference)
    def dispatch(*arguments: object) -> object:
        return (getattr(loops, reference.__name__) if loops else reference)(*arguments)

    return cast(Loop, dispatch)
