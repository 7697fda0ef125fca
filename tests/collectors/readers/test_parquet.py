"""Parquet files that are small only while they are packed."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jitterscope.collectors.files import load
from jitterscope.collectors.readers import kernels_table
from jitterscope.events.errors import InputError
from tests.collectors.readers.samples import rows

KERNELS = {"name": ["a", "b"], "start_ns": [10, 20], "duration_ns": [5, 6]}
MANY = 2**24


def written(tmp_path, columns, **options):
    pq.write_table(pa.table(columns), tmp_path / "k.parquet", compression="zstd", **options)
    return [tmp_path / "k.parquet"]


def long_lists():
    return pa.ListArray.from_arrays([0, MANY, MANY], np.zeros(MANY, np.int8))


def long_texts():
    return ["a" * 3 * MANY, "b" * 3 * MANY]


@pytest.mark.parametrize("cells", [long_lists, long_texts])
def test_a_huge_column_that_is_not_used_is_not_unpacked(tmp_path, cells):
    paths = written(tmp_path, {"notes": cells(), "pair": [{"a": 1, "b": 2}] * 2} | KERNELS)
    usual, counted = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    pa.set_memory_pool(counted)
    try:
        assert rows(load(paths), "name", "duration_ns") == [("a", 5), ("b", 6)]
    finally:
        pa.set_memory_pool(usual)
    assert counted.max_memory() < MANY // 2


@pytest.mark.parametrize(
    ("column", "cells", "says"),
    [("grid", long_lists, "8 values in a cell"), ("name", long_texts, "over 1,000 times its size")],
)
def test_a_huge_column_that_is_used_is_refused(tmp_path, column, cells, says):
    with pytest.raises(InputError, match=f"column {column} .*{says}"):
        load(written(tmp_path, KERNELS | {column: cells()}))


def test_a_long_text_is_not_copied_for_each_row(tmp_path):
    texts = pa.DictionaryArray.from_arrays(np.zeros(2000, np.int32), ["1" * 2**20])
    with pytest.raises(InputError, match="start_ns holds a text of 1,048,576 characters"):
        load(written(tmp_path, {"name": ["a"] * 2000, "start_ns": texts, "duration_ns": [1] * 2000}))


@pytest.mark.parametrize("group_rows", [3, 7, 100])
def test_columns_stay_abreast_over_pieces_and_row_groups(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr(kernels_table, "_PIECE_ROWS", 5)
    table = {"name": [f"k{n}" for n in range(23)], "start_ns": range(1, 24), "duration_ns": range(23)}
    recording = load(written(tmp_path, table, row_group_size=group_rows))
    assert rows(recording, "name", "start_ns", "duration_ns") == list(zip(*table.values(), strict=True))
