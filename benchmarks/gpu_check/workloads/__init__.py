"""The programs that the check traces. Each runs in a process of its own, and ends by itself."""

import json
import sys
from collections.abc import Iterator
from typing import Any

ANSWER = "gpu-check answer: "


def answer(value: Any) -> None:
    sys.stdout.write(f"{ANSWER}{json.dumps(value)}\n")
    sys.stdout.flush()


def questions() -> Iterator[Any]:
    """What `Job.ask` sends. Each needs one answer."""
    return map(json.loads, sys.stdin)
