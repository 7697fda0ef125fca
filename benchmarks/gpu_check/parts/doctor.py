"""What `jitterscope doctor` says of the machine."""

import json
from collections.abc import Iterator

from benchmarks.gpu_check.part import Part, Verdict, expect
from benchmarks.gpu_check.session import Session

_OPTIONAL = ("agent", "loops")


def run(session: Session) -> Iterator[Verdict]:
    lines = session.command("doctor", "--json").finish().output.splitlines()
    for check in json.loads(lines[-1])["checks"]:
        if check["works"] or check["name"] not in _OPTIONAL:
            yield expect(check["works"], f"{check['name']}: {check['detail']}")


PART = Part("doctor", "The machine", run)
