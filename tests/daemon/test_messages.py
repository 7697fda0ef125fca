import subprocess
import sys

import pytest

PROGRAM = """
import logging, sys, time
import jitterscope.daemon.kafka.access
from jitterscope.daemon.messages import log_to_stderr

log_to_stderr(level=sys.argv[1])
now = 0
time.time, time.time_ns = lambda: now, lambda: now * 10**9
for now in [0] * 100 + [60]:
    logging.getLogger("aiokafka.conn").error("node %d is away", now, exc_info=OSError("refused"))
logging.getLogger("faust").info("joined")
logging.getLogger("kafka").debug("password")
for job in range(5):
    logging.getLogger("jitterscope").warning("job %d is slow", job)
"""


@pytest.mark.parametrize(("level", "ours", "joined"), [("debug", 5, 1), ("info", 5, 0), ("error", 0, 0)])
def test_libraries_are_heard_and_repeats_are_counted(level, ours, joined):
    text = subprocess.run([sys.executable, "-c", PROGRAM, level], capture_output=True, text=True).stderr
    words = ("aiokafka.conn: node", "refused", "97 more like this", "is slow", "joined", "password")
    assert [text.count(word) for word in words] == [4, 4, 1, ours, joined, 0]
