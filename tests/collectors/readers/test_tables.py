import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jitterscope.collectors.files import load
from jitterscope.collectors.readers import kernels_table
from jitterscope.collectors.reading import delimited
from jitterscope.collectors.reading.delimited import headers, read_cells
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, pack_dims
from tests.collectors.readers.samples import EPOCH_NS, loaded, rows, write

HEADER = "name,start_ns,duration_ns,rank"
CLEAN = f'{HEADER}\ngemm_µ,1000000,1500,0\n"norm<a, 4>",2000000,1234567,0\ngate,9000000,20,1\n'
WANTED = [("gemm_µ", 1_000_000, 1500), ("norm<a, 4>", 2_000_000, 1_234_567), ("gate", 9_000_000, 20)]
SEMICOLONS = CLEAN.replace(",", ";").replace("a; 4", "a, 4")
SAVED = {
    "tabs in UTF-16": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "Windows-1252 and CRLF": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "CR alone": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "a sep line": "sep=;\n" + SEMICOLONS,
    "a title that names the columns": "name start_ns duration_ns of the run\n\n" + CLEAN,
    "other titles": CLEAN.replace(HEADER, " Name ,Start (ns),DURATION-NS,Rank"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("a,  4", "a, 4"),
    "aligned with spaces": SEMICOLONS.replace(";", "   "),
    "a pasted space": CLEAN.replace("a, 4", "a,\N{NO-BREAK SPACE}4"),
    "a name with no quotes": CLEAN.replace('"', ""),
    "a stray quote": CLEAN.replace("gate", '"gate').replace('"norm<a, 4>"', "norm<a, 4>"),
    "trailing commas": CLEAN.replace(",0\n", ",0,,\n"),
    "an index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "a header again, blanks and a comment": CLEAN.replace("gate", f"\n,,,\n# later\n{HEADER}\ngate"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("1234567", '"1,234,567"'),
    "thousands points": SEMICOLONS.replace("1500", "1.500").replace("1234567", "1.234.567,00"),
    "thousands spaces": SEMICOLONS.replace("1234567", "1\N{NARROW NO-BREAK SPACE}234 567"),
    "exponents and decimals": CLEAN.replace("1000000", "1e6").replace("1500,0", "1500.0,0.0"),
    "units in cells": CLEAN.replace("1500", "1.5 µs").replace("9000000", "9 ms"),
    "microseconds": "name;start_us;duration_us;rank\ngemm_µ;1000;1,5;0\nnorm<a, 4>;2000;1234,567;0\ngate;9000;0,02;1",
}


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_or_typed_table_gives_the_clean_result(tmp_path, how):
    recording = loaded(tmp_path, SAVED[how])
    assert rows(recording, "name", "start_ns", "duration_ns") == WANTED
    assert [capture.source.rank for capture in recording.captures] == [0, 1]
    assert recording.warnings == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SEMICOLONS.replace("1500", "1,500"), "'1,500' in the column duration_ns is ambiguous"),
        (SEMICOLONS.replace("9000000", "1,718E+18"), r"rounded \(1,718E\+18\)"),
        (CLEAN.replace("duration_ns", "duration"), "lacks duration_ns"),
        (CLEAN.replace("rank", "start_ns"), "two columns are named start_ns"),
        (CLEAN.replace("rank", "class"), "the class '0' is not one of"),
        (HEADER, "no GPU kernels"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, text)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("k,#VALUE!,5,0\n", "missing_field"),
        (",7,5,0\n", "missing_field"),
        ("k,7,5,\n", "missing_field"),
        ("Total,12000000,1236087,1\n", "missing_field"),
        ("k,7,5,5,0\n", "malformed"),
        ("k,7,-5,0\n", "negative_duration"),
        (f"k,7,{10**30},0\n", "impossible_duration"),
        ("k,7,5", "cut_off"),
    ],
)
def test_a_bad_row_is_counted_and_the_others_are_read(tmp_path, row, reason):
    recording = loaded(tmp_path, CLEAN + row)
    assert (rows(recording, "name", "start_ns", "duration_ns"), recording.skipped) == (WANTED, {reason: 1})


def cells(folder, text, first):
    (folder / "t.csv").write_text(text)
    file = TraceFile(folder / "t.csv")
    header = next(header for header in headers(file.head) if header.columns[0] == first)
    return [tuple(row.values()) for row in read_cells(file, header).to_pylist()]


@pytest.mark.parametrize("block_bytes", [32, 2**24])
def test_rows_that_are_mended_keep_their_places(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    text = 'a,b\n1\n\n\n2,x\n# note\n3,"y\ny"\n4\n5,z,,\n6,7,8\n\n9,x\nf<1, 2>,x\n10,x\n11\n'
    assert cells(tmp_path, text, "a") == [
        ("1", ""), ("2", "x"), ("3", "y\ny"), ("4", ""), ("5", "z"),
        ("9", "x"), ("f<1, 2>", "x"), ("10", "x"), ("11", ""),
    ]  # fmt: skip


def test_a_table_may_have_one_column(tmp_path):
    assert cells(tmp_path, "My clocks\nGPU MHz\n306\n\n665,6\n", "gpu_mhz") == [("306",), ("665,6",)]


def test_times_that_kept_only_fifteen_digits_get_a_warning(tmp_path):
    text = "name,start_ns,duration_ns\n" + "".join(f"k,{EPOCH_NS + n * n * 10_000},7\n" for n in range(9))
    assert "rounded to 15 digits" in loaded(tmp_path, text).warnings[0]


def test_a_size_may_give_its_own_unit(tmp_path):
    sizes = {"4 MiB": 4 * 2**20, "1.5kB": 1500, "2 GB": 2 * 10**9, "12 B": 12, "7": 7}
    lines = [f"gemm,{row + 1}000,5,{size}\n" for row, size in enumerate(sizes)]
    recording = loaded(tmp_path, "name,start_ns,duration_ns,bytes\n" + "".join(lines))
    assert recording.captures[0].events.value.tolist() == list(sizes.values())


def test_the_optional_columns(tmp_path):
    recording = loaded(
        tmp_path,
        "name,start_ns,duration_ns,class,stream,grid,step,launch_ns,bytes,group\n"
        "ncclish,10,1,compute,7,64x2x1,3,5,,stage 1\n"
        "forward-send,20,1,Comm,side,8,3,,4096,stage 1\n"
        "wait for dataloader,30,1,host,,,4,,,stage 1\n"
        "gc,40,1,host,,,,,,stage 1\n"
        "Memcpy HtoD,50,1,,7,,4,,64,stage 1\n"
        "get_batch_kernel,60,1,,7,,4,,,stage 1\n",
    )
    assert rows(recording, "kind", "stream", "grid", "step", "launch_ns", "value") == [
        ("COMPUTE", 7, pack_dims(64, 2), 3, 5, 0),
        ("P2P", 8, 8, 3, NO_TIME, 4096),
        ("LOADER", -1, 0, 4, NO_TIME, 0),
        ("RANGE", -1, 0, -1, NO_TIME, 0),
        ("COPY", 7, 0, 4, NO_TIME, 64),
        ("COMPUTE", 7, 0, 4, NO_TIME, 0),
    ]
    assert recording.captures[0].source.group == "stage 1"


def test_parquet_of_any_types_and_in_any_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels_table, "_PIECE_ROWS", 2)
    table = {
        "name": pa.array(["a", "b", None, "c"]).dictionary_encode(),
        "start_ns": pa.array([4, 3, 2, 1], pa.timestamp("us")),
        "duration_ns": [1.0, 2.0, 3.0, 4.0],
        "rank": pa.array([1, 1, 1, 1], pa.uint8()),
        "grid": [[2, 3, 1]] * 4,
        "stream": ["aux", "aux", "main", "main"],
        "step": [None, 2, 2, 2],
    }
    pq.write_table(pa.table(table), tmp_path / "any")
    recording, grid = load([tmp_path]), pack_dims(2, 3)
    assert rows(recording, "name", "start_ns", "duration_ns", "grid", "stream", "step") == [
        ("c", 1000, 4, grid, 1, 2),
        ("b", 3000, 2, grid, 0, 2),
        ("a", 4000, 1, grid, 0, -1),
    ]
    assert recording.skipped == {"missing_field": 1}


def test_loading_tables_does_not_import_pandas(tmp_path):
    write(
        tmp_path,
        {"a.csv": SAVED["thousands points"] + "k;;;\nk;5\n", "t.csv": "time_ns,rank,sm_mhz\n5,0,1410.5\n"},
    )
    pq.write_table(
        pa.table({"name": ["k"], "start_ns": [1.5], "duration_ns": [2], "rank": [2]}), tmp_path / "b"
    )
    code = "import sys, pathlib, jitterscope.collectors.files as f; r = f.load([pathlib.Path(sys.argv[1])]); "
    code += "print(len(r.captures), 'pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "3 False\n"


def test_an_optional_cell_that_is_no_number_gets_one_warning(tmp_path):
    recording = loaded(
        tmp_path, "name,start_ns,duration_ns,step\nk,1,1,about 7\nk,3,1,ca. 8\nk,5,1,n/a\nk,7,1,9\n"
    )
    assert rows(recording, "step") == [(-1,), (-1,), (-1,), (9,)]
    (warning,) = recording.warnings
    assert "'about 7' in the column step is no number" in warning
