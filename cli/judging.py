"""The options that set the core: how steps are found, and what is worth a finding."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import click

from jitterscope.cli import parse
from jitterscope.cli.declare import option

if TYPE_CHECKING:
    from jitterscope.processors.settings import KindChoice, Pacing, Settings, StepsChoice

_option = partial(option, heading="Judging", variable=True)

AdoptNs = Annotated[
    int,
    _option(
        "--adopt-after",
        "TIME",
        "Take a finding this old as the new normal.",
        default="24h",
        parse=parse.duration_ns,
    ),
]
Stats = Annotated[
    str,
    _option(
        "--stats",
        "NAME",
        "Sum each window's statistics with numpy, or with cupy on a GPU.",
        type=click.Choice(["numpy", "cupy"]),
        default="numpy",
    ),
]


@dataclass(frozen=True)
class Steps:
    by: Annotated[
        "StepsChoice",
        _option(
            "--steps",
            "HOW",
            "Find steps by marks, sequence or windows; auto takes the first that works.",
            type=click.Choice(["auto", "marks", "sequence", "windows"]),
            default="auto",
        ),
    ]
    period: Annotated[
        int,
        _option(
            "--period",
            "KERNELS",
            "Kernels in a step on the busiest stream, where steps have no marks; 0 finds it.",
            type=click.IntRange(0, 20_000),
            default=0,
        ),
    ]
    pacing: Annotated[
        "Pacing",
        _option(
            "--pacing",
            "HOW",
            "Whether the job idles between steps by design: paced, flat-out or auto.",
            type=click.Choice(["auto", "paced", "flat-out"]),
            default="auto",
        ),
    ]
    kind: Annotated[
        "KindChoice",
        _option(
            "--kind",
            "KIND",
            "training if the job repeats its step, server if its work follows traffic; auto tells by its kernels.",
            type=click.Choice(["auto", "training", "server"]),
            default="auto",
        ),
    ]

    def settings(self, **more: Any) -> "Settings":
        from jitterscope.processors.settings import Settings

        return Settings(steps=self.by, period=self.period, pacing=self.pacing, kind=self.kind, **more)


@dataclass(frozen=True)
class Judging:
    gate: Annotated[
        float, _option("--gate", "PERCENT", "The least slowdown to report.", default="10%", parse=parse.share)
    ]
    window_ns: Annotated[
        int,
        _option(
            "--window",
            "TIME",
            "The span of a window of statistics.",
            default="1s",
            parse=parse.within(parse.duration_ns, "1ms"),
        ),
    ]
    steps: Steps

    def settings(self, **more: Any) -> "Settings":
        return self.steps.settings(gate=self.gate, window_ns=self.window_ns, **more)
