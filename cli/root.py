"""The group of all commands, which are the modules of `cli/commands`."""

import click

from jitterscope import __version__
from jitterscope.cli.declare import Folder

jitterscope = click.version_option(
    __version__, prog_name="jitterscope", message="%(prog)s %(version)s", help="Show the version."
)(
    Folder(
        "jitterscope.cli.commands",
        """Says which GPU job got slower, since when, on which GPU, by how much, and why.

        Examples:
          jitterscope demo
          jitterscope analyze traces/
          jitterscope serve --help
        """,
    )
)
