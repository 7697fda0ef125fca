"""No command replaces a file that is not of the kind that it writes."""

import gzip
import shutil
from pathlib import Path

import pytest

from jitterscope.cli import paths
from jitterscope.daemon.agent.recorder import Recorder
from jitterscope.events.capture import batches
from jitterscope.events.errors import InputError
from tests.command import jitterscope
from tests.jobs import simulate

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
TRACE = (EXAMPLES / "training/rank-0.json").read_bytes()


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("analyze --html {} training/rank-1.json", "rank-0.json.gz"),
        ("compare old new --html {}", "rank-0.json"),
        ("experts routing --html {}", "rank-0.json"),
        ("variability runs.csv --html {}", "rank-0.html"),
        ("convert -o {} training/rank-1.json", "rank-0.json"),
        ("frequency fit sweep.csv -o {}", "rank-0.json"),
        ("frequency fit sweep.csv -o /dev/null --plot {}", "rank-0.png"),
        ("frequency plot model.json -o {}", "rank-0.svg"),
        ("frequency profile -o {} -- true", "rank-0.csv"),
        ("run -o {} -- true", "rank-0.parquet"),
    ],
)
def test_a_trace_in_the_place_of_the_output_is_left_whole(tmp_path, words, name):
    (path := tmp_path / name).write_bytes(data := gzip.compress(TRACE) if name.endswith(".gz") else TRACE)
    done = jitterscope(*(word.format(path) for word in words.split()), cwd=EXAMPLES)
    assert (done.returncode, path.read_bytes()) == (2, data)
    assert f"{name}: it cannot be written: it exists, and is not" in done.stderr


def test_what_a_command_wrote_may_be_replaced_by_its_like_alone(tmp_path):
    written = {
        "report.html.gz": paths.REPORT,
        "job.json.gz": paths.CONVERTED,
        "job.parquet": paths.CONVERTED,
        "model.json": paths.MODEL,
        "plot.svg": paths.PLOT,
        "run.parquet": paths.RECORDED,
        "run.telemetry.parquet": paths.RECORDED_TELEMETRY,
        "sweep.csv": paths.SWEEP,
    }
    shutil.copy(EXAMPLES / "training/rank-0.json", tmp_path)
    for words in (
        "analyze rank-0.json --html report.html.gz",
        *(f"convert rank-0.json -o job.{end}" for end in ("json.gz", "parquet")),
    ):
        jitterscope(*words.split(), cwd=tmp_path)
    jitterscope(
        "frequency", "fit", EXAMPLES / "sweep.csv", "-o", "model.json", "--plot", "plot.svg", cwd=tmp_path
    )
    (tmp_path / "sweep.csv").write_text("gpu_mhz,latency_ms,power_w\n900,5,\n")
    recorder = Recorder(tmp_path / "run.parquet")
    for batch in batches(simulate(steps=5)[1]):
        recorder.send(batch)
    recorder.close()
    for name, own in written.items():
        paths.check_paths([], (tmp_path / name, own))
        for other in set(written.values()) - {own}:
            with pytest.raises(InputError, match=f"is not {other.name}"):
                paths.check_paths([], (tmp_path / name, other))


def test_an_empty_file_and_what_a_killed_run_left_may_be_replaced(tmp_path):
    for content in (b"", b"PAR1\x15\x04 and no footer"):
        (path := tmp_path / "run.parquet").write_bytes(content)
        assert paths.check_paths([], (path, paths.RECORDED)) is None
