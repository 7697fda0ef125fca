"""Starts the workloads and the daemon, through jitterscope's own commands, and ends them after each part."""

import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.gpu_check.daemon import Daemon
from benchmarks.gpu_check.job import Job
from benchmarks.gpu_check.receiver import Receiver
from benchmarks.gpu_check.recording import KEPT_BYTES, Recording

# -P, as the clone's own folder would hide the installed package, which has the compiled library.
JITTERSCOPE = (sys.executable, "-P", "-m", "jitterscope")
WORKLOADS = (sys.executable, "-P", "-m", "benchmarks.gpu_check.workloads")
# These would make a workload one rank of a larger job, send it elsewhere, or trace it when it should run alone.
_NOT_INHERITED = re.compile(
    r"JITTERSCOPE_(?!CUPTI$).*|\w+_INJECTION64_PATH|(SLURM|OMPI|PMIX?|TORCHELASTIC|POD|LOCAL)_.*|RANK|WORLD_SIZE"
)
# Unless a run says how many ranks it has, the daemon waits 30 s for more before it judges.
_IDENTITY = {"JITTERSCOPE_RUN": "gpu-check", "RANK": "0", "WORLD_SIZE": "1"}


class Session:
    def __init__(self, workloads: Sequence[str] = WORKLOADS, variables: Mapping[str, str] = {}) -> None:
        """Tests give another command for the workloads, and the variables that lead to the doubles."""
        self.machine: dict[str, Any] = {}
        self.deadline_s = float("inf")
        self.folder = Path(tempfile.mkdtemp(prefix="gpu-check-"))
        self._rings = tempfile.mkdtemp(
            prefix="gpu-check-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        )
        self._workloads = workloads
        self._jobs: list[Job] = []
        self._receivers: list[Receiver] = []
        self._files: dict[str, bytes] = {}
        inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}
        path = [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(__file__).parents[2])]
        self._environment = inherited | {"PYTHONPATH": os.pathsep.join(path), **variables}

    @property
    def left_s(self) -> float:
        return self.deadline_s - time.monotonic()

    def start(
        self,
        workload: str,
        *,
        traced: bool = True,
        daemon: Daemon | None = None,
        variables: Mapping[str, str] = {},
        kept_bytes: int = KEPT_BYTES,
        **arguments: Any,
    ) -> Job:
        """`workload` is MODULE.FUNCTION in the folder `workloads`, and is called with `arguments`."""
        command, recording = [*self._workloads, workload, json.dumps(arguments)], Recording(kept_bytes)
        if traced:
            self._receivers.append(receiver := Receiver(recording, daemon and daemon.url))
            options = ["--to", receiver.url, "--job", workload, "--host", "here", "--ring-dir", self._rings]
            command = [*JITTERSCOPE, "run", *options, "--", *command]
        return self._start(workload, command, _IDENTITY | variables, recording)

    def run(self, workload: str, **options: Any) -> Job:
        return self.start(workload, **options).finish()

    def command(self, *words: str) -> Job:
        """Starts a command of jitterscope."""
        return self._start(words[0], [*JITTERSCOPE, *words], {}, Recording())

    def serve(self) -> Daemon:
        """A new daemon with the default settings."""
        data = tempfile.mkdtemp(dir=self.folder)
        return Daemon(self.command("serve", "--listen", "127.0.0.1:0", "--data-dir", data))

    def keep(self, name: str, content: Any) -> None:
        """Adds it, as JSON, to the part's recordings."""
        self._files[f"{name}.json"] = json.dumps(content, indent=1).encode()

    def end_jobs(self) -> dict[str, bytes]:
        """Returns their logs and recordings, and what was kept."""
        for job in self._jobs:
            job.kill()
        for receiver in self._receivers:
            receiver.close()
        files = self._files | {name: data for job in self._jobs for name, data in job.files().items()}
        self._jobs, self._receivers, self._files = [], [], {}
        return files

    def close(self) -> None:
        self.end_jobs()
        for folder in (self.folder, self._rings):
            shutil.rmtree(folder, ignore_errors=True)

    def _start(
        self, name: str, command: Sequence[str], variables: Mapping[str, str], recording: Recording
    ) -> Job:
        log = self.folder / f"{len(self._jobs) + 1}-{name}.log"
        self._jobs.append(Job(name, command, self._environment | variables, log, self.deadline_s, recording))
        return self._jobs[-1]
