"""The `jitterscope` command. It imports little before `main`, so that an early Ctrl-C is a quiet one too."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
        _run()
    except SystemExit as end:
        # click turns Ctrl-C outside a command into status 1, which from `compare` means a regression.
        if not (interrupted and end.code == 1):
            raise
    except BaseException:
        # A library that is interrupted while it loads may raise anything.
        if not interrupted:
            raise
    else:
        return
    sys.exit(128 + signal.SIGINT)


def _run() -> None:
    # Nothing here multiplies large matrices, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or Python ends by collecting every imported module, which is a tenth of a short `analyze`.
    atexit.register(gc.freeze)

    from jitterscope.cli import output
    from jitterscope.cli.root import jitterscope
    from jitterscope.events.errors import InputError

    try:
        jitterscope(prog_name="jitterscope")
    except InputError as error:
        output.tell(f"jitterscope: {error}")
        sys.exit(2)
