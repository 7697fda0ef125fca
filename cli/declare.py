"""Makes a click command of a function, from its annotations.

A parameter is `Annotated[type, option(...)]`, or a dataclass of such fields: a set of options that commands share.
"""

import importlib
import inspect
import pkgutil
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click
from click.core import ParameterSource

from jitterscope.cli import help as pages

Parse = Callable[[Any, str], Any]
"""Takes the given value and the option's name. Raises InputError if the value is invalid."""


def option(
    flags: str,
    metavar: str | None,
    help: str,
    *,
    variable: bool = False,
    parse: Parse | None = None,
    **more: Any,
) -> click.Option:
    """With no `metavar` it is a switch. With `variable`, --data-dir is also JITTERSCOPE_DATA_DIR."""

    def parsed(context: click.Context, own: click.Parameter, value: object) -> object:
        from_variable = context.get_parameter_source(str(own.name)) is ParameterSource.ENVIRONMENT
        name = str(own.envvar) if from_variable else own.opts[-1]
        return parse(value, name) if parse and value is not None else value

    made = pages.Option(
        flags.split(), metavar=metavar, help=help, is_flag=not metavar, callback=parsed, **more
    )
    if variable:
        made.envvar = f"JITTERSCOPE_{str(made.name).upper()}"
    made.show_envvar = bool(made.envvar)  # in click's own errors too
    return made


def argument(metavar: str, help: str, **more: Any) -> click.Argument:
    """`PATH...` is one or more, and `[MODEL]` may be left out."""
    made = pages.Argument(
        [metavar.strip("[].").lower()],
        metavar=metavar,
        required=not metavar.startswith("["),
        nargs=-1 if metavar.endswith("...") else 1,
        **more,
    )
    made.help = help
    return made


def command(function: Callable[..., None]) -> click.Command:
    return Command(function.__name__, **_command_settings(function))


def launcher(function: Callable[..., None]) -> click.Command:
    """A command that runs a program: its name and all the words after it are passed on unparsed."""
    return Command(function.__name__, {"allow_interspersed_args": False}, **_command_settings(function))


def group(function: Callable[..., None]) -> click.Group:
    """A command that also has subcommands. Options given before a subcommand's name are passed to it."""
    return Group(function.__name__, invoke_without_command=True, **_command_settings(function))


def command_line_values() -> dict[str, Any]:
    """The values given on the running command's own line, without environment variables and defaults."""
    context = click.get_current_context()
    return {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }


class Command(click.Command):
    def get_help(self, ctx: click.Context) -> str:
        return pages.page(ctx)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit 1, which from `compare` means a regression
            sys.exit(128 + signal.SIGINT)


class Group(Command, click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if self.get_command(ctx, args[0]) is None and not ctx.resilient_parsing:
            import difflib

            for near in difflib.get_close_matches(args[0], self.list_commands(ctx), 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near!r}?")
        return super().resolve_command(ctx, args)


class Folder(Group):
    """A command for each module of a package. Only the one that is asked for is imported."""

    def __init__(self, package: str, help: str) -> None:
        super().__init__(package.rpartition(".")[2], help=help)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [one.name for one in pkgutil.iter_modules(importlib.import_module(self._package).__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        found: click.Command = getattr(importlib.import_module(f"{self._package}.{cmd_name}"), cmd_name)
        return found


def _command_settings(function: Callable[..., None]) -> dict[str, Any]:
    def run(**values: object) -> None:
        context = click.get_current_context()
        if not context.invoked_subcommand:
            _call(
                function, values | (context.parent.params if context.parent else {}) | command_line_values()
            )

    return {"params": list(_declared(function)), "callback": run, "help": function.__doc__}


def _hints(target: Callable[..., object]) -> dict[str, Any]:
    return {name: one.annotation for name, one in inspect.signature(target).parameters.items()}


def _declared(target: Callable[..., object]) -> Iterator[click.Parameter]:
    for hint in _hints(target).values():
        yield from hint.__metadata__ if hasattr(hint, "__metadata__") else _declared(hint)


def _call(target: Callable[..., object], values: dict[str, object]) -> object:
    return target(
        **{
            name: values[hint.__metadata__[0].name] if hasattr(hint, "__metadata__") else _call(hint, values)
            for name, hint in _hints(target).items()
        }
    )
