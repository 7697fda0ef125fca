"""Command lines as the help and the docs show them, parsed but not run."""

import re
import shlex

import click

from jitterscope.cli.root import jitterscope


def contexts(command=jitterscope, name="jitterscope", parent=None):
    """One for each command and subcommand."""
    yield (context := click.Context(command, parent, name, **command.context_settings))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from contexts(command.get_command(context, name), name, context)


def calls(line):
    """The arguments of each call of jitterscope in a line of shell."""
    found = re.findall(r'(?:^\s*|\| |"\$PATH" |\$\(|then: )jitterscope (.*?)(?= #| &| \||\)|$)', line)
    return [shlex.split(one) for one in found]


def parse(words):
    """The context of the command that would run. Raises what click or an option's parser raises."""
    command, words = jitterscope, [word for word in words if word != "--help"]
    context = click.Context(command, info_name="jitterscope")
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        with context.scope():
            name, command, words = command.resolve_command(context, words)
        context = click.Context(command, context, name, **command.context_settings)
    command.parse_args(context, words)
    return context
