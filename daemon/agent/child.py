"""Runs a program as if nothing stood between it and whoever started us. It imports nothing heavy."""

import os
import resource
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from jitterscope.events.text import printable

_FROM_KEYS = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH}
_PASSED_ON = {*_FROM_KEYS, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
_ENDING = {signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class Child:
    def __init__(self) -> None:
        """Must come before any thread starts, or a signal might go to that thread and kill us."""
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """Its exit status, or minus the signal that killed it."""
        try:
            pid = os.posix_spawnp(
                command[0], list(command), environment, setsigmask=self._mask, setsigdef=_IGNORED_BY_PYTHON
            )
        except (OSError, ValueError) as error:
            return _not_started(command, error)
        while True:
            sent = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
            if sent.si_signo == signal.SIGCHLD:
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    return os.waitstatus_to_exitcode(status)
            # The terminal's signals have reached it already, and a second Ctrl-C often means "do not save".
            elif not (sent.si_signo in _FROM_KEYS and sent.si_code > 0):
                os.kill(pid, sent.si_signo)

    def told_to_end(self, wait_s: float) -> bool:
        return signal.sigtimedwait(_ENDING, wait_s) is not None


def inherited_environment() -> dict[str, str]:
    """As we were started with it: Python and our own start-up have since set variables that would change a job."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return dict(os.environ)
    return dict(os.fsdecode(entry).split("=", 1) for entry in entries if entry.find(b"=") > 0)


def exec_program(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        sys.exit(_not_started(command, error))


def exit_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the job's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
        status = 128 - status  # process 1 of a container cannot kill itself
    sys.exit(status)


def _not_started(command: Sequence[str], error: Exception) -> int:
    """The status that a shell would give."""
    cause = getattr(error, "strerror", None) or error
    print(printable(f"jitterscope: cannot run {command[0]!r}: {cause}"), file=sys.stderr)
    return 127 if isinstance(error, FileNotFoundError | ValueError) else 126
