"""`jitterscope frequency restore`"""

from pathlib import Path

import click

from jitterscope.cli import clocks, output


@click.command
@clocks.device_options
@clocks.state_dir
def restore(which: clocks.WhichDevice, state_dir: Path | None) -> None:
    """Restore the clocks after a killed `profile` or `govern`.

    \b
    Example:
      jitterscope frequency restore
    """
    restorer = clocks.restorer_of(which.find(), state_dir)
    if restorer.outstanding:
        with restorer:  # entering restores them
            pass
    else:
        output.tell("No clocks were left set.")
