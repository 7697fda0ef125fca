"""The pages of `--help`."""

import inspect
import textwrap
from collections.abc import Sequence
from typing import Any

import click

_WIDTH = 80
_NO_BREAK = "\0"  # a placeholder for a space at which no line may break


class Option(click.Option):
    def __init__(self, flags: Sequence[str], heading: str = "Options", unset: str = "", **more: Any) -> None:
        """`unset` describes the default in words, for an option whose default is not a fixed value."""
        super().__init__(flags, **more)
        self.heading = heading
        self.shown_default = unset or (None if self.is_flag else more.get("default"))


class Argument(click.Argument):
    help = ""


def page(context: click.Context) -> str:
    """A command's docstring is its summary, any more paragraphs, and last its examples, which stay as typed."""
    command = context.command
    *paragraphs, examples = inspect.cleandoc(command.help or "").split("\n\n")
    tables: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Commands": [], "Options": []}
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            text = getattr(command.get_command(context, name), "help", "")
            tables["Commands"].append((name, text.partition("\n")[0]))
    for one in command.get_params(context):
        if isinstance(one, Argument):
            tables["Arguments"].append((str(one.metavar), one.help))
        elif isinstance(one, click.Option):
            tables.setdefault(getattr(one, "heading", "Options"), []).append(_row(one))
    return "\n\n".join(
        [
            command.get_usage(context),
            *("\n".join(_wrap(text, _WIDTH)) for text in paragraphs),
            examples,
            *(_table(heading, rows) for heading, rows in tables.items() if rows),
        ]
    )


def _row(option: click.Option) -> tuple[str, str]:
    flags = ", ".join(sorted([*option.opts, *option.secondary_opts], key=len))
    default = getattr(option, "shown_default", None)
    notes = ["required"] * option.required + [f"default: {default}"] * (default is not None)
    notes += [f"${option.envvar}"] * bool(option.envvar)
    unbroken = " ".join(f"[{note}]".replace(" ", _NO_BREAK) for note in notes)
    return f"{flags} {option.metavar or ''}".strip(), f"{option.help} {unbroken}"


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    indent = max(len(name) for name, _ in rows) + 4
    lines = [f"{heading}:"]
    for name, text in rows:
        first, *rest = _wrap(text, _WIDTH - indent)
        lines += [f"  {name}".ljust(indent) + first, *(" " * indent + line for line in rest)]
    return "\n".join(lines)


def _wrap(text: str, width: int) -> list[str]:
    lines = textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)
    return [line.replace(_NO_BREAK, " ") for line in lines]
