"""Parquet files that are small only while they are packed."""

from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jitterscope.collectors.files import load
from jitterscope.collectors.readers import kernels_table
from jitterscope.events.errors import InputError
from tests.collectors.readers.samples import rows
from tests.command import jitterscope

KERNELS = {"name": ["a", "b"], "start_ns": [10, 20], "duration_ns": [5, 6]}
MANY = 2**24
POOLS = []
"""A pool must outlive its buffers, and an exception may hold on to those."""


def written(tmp_path, columns, **options):
    pq.write_table(pa.table(columns), tmp_path / "k.parquet", compression="zstd", **options)
    return [tmp_path / "k.parquet"]


def long_lists():
    return pa.ListArray.from_arrays([0, MANY, MANY], np.zeros(MANY, np.int8))


def long_texts():
    return ["a" * 3 * MANY, "b" * 3 * MANY]


@contextmanager
def allocating_under(limit):
    usual, counted = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    POOLS.append(counted)
    pa.set_memory_pool(counted)
    try:
        yield
    finally:
        pa.set_memory_pool(usual)
    assert counted.max_memory() < limit


@pytest.mark.parametrize("cells", [long_lists, long_texts])
def test_a_huge_column_that_is_not_used_is_not_unpacked(tmp_path, cells):
    paths = written(tmp_path, {"notes": cells(), "pair": [{"a": 1, "b": 2}] * 2} | KERNELS)
    with allocating_under(MANY // 2):
        assert rows(load(paths), "name", "duration_ns") == [("a", 5), ("b", 6)]


@pytest.mark.parametrize(
    ("column", "cells", "says"),
    [("grid", long_lists, "8 values in a cell"), ("name", long_texts, "over 1,000 times its size")],
)
def test_a_huge_column_that_is_used_is_refused(tmp_path, column, cells, says):
    with pytest.raises(InputError, match=f"column {column} .*{says}"):
        load(written(tmp_path, KERNELS | {column: cells()}))


def with_long_text(tmp_path, column):
    texts = pa.DictionaryArray.from_arrays(np.zeros(200, np.int32), ["1" * 2**20])
    kernels = {name: cells * 100 for name, cells in KERNELS.items()}
    return written(tmp_path, kernels | {column: texts}, store_schema=False)


@pytest.mark.parametrize("column", ["start_ns", "duration_ns", "step"])
def test_a_long_text_is_not_copied_for_each_row(tmp_path, column):
    paths = with_long_text(tmp_path, column)
    with allocating_under(2 * MANY), pytest.raises(InputError, match=f"{column} holds a text of 1,048,576"):
        load(paths)


def test_a_table_of_runs_has_the_same_limits(tmp_path):
    def refusal(paths):
        done = jitterscope("variability", *paths, "--target", "time_ms")
        assert done.returncode == 2
        return done.stderr

    assert "time_ms holds a text of 1,048,576" in refusal(with_long_text(tmp_path, "time_ms"))
    assert "over 1,000 times its size" in refusal(written(tmp_path, {"time_ms": [1, 2], "x": long_texts()}))


@pytest.mark.parametrize("group_rows", [3, 7, 100])
def test_columns_stay_abreast_over_pieces_and_row_groups(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr(kernels_table, "_PIECE_ROWS", 5)
    table = {"name": [f"k{n}" for n in range(23)], "start_ns": range(1, 24), "duration_ns": range(23)}
    recording = load(written(tmp_path, table, row_group_size=group_rows))
    assert rows(recording, "name", "start_ns", "duration_ns") == list(zip(*table.values(), strict=True))
