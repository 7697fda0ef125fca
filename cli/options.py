"""Single options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import click

from jitterscope.cli import parse
from jitterscope.cli.declare import argument, option

STATE_DIR = "~/.local/state/jitterscope"

Paths = Annotated[tuple[Path, ...], argument("PATH...", "Trace files or folders, of one job.", type=Path)]
Job = Annotated[str | None, option("--job", "NAME", "The job's name.", unset="the folder's name")]
Json = Annotated[bool, option("--json", None, "Print JSON.")]
Html = Annotated[
    Path | None, option("--html", "FILE", "Also write a report, as one file of HTML.", type=Path)
]
CommPatterns = Annotated[
    tuple[str, ...],
    option(
        "--comm",
        "REGEX",
        "Also count kernels with such names as communication. May be repeated.",
        multiple=True,
        variable=True,
        parse=parse.comm_patterns,
    ),
]
LogFormat = Annotated[
    str,
    option(
        "--log-format",
        "FORMAT",
        "Write messages as text or json.",
        type=click.Choice(["text", "json"]),
        default="text",
        variable=True,
    ),
]
LogLevel = Annotated[
    str,
    option(
        "--log-level",
        "LEVEL",
        "The least to log: debug, info, warning or error.",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
        variable=True,
    ),
]
RingDir = Annotated[
    Path | None,
    option(
        "--ring-dir",
        "DIR",
        "Where jobs keep their rings.",
        type=Path,
        unset="/dev/shm/jitterscope",
        variable=True,
    ),
]
Host = Annotated[
    str | None,
    option("--host", "NAME", "This node's name in findings.", unset="its host name", variable=True),
]


def state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "jitterscope")
