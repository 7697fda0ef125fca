"""Says which GPU job got slower, since when, where, by how much, and why.

The public Python API is `__all__` here and in the modules `hooks`, `readers` and `causes`.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jitterscope import causes, hooks, readers
    from jitterscope.analysis.trace.front import Trace, read
    from jitterscope.analysis.variability.front import variability
    from jitterscope.collectors.hooks.step import step
    from jitterscope.events.errors import InputError

__version__ = "0.2.0"
__all__ = ["InputError", "Trace", "causes", "hooks", "read", "readers", "step", "variability"]

# Python that is started in a clone finds this folder before the installed package, and only `make` links the
# other folders into it. Without those links, they are beside it.
if not os.path.isdir(f"{__path__[0]}/events"):  # noqa: PTH112 (pathlib would slow every start)
    __path__.append(os.path.dirname(__path__[0]))  # noqa: PTH120

# Imported on first use: every command imports this package, and most need neither pandas nor numpy.
_HOMES = {
    "InputError": "events.errors",
    "Trace": "analysis.trace.front",
    "read": "analysis.trace.front",
    "step": "collectors.hooks.step",
    "variability": "analysis.variability.front",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _HOMES:
        return importlib.import_module(f"{__name__}.{name}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
