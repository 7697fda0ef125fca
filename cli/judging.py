"""The options that set the core: how steps are found, and what is worth a finding."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from jitterscope.cli import parse
from jitterscope.cli.options import option_with_variable, together

if TYPE_CHECKING:
    from jitterscope.processors.settings import KindChoice, Pacing, Settings, StepsChoice


adopt_after = option_with_variable(
    "--adopt-after",
    "adopt_ns",
    default="24h",
    type=parse.NANOSECONDS,
    help="Take a finding this old as the new normal.",
)
stats = option_with_variable(
    "--stats",
    type=click.Choice(["numpy", "cupy"]),
    default="numpy",
    help="Sum each window's statistics with numpy, or with cupy on a GPU.",
)


@dataclass(frozen=True)
class Steps:
    by: "StepsChoice"
    period: int
    pacing: "Pacing"
    kind: "KindChoice"

    def settings(self, **more: Any) -> "Settings":
        from jitterscope.processors.settings import Settings

        return Settings(steps=self.by, period=self.period, pacing=self.pacing, kind=self.kind, **more)


step_options = together(
    "steps",
    Steps,
    option_with_variable(
        "--steps",
        "by",
        type=click.Choice(["auto", "marks", "sequence", "windows"]),
        default="auto",
        help="How to find steps; auto takes the first that works.",
    ),
    option_with_variable(
        "--period",
        metavar="KERNELS",
        type=parse.Count(0, 20_000),
        default=0,
        help="Kernels in a step on the busiest stream, where steps have no marks; 0 finds it.",
    ),
    option_with_variable(
        "--pacing",
        type=click.Choice(["auto", "paced", "flat-out"]),
        default="auto",
        help="Whether the job idles between steps by design.",
    ),
    option_with_variable(
        "--kind",
        type=click.Choice(["auto", "training", "server"]),
        default="auto",
        help="A training job repeats its step, and the work of a server follows traffic; auto tells by the kernels.",
    ),
)


@dataclass(frozen=True)
class Judging:
    gate: float
    window_ns: int
    steps: Steps

    def settings(self, **more: Any) -> "Settings":
        return self.steps.settings(gate=self.gate, window_ns=self.window_ns, **more)


judging_options = together(
    "judging",
    Judging,
    option_with_variable("--gate", default="10%", type=parse.SHARE, help="The least slowdown to report."),
    option_with_variable(
        "--window",
        "window_ns",
        default="1s",
        type=parse.NANOSECONDS.within("1ms"),
        help="The span of a window of statistics.",
    ),
    step_options,
)
