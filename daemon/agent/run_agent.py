"""An agent for one program, with a folder of its own, for as long as the program runs."""

import logging
import os
import shlex
import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitterscope.collectors.telemetry.sampler import Sampler
from jitterscope.daemon.agent.agent import Agent
from jitterscope.daemon.agent.child import Child
from jitterscope.daemon.sending.sender import Sender
from jitterscope.events.errors import explaining_os_error
from jitterscope.events.text import listed

_JOIN_TIMEOUT_S = 2
_log = logging.getLogger(__name__)


class RunAgent:
    def __init__(
        self, sender: Sender, ring_dir: Path | None, host: str, comm_patterns: Sequence[str]
    ) -> None:
        parent = ring_dir or ("/dev/shm" if os.access("/dev/shm", os.W_OK) else None)
        with explaining_os_error(f"cannot make a folder for rings in {parent}"):
            if ring_dir:
                ring_dir.mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix="jitterscope-run-", dir=parent)).absolute()
        self.agent = Agent(self.folder, sender, Sampler(), host, comm_patterns, log_stops=False)
        self.delivered = False
        self._sender = sender

    def run(
        self, child: Child, command: Sequence[str], environment: Mapping[str, str], patience_s: float
    ) -> int:
        """The program's status. Nothing that goes wrong with the shipping reaches the program."""
        ended, give_up = threading.Event(), threading.Event()

        def ship() -> None:
            self.agent.run(ended)
            self.delivered = self.agent.drain(patience_s, give_up, end_all=True)

        thread = threading.Thread(target=ship, name="agent", daemon=True)
        thread.start()
        status = child.run(command, {**environment, "JITTERSCOPE_RING_DIR": str(self.folder)})
        ended.set()
        while thread.is_alive() and not give_up.is_set():
            if child.told_to_end(0.02):
                give_up.set()
                self._sender.interrupt()
        # A daemon that neither answers nor hangs up must not make Ctrl-C wait for the socket's timeout.
        thread.join(_JOIN_TIMEOUT_S)
        if not thread.is_alive():
            self.agent.close()
        counts = self.agent.counts
        if lost := [f"{count:,} ({reason})" for reason, count in counts.dropped.items() if count]:
            _log.warning("records were lost: %s; see docs/collector.md", listed(lost))
        if counts.ended["killed"]:
            _log.warning(
                "a process ended without running its exit handlers, so its last kernels may be missing"
            )
        if counts.ended["cut_short"]:
            _log.warning("a process outlived the command, and is no longer watched")
        return status

    def remove_delivered(self, destination: Sequence[str] | None) -> None:
        """Keeps what is undelivered, if `destination` has the options with which to send it later."""
        if self.delivered or destination is None or not any(self.folder.glob("*.ring")):
            shutil.rmtree(self.folder, ignore_errors=True)
        else:
            later = shlex.join(
                ["jitterscope", "agent", "--once", "--ring-dir", str(self.folder), *destination]
            )
            _log.warning("not all was sent. Send the rest with `%s`, or remove that folder", later)
