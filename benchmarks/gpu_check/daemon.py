"""A running `jitterscope serve`, as its HTTP API shows it."""

import json
import re
from contextlib import closing
from typing import Any

from benchmarks.gpu_check.job import Job
from jitterscope.daemon.sending.client import Client


class Daemon:
    def __init__(self, process: Job) -> None:
        self._process = process
        self.url: str = process.wait_for(lambda: re.search(r"serving on (\S+) ", process.output))[1]

    def get(self, route: str) -> list[dict[str, Any]]:
        """`jobs` or `findings`."""
        with closing(Client(self.url, patience_s=5)) as client:
            return json.loads(client.request("GET", f"/api/v1/{route}"))[route]

    def runs(self) -> list[dict[str, Any]]:
        return [run for job in self.get("jobs") for run in job["runs"]]

    def wait_until_judged(self) -> None:
        """After a job has ended, the daemon may still have batches of it to work through."""
        self._process.wait_for(lambda: {run["state"] for run in self.runs()} == {"ended"})
