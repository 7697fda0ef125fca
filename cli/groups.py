"""Commands that have subcommands."""

import importlib
import pkgutil
import signal
import sys
from typing import Any

import click
from click.core import ParameterSource

from jitterscope.events.errors import InputError


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit 1, which from `compare` means a regression
            sys.exit(128 + signal.SIGINT)
        except click.MissingParameter:
            raise
        except click.BadParameter as error:  # one line, as for any other bad input
            raise InputError(f"{_given_as(error)} {error.message}") from None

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

    def __init__(self, package: str, **more: Any) -> None:
        super().__init__(package.rpartition(".")[2], **more)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [one.name for one in pkgutil.iter_modules(importlib.import_module(self._package).__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        found: click.Command = getattr(importlib.import_module(f"{self._package}.{cmd_name}"), cmd_name)
        return found


def _given_as(error: click.BadParameter) -> str:
    """The flag or the environment variable that held the bad value."""
    assert error.ctx and error.param  # click fills them in
    from_variable = error.ctx.get_parameter_source(str(error.param.name)) is ParameterSource.ENVIRONMENT
    return str(error.param.envvar) if from_variable else error.param.opts[-1]
