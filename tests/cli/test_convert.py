import gzip
import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from jitterscope import read
from jitterscope.analysis.analyze import analyze
from jitterscope.collectors.files import load
from jitterscope.events.errors import InputError
from tests.collectors.readers.samples import DAMAGED, EXAMPLES
from tests.command import jitterscope

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WRITERS = {"out.parquet": "to_parquet", "out.json.gz": "to_chrome"}


def assert_reads_back(source, out):
    trace = read(source)
    getattr(trace, WRITERS[out.name])(out)
    pd.testing.assert_frame_equal(read(out).events, trace.events, check_categorical=False)
    if trace.filter(category="compute").ranks:
        before, after = (analyze(load([path], "job")) for path in (source, out))
        assert (after.sources, after.kernels) == (before.sources, before.kernels)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "source",
    [
        EXAMPLES / "training",
        EXAMPLES / "solver.csv",
        *(DAMAGED / n for n in ("two-captures", "gaps-in-telemetry", "under-a-microsecond.json")),
    ],
    ids=lambda path: path.name,
)
def test_a_converted_trace_reads_back_the_same(tmp_path, source, name):
    assert_reads_back(source, tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "source",
    [
        "kineto/recsys-2-of-128-ranks",
        "nsys/transformer-graphs",
        "hpc/ping-pong-otf2-papi",
        "hpc/ping-pong-hpctoolkit",
    ],
)
def test_so_does_a_real_one(tmp_path, corpus, source, name):
    assert_reads_back(corpus / source, tmp_path / name)


def test_the_findings_are_marked_on_the_rank_that_they_blame(tmp_path):
    lines = ["name,start_ns,duration_ns,rank,step,grid"]
    for step in range(60):
        for rank in range(4):
            start, own = 10**9 + step * 21 * 10**6, (20 if rank == 2 else 10) * 10**6
            lines.append(f"gemm,{start},{own},{rank},{step},8")
            lines.append(f"ncclAllReduce,{start + own},{21 * 10**6 - own},{rank},{step},8")
    (tmp_path / "kernels.csv").write_text("\n".join(lines))
    done = jitterscope("convert", tmp_path / "kernels.csv", "-o", tmp_path / "out.json.gz")
    assert done.stdout.startswith("Wrote 480 events") and "1 finding marked" in done.stdout
    events = json.loads(gzip.decompress((tmp_path / "out.json.gz").read_bytes()))["traceEvents"]
    (mark,) = (event for event in events if event.get("cat") == "finding")
    titles = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert (titles[mark["pid"]], mark["args"]["kind"]) == ("rank 2", "straggler")
    assert mark["args"]["id"] == analyze(load([tmp_path / "kernels.csv"])).findings[0].id


def test_overlays_are_drawn_and_are_not_read_back(tmp_path):
    trace = read(EXAMPLES / "training")
    trace.to_chrome(tmp_path / "out.json", critical_path=True, counters=True)
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert {"gemm", "cudaDeviceSynchronize"} < {e["name"] for e in events if e.get("cat") == "critical_path"}
    assert {e["name"] for e in events if e["ph"] == "C"} == {
        "queue of stream 7",
        "queue of stream 20",
        "GB/s of Memcpy HtoD",
    }
    assert len(read(tmp_path / "out.json").events) == len(trace.events)


def test_the_parquet_is_a_kernels_table_and_counts_once_beside_its_original(tmp_path):
    folder = shutil.copytree(EXAMPLES / "training", tmp_path / "job")
    assert jitterscope("convert", folder, "-o", folder / "all.parquet").returncode == 0
    assert len(load([folder]).captures) == 2
    pq.write_table(pq.read_table(folder / "all.parquet").replace_schema_metadata(), tmp_path / "plain")
    assert analyze(load([tmp_path / "plain"])).kernels == analyze(load([EXAMPLES / "training"])).kernels


def test_a_later_version_is_refused(tmp_path):
    (tmp_path / "a").write_text('{"jitterscope": {"version": 3}, "traceEvents": []}')
    with pytest.raises(InputError, match="format version 3"):
        read(tmp_path / "a")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("out.txt", "end the name in"),
        ("no/out.json", "no such folder"),
        ("in.json", "one of the inputs"),
        ("dir.json", "cannot be written"),
    ],
)
def test_a_bad_output_gets_one_message_and_changes_nothing(tmp_path, output, cause):
    shutil.copy(EXAMPLES / "training/rank-0.json", tmp_path / "in.json")
    (tmp_path / "dir.json").mkdir()
    done = jitterscope("convert", "in.json", "-o", output, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dir.json", "in.json"]
