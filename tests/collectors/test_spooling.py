"""A table that is read in pieces and waits on disk gives what it gives when it is held whole."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest

from jitterscope.analysis.analyze import analyze
from jitterscope.collectors.files import load
from jitterscope.collectors.readers import kernels_table
from jitterscope.collectors.reading import file, gather, sheet, spool
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events import codec
from jitterscope.events.errors import InputError
from jitterscope.events.table import COLUMNS, OPTIONAL_COLUMNS, Events
from tests.collectors.readers.samples import EPOCH_NS, rows
from tests.jobs import simulate, write_table

ROWS = 600


def both(folder, monkeypatch, scale=1):
    whole = load([folder])
    for module, name, value in (
        (spool, "HELD_ROWS", 100),
        (spool, "BLOCK_ROWS", 16),
        (spool, "RUN_ROWS", 40),
        (kernels_table, "_PIECE_ROWS", 70),
        (sheet, "PIECE_BYTES", 3000),
        (file, "CHUNK_BYTES", 1024),
    ):
        monkeypatch.setattr(module, name, value * scale)
    monkeypatch.setattr(spool, "MOST_OVERLAPS", 2)
    spooled = load([folder], spooling=True)
    assert not any(isinstance(capture.rows, Events) for capture in spooled.captures)
    return whole, spooled


def assert_same(whole, spooled):
    for field in ("run", "skipped", "setup", "gaps"):
        assert getattr(spooled, field) == getattr(whole, field)
    assert sorted(spooled.warnings) == sorted(whole.warnings)
    about = [[(c.id, c.source, c.start_ns, len(c.rows)) for c in one.captures] for one in (whole, spooled)]
    assert about[0] == about[1]
    assert rows(spooled, *COLUMNS, *OPTIONAL_COLUMNS) == rows(whole, *COLUMNS, *OPTIONAL_COLUMNS)
    for capture in spooled.captures:
        first, watermark_ns, ends = 0, 0, []
        for batch in (codec.decode(codec.encode(batch)) for batch in capture.batches(25)):
            assert batch.first == first and batch.events.start_ns.min() >= watermark_ns
            first, watermark_ns, ends = batch.stop, batch.watermark_ns, [*ends, batch.ends_source]
        assert ends == [False] * (len(ends) - 1) + [True]


def table(shuffled):
    """Two replicas of two ranks, with tied starts, steps marked on the host, and rows that cannot be used."""
    random = np.random.default_rng(0)
    made = pd.DataFrame(
        {
            "name": random.choice(
                ["gemm<a, b>", "two\nlines", "µ", "ncclSend", "Memcpy HtoD", "cudaMalloc"], ROWS
            ),
            "start_ns": EPOCH_NS + np.sort(random.integers(0, 150, ROWS)) * 10**6,
            "duration_ns": random.integers(-5, 200, ROWS) * 1000,
            "rank": random.choice([0, 1, -1], ROWS, p=[0.49, 0.49, 0.02]),
            "replica": random.choice(["a", "b"], ROWS),
            "stream": random.integers(0, 3, ROWS),
            "group": np.where(np.arange(ROWS) < 100, "early", "late"),
            "class": "",
        }
    )
    made["communicator"] = np.where(made["name"] == "ncclSend", "pp", "")
    made["peer"] = np.where(made["name"] == "ncclSend", 1, -1)
    made["gpu"] = np.where(made["rank"] == 0, random.integers(-1, 1, ROWS), random.integers(2, 4, ROWS))
    marks = np.arange(5, ROWS, 37)
    made.loc[marks, ["name", "class", "duration_ns"]] = [[f"step {row}", "host", 1] for row in marks]
    made.loc[77, "start_ns"] = 5
    return made.sample(frac=1, random_state=0) if shuffled else made


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", ["k.parquet", "k.csv"])
def test_ids_records_and_losses_are_the_same(tmp_path, monkeypatch, shuffled, name):
    made = table(shuffled)
    (made.to_csv if name == "k.csv" else made.to_parquet)(tmp_path / name, index=False)
    whole, spooled = both(tmp_path, monkeypatch)
    assert len(whole.skipped) == 3 and len(whole.captures) == 6
    assert_same(whole, spooled)
    assert analyze(spooled).to_json() == analyze(whole).to_json()


def saved(late="k", gpus=("0",), mark="."):
    lines = [
        f"{'é' if n < 400 else late};{n + 1};{1 if n else f'0{mark}5'};{gpus[n * len(gpus) // ROWS]}"
        for n in range(ROWS)
    ]
    return "a title\r\nname;start_us;duration_us;gpu\r\n" + "".join(f"{line}     \r\n" for line in lines)


@pytest.mark.parametrize(
    "content",
    [
        saved().encode() + "è;900;1;0\n".encode("cp1252"),
        saved().encode("utf-16"),
        saved(gpus=("0", "zulu", "alpha", "7")).encode(),
        (saved(mark=",") + "k;900;1,500;0\n").encode(),
        (saved() + "Total;900;599.5;0\n").encode(),
        (saved(late='5" pipe') + "k;9").encode(),
        gzip.compress(saved().encode())[:-200],
    ],
    ids=["late cp1252", "utf-16", "words for GPUs", "decimal comma", "totals", "stray quotes", "cut gzip"],
)
def test_what_one_end_of_a_csv_file_shows_holds_for_the_other(tmp_path, monkeypatch, content):
    (tmp_path / "k.csv").write_bytes(content)
    assert_same(*both(tmp_path, monkeypatch))


def test_a_finding_is_the_same_with_telemetry_and_files_read_side_by_side(tmp_path, monkeypatch):
    captures = simulate(Fault("device", (1,), 0.3, 30), steps=60, ranks=2, layers=2)[1]
    for capture in captures:
        write_table([capture], tmp_path / f"part{capture.source.rank}")
    times_ns = captures[0].events.start_ns[::50]
    pd.DataFrame({"time_ns": times_ns, "rank": 0, "sm_mhz": 1500}).to_csv(tmp_path / "smi.csv", index=False)
    monkeypatch.setattr(gather, "_PARALLEL_BYTES", 0)
    whole, spooled = both(tmp_path, monkeypatch, scale=8)
    assert_same(whole, spooled)
    assert [finding.ranks for finding in analyze(whole).findings] == [[1]]
    assert analyze(spooled).to_json() == analyze(whole).to_json()


def test_a_full_disk_stops_the_reading_rather_than_skip_the_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "large.csv").write_text(saved())
    (tmp_path / "small.csv").write_text("name,start_ns,duration_ns\nk,1,1\n")
    monkeypatch.setattr(spool, "HELD_ROWS", 100)
    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(InputError, match="No space left on device; set TMPDIR"):
        load([tmp_path], spooling=True)
