"""`jitterscope frequency restore`"""

from jitterscope.cli import clocks, output
from jitterscope.cli.declare import command


@command
def restore(which: clocks.WhichDevice, state_dir: clocks.StateDir) -> None:
    """Restore the clocks that a killed `profile` or `govern` left set.

    Example:
      jitterscope frequency restore
    """
    restorer = clocks.restorer_of(which.find(), state_dir)
    if restorer.outstanding:
        with restorer:  # entering restores them
            pass
    else:
        output.tell("No clocks were left set.")
