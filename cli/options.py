"""The options that several commands share, and the ways to declare more."""

import inspect
import os
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from jitterscope.cli import parse

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

DEFAULT_ADDRESS = "127.0.0.1:9470"
STATE_DIR = "~/.local/state/jitterscope"


def option_with_variable(flag: str, *names: str, prefix: str = "JITTERSCOPE", **more: Any) -> Decorator:
    """An option such as --data-dir, which the environment variable JITTERSCOPE_DATA_DIR sets too."""
    variable = prefix + flag.partition("/")[0][1:].upper().replace("-", "_")
    return click.option(flag, *names, envvar=variable, show_envvar=True, **more)


def together(name: str, holder: Callable[..., object], *options: Decorator) -> Decorator:
    """Options that a command gets as its one argument `name`: what `holder` makes of them, by their names."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def call(**values: object) -> None:
            own = {field: values.pop(field) for field in inspect.signature(holder).parameters}
            command(**values, **{name: holder(**own)})

        decorated: Callable[..., None] = call
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def as_typed(*names: str) -> list[str]:
    """The words that give these parameters on the running command's line. Variables and defaults give none."""
    context, words = click.get_current_context(), []
    for one in context.command.params:
        if one.name in names and context.get_parameter_source(one.name) is ParameterSource.COMMANDLINE:
            value = context.params[one.name]
            words += [one.opts[-1]] if value is True else [one.opts[-1], str(value)]
    return words


paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=parse.PATH)
job = click.option("--job", metavar="NAME", show_default="the folder's name", help="The job's name.")
json = click.option("--json", is_flag=True, help="Print JSON.")
html = click.option("--html", type=parse.FILE, help="Also write a report, as one file of HTML.")
output = partial(click.option, "-o", "--output", type=parse.FILE)
comm_patterns = option_with_variable(
    "--comm",
    "comm_patterns",
    metavar="REGEX",
    multiple=True,
    callback=parse.comm_patterns,
    help="Also count kernels with such names as communication. May be repeated.",
)
log_format = option_with_variable(
    "--log-format", type=click.Choice(["text", "json"]), default="text", help="How to write messages."
)
log_level = option_with_variable(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    help="The least severe messages to write.",
)
ring_dir = option_with_variable(
    "--ring-dir",
    type=parse.DIR,
    show_default="/dev/shm/jitterscope",
    help="Where jobs keep their rings, the files that hold kernels until they are shipped.",
)
host = option_with_variable(
    "--host", metavar="NAME", show_default="its host name", help="This node's name in findings."
)


def state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "jitterscope")
