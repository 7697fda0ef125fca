"""A format or a cause is one file, which nothing has to list."""

import json
import subprocess
import sys

from tests.collectors.readers.samples import write

READER = """
from jitterscope.readers import Names, Rows, Timeline

def recognises(file):
    return file.head.startswith(b"TOY")

def read(file):
    names, (_, *words) = Names(), file.content().split()
    kernels = [(names.code("blur"), 10**9 + step * 10**8, int(ns), step) for step, ns in enumerate(words)]
    yield Timeline(names, [Rows.of_tuples(("name", "start_ns", "duration_ns", "step"), kernels)])
"""
CAUSE = """
from jitterscope.causes import Cause, Claim

CAUSE = Cause("gremlins", 1, lambda change: Claim(change.take_slower(), "they got in", {}), "Keep them dry.")
"""
# The files lie as if in the packages, without a write to the checkout, which other tests are running from.
COMMAND = """
from jitterscope.collectors import readers
from jitterscope.processors.models import causes
readers.__path__.append("readers")
causes.__path__.append("causes")
from jitterscope.cli.app import main
main()
"""


def test_a_reader_and_a_cause_that_are_dropped_into_their_packages_are_used(tmp_path):
    trace = "TOY" + " 20000000" * 40 + " 30000000" * 20
    write(tmp_path, {"readers/toy.py": READER, "causes/gremlins.py": CAUSE, "run.toy": trace})
    command = [sys.executable, "-c", COMMAND, "analyze", "--json", "--pacing", "paced", "run.toy"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) in ((0, ""), (1, ""))
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["cause"], finding["advice"], finding["slowdown"]) == ("gremlins", "Keep them dry.", 0.5)
    assert finding["summary"].endswith("they got in.")
