import os
import signal
import stat
import subprocess
import sys

import pytest

from jitterscope.analysis.output import replacing
from jitterscope.events.errors import InputError


def test_a_failure_halfway_leaves_the_old_file_and_no_other(tmp_path):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(InputError, match=r"report\.html: it cannot be written: full"), replacing(path) as out:
        out.write(b"new")
        raise OSError(28, "full")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_link_or_a_pipe_is_written_through_and_stays_what_it_is(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("real")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as far_end:
        for path in (link, pipe):
            with replacing(path) as out:
                out.write(b"new")
        assert far_end.read() == (tmp_path / "real").read_bytes() == b"new"
    assert link.is_symlink() and stat.S_ISFIFO(pipe.stat().st_mode)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_process_that_is_told_to_end_leaves_no_partial_file(tmp_path, ending):
    script = f"""
import pathlib, signal
from jitterscope.analysis.output import replacing
signal.signal({ending}, signal.SIG_DFL)
with replacing(pathlib.Path("job.parquet")) as out:
    out.write(b"half")
    signal.raise_signal({ending})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -ending
    assert not list(tmp_path.iterdir())
