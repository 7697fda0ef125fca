"""Keeps a folder of rings to one agent, in a way that another local user cannot imitate."""

import fcntl
import logging
import os
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from jitterscope.collectors.cupti.locks import locked
from jitterscope.events.errors import InputError, explaining_os_error

_TRIES, _PAUSE_S = 5, 0.1
_log = logging.getLogger(__name__)


class FolderClaim:
    """Makes the folder if need be. Raises InputError if it cannot be used, or another agent has it.

    Anyone can lock the folder itself, so that lock only tells `run` and `doctor` that there is an agent. Agents know
    each other by a locked file whose name cannot be foreseen, and which only its owner can open.
    """

    def __init__(self, folder: Path) -> None:
        with explaining_os_error(f"cannot use {folder} for rings", "give another --ring-dir"):
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o1777)
            self._folder_file = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._announced = False
        self._own = _lock_new_file(folder)
        for _ in range(_TRIES):  # `run` and `doctor` take the folder's lock for an instant
            if self.announce():
                break
            time.sleep(_PAUSE_S)
        if any(self._is_another_agent(path) for path in folder.glob("agent-*.lock")):
            self.close()
            raise InputError(f"another agent is reading {folder}; one is enough for a node")
        if not self._announced:
            _log.warning("another process has locked %s; if that is an agent too, stop one of them", folder)

    def announce(self) -> bool:
        """Locks the folder if it can, and says whether it has the lock."""
        if not self._announced:
            with suppress(BlockingIOError):
                fcntl.flock(self._folder_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._announced = True
        return self._announced

    def close(self) -> None:
        if self._own:
            with suppress(OSError):
                self._own[1].unlink()
            os.close(self._own[0])
        os.close(self._folder_file)

    def _is_another_agent(self, path: Path) -> bool:
        """Removes the file of one that was killed. The folder's owner is trusted, who could remove any ring."""
        trusted = (0, os.geteuid(), os.fstat(self._folder_file).st_uid)
        if self._own and path == self._own[1]:
            return False
        with suppress(OSError):
            about = path.lstat()
            if about.st_uid not in trusted or about.st_mode != stat.S_IFREG | 0o600 or about.st_nlink > 1:
                return False
            try:
                file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            except PermissionError:
                return not self._announced
            with os.fdopen(file, "rb"):
                if locked(file):
                    return True
            path.unlink()
        return False


def _lock_new_file(folder: Path) -> tuple[int, Path] | None:
    """None if no file can be made, as in a folder that someone has filled."""
    try:
        file, draft = tempfile.mkstemp(".draft", "agent-", folder)
    except OSError:
        return None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return file, Path(draft).rename(folder / Path(draft).with_suffix(".lock").name)
    except OSError:
        os.close(file)
        return None
