"""The group of all commands, which are the modules of `cli/commands`."""

import click

from jitterscope import __version__
from jitterscope.cli.groups import Folder

jitterscope = Folder(
    "jitterscope.cli.commands",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
    help="""Says which GPU job got slower, since when, on which GPU, by how much, and why.

    \b
    Examples:
      jitterscope demo
      jitterscope analyze traces/
      jitterscope serve --help
    """,
)
click.version_option(__version__, prog_name="jitterscope", message="%(prog)s %(version)s")(jitterscope)
