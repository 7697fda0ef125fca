"""A process that the check has started, with its output and a deadline."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from benchmarks.gpu_check.recording import Recording
from benchmarks.gpu_check.workloads import ANSWER

_LOG_BYTES = 200_000


class WorkloadError(Exception):
    pass


class Job:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        log: Path,
        deadline_s: float,
        recording: Recording,
    ) -> None:
        self.name, self.recording, self._log, self.deadline_s = name, recording, log, deadline_s
        self._asked = 0
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def answers(self) -> list[Any]:
        lines = self.output.split("\n")[:-1]
        return [json.loads(line.partition(ANSWER)[2]) for line in lines if ANSWER in line]

    @property
    def result(self) -> Any:
        """What the workload returned."""
        return self.wait_for(lambda: self.answers)[-1]

    @property
    def messages(self) -> list[str]:
        """What the collector and `run` have said."""
        return [line for line in self.output.splitlines() if line.startswith("jitterscope: ")]

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def ask(self, question: Any) -> Any:
        """For a workload that answers each line of its input."""
        self._asked += 1
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{json.dumps(question)}\n".encode())
        return self.wait_for(lambda: self.answers[self._asked - 1 :])[0]

    def wait_for(self, condition: Callable[[], Any]) -> Any:
        """Its first true value. Raises WorkloadError if the process ends, or the time is up, before that."""
        while True:
            running = self.running
            if value := condition():
                return value
            if not running:
                raise self._error(f"ended with status {self._process.returncode}")
            if time.monotonic() > self.deadline_s:
                raise self._error("ran out of time")
            time.sleep(0.03)

    def finish(self) -> Self:
        """Ends its input, and waits for it to exit with status 0."""
        self._process.stdin.close()
        self.wait_for(lambda: self._process.poll() == 0)
        return self

    def kill(self) -> None:
        """With all that it started. The driver then stops their kernels."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)

    def files(self) -> dict[str, bytes]:
        files = {f"{self._log.stem}.log": self._log.read_bytes()[-_LOG_BYTES:]}
        if self.recording.stored:
            files[f"{self._log.stem}.batches"] = bytes(self.recording.stored)
        return files

    def _error(self, what: str) -> WorkloadError:
        return WorkloadError(f"{self.name} {what}: {' | '.join(self.output.splitlines()[-3:])[-600:]}")
