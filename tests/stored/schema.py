"""Describes all that is stored. `python -m tests.stored.schema` writes the description for an unreleased version."""

import typing
from enum import Enum
from pathlib import Path

import msgspec
import numpy as np

from jitterscope.daemon.evidence.plan import Wanted
from jitterscope.daemon.history import entries, recorder, sampling
from jitterscope.processors import state
from jitterscope.processors.baseline.model import JobLosses
from jitterscope.processors.baseline.profile import DerivedField
from jitterscope.processors.costs import CellField, Role
from jitterscope.processors.measure.iterations.table import IterationField
from jitterscope.processors.settings import Settings
from jitterscope.processors.stage1 import Stage1State
from jitterscope.processors.stage2 import Stage2State
from jitterscope.processors.summary import StepField, Summary, TransferField
from jitterscope.processors.views import JobView

ROOTS = (Settings, Stage1State, Stage2State, Summary, JobView)
COLUMN_ORDERS = (StepField, DerivedField, TransferField, CellField, IterationField, Role, JobLosses)
RECORDED = Path(__file__).with_name(f"schema-{state.VERSION}.txt")
HISTORY_ROOTS = (recorder._State, sampling._Packed, Wanted, *typing.get_args(entries.Entry))
HISTORY_RECORDED = Path(__file__).with_name(f"history-{recorder.VERSION}.txt")


def spelled(kind, found):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is np.ndarray:
        return f"array of {np.dtype(typing.get_args(arguments[1])[0])}"
    if origin is typing.Literal:
        return " or ".join(map(repr, arguments))
    if origin:
        name = "" if "Union" in origin.__name__ else origin.__name__
        return f"{name}[{', '.join(spelled(each, found) for each in arguments)}]"
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct | tuple | Enum) and kind not in found:
        found.append(kind)
    return getattr(kind, "__name__", str(kind))


def describe(roots=(*ROOTS, *COLUMN_ORDERS)):
    found, lines = list(roots), []
    for kind in found:
        if issubclass(kind, Enum):
            fields = [f"{member.name} = {member.value}" for member in kind]
        else:
            hints = typing.get_type_hints(kind)
            names = getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", ())
            fields = [f"{name}: {spelled(hints[name], found)}" for name in names]
        lines.append(f"{kind.__name__}({'; '.join(fields)})")
    return "\n".join(sorted(lines)) + "\n"


if __name__ == "__main__":
    RECORDED.write_text(describe())
    HISTORY_RECORDED.write_text(describe(HISTORY_ROOTS))
