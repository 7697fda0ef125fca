import gzip
import os
import subprocess
import sys
import threading

import pytest

from jitterscope.collectors.files import load
from jitterscope.collectors.reading import gather
from jitterscope.events.errors import InputError
from tests.collectors.readers.samples import EXAMPLES, kernel, kineto, rows, write
from tests.command import jitterscope


def trace(duration=5, rank=None, **top):
    return kineto(kernel("gemm", 100, duration), kernel("my_ring", 200, 5), rank=rank, **top)


def identities(recording):
    return recording.job, recording.run, [(capture.source, capture.id) for capture in recording.captures]


def test_ids_come_from_content_and_the_job_from_the_folder(tmp_path):
    write(
        tmp_path,
        {
            "one/a.json": trace(rank=0),
            "one/deep/b.json": trace(rank=1),
            "one/.hidden": "x",
            "two/z": trace(rank=0),
        },
    )
    (tmp_path / "two/y").write_bytes(gzip.compress(trace(rank=1).encode()))
    one = load([tmp_path / "one"])
    assert (one.job, one.warnings, [c.source.roster for c in one.captures]) == ("one", [], [2, 2])
    assert identities(load([tmp_path / "two/z", tmp_path / "two/y"], "one")) == identities(one)
    other_job = load([tmp_path / "two"])
    assert other_job.run == one.run and other_job.captures[0].id != one.captures[0].id
    alone = load([tmp_path / "one/a.json"])
    assert alone.run != one.run and alone.captures[0].id == one.captures[0].id


def test_a_copy_counts_once_unless_its_name_makes_it_another_rank(tmp_path):
    write(tmp_path, {"rank-0.json": trace(), "rank-1.json": trace(), "rank-1 copy.json": trace()})
    recording = load([tmp_path, tmp_path / "rank-0.json"])
    assert [capture.source.rank for capture in recording.captures] == [0, 1]
    assert len({capture.id for capture in recording.captures}) == 2
    assert recording.skipped == {"duplicate_file": 1}


def test_the_captures_of_one_worker_are_one_source_and_given_ranks_avoid_known_ones(tmp_path):
    names = [
        "n1_77.1718000011000.pt.trace.json",
        "n1_77.1718000071000.pt.trace.json",
        "n2_9.1718000011000.pt.trace.json",
    ]
    recording = load(
        [write(tmp_path, {name: trace(n + 1) for n, name in enumerate(names)} | {"x": trace(rank=0)})]
    )
    assert [(c.source.rank, c.source.roster) for c in recording.captures] == [(0, 3), (1, 3), (1, 3), (2, 3)]


def test_one_process_on_two_gpus_is_two_sources(tmp_path):
    recording = load(
        [write(tmp_path, {"a": kineto(kernel("k", 1, 1, device=2), kernel("k", 1, 1, device=3))})]
    )
    assert [(c.source.rank, c.source.gpu) for c in recording.captures] == [(0, "2"), (0, "3")]


def test_long_labels_are_clipped_and_patterns_are_settable(tmp_path):
    recording = load([write(tmp_path, {"a": trace(host_name="h" * 999)})], "j" * 999, comm_patterns=["ring"])
    assert (len(recording.job), len(recording.captures[0].source.host)) == (256, 256)
    assert rows(recording, "kind") == [("COMPUTE",), ("COLLECTIVE",)]


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "nowhere", "nowhere: no such file or folder"),
        ({}, ".", "the folder is empty"),
        ({"a": ""}, "a", "a: the file is empty"),
        ({"a": "hello"}, ".", "a: the format is unknown"),
        ({"a": kineto()}, "a", "no GPU kernels were recorded; record them with torch.profiler"),
        ({"a": kineto(kernel("k", 0, 0))}, "a", "no usable kernels .* no timestamp"),
        ({"a": "time_ns,rank,sm_mhz\n1,0,5\n", "b": "hello"}, ".", "no kernels .*b: the format is unknown"),
    ],
)
def test_with_nothing_to_read_there_is_one_clear_message(tmp_path, files, path, message):
    with pytest.raises(InputError, match=message):
        load([write(tmp_path, files) / path])


def test_links_in_a_circle_dead_links_and_pipes_do_not_stop_a_folder(tmp_path):
    write(tmp_path, {"a": trace(rank=0)})
    (tmp_path / "circle").symlink_to(tmp_path)
    (tmp_path / "dead").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe")
    recording = load([tmp_path])
    assert (len(recording.captures), recording.skipped) == (1, {"unreadable_file": 1})


@pytest.mark.parametrize("threads", [1, 2])
def test_reading_in_parallel_changes_nothing_and_progress_reaches_the_end(tmp_path, monkeypatch, threads):
    write(tmp_path, {f"rank-{n}.json": trace(n + 1) for n in range(4)} | {"bad": "?"})
    serial, told = load([tmp_path]), []
    monkeypatch.setattr(gather, "_PARALLEL_BYTES", 0)
    monkeypatch.setattr(threading, "active_count", lambda: threads)
    parallel = load([tmp_path], progress=lambda *done: told.append(done))
    assert (identities(parallel), parallel.warnings) == (identities(serial), serial.warnings)
    assert rows(parallel, "name", "duration_ns") == rows(serial, "name", "duration_ns")
    assert told == sorted(told) and told[-1] == (sum(path.stat().st_size for path in tmp_path.iterdir()),) * 2


@pytest.mark.parametrize("module", ["jitterscope.readers", "jitterscope.collectors.reading.timeline"])
def test_the_manuals_reader_is_found_through_its_entry_point(tmp_path, module):
    """With the second module it is the reader in the manual of 0.1.0."""
    manual = (
        (EXAMPLES.parent / "formats.md").read_text().replace("from jitterscope.readers", f"from {module}")
    )
    plugin = {
        "my_reader.py": manual.split("```python\n")[1].partition("```")[0],
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/entry_points.txt": "[jitterscope.readers]\nmine = my_reader\nbroken = not_installed\n",
        "run.log": "MYTRACE\nblur 1000 250\nblur 2000 350\n",
    }
    write(tmp_path, plugin)
    done = jitterscope(
        "analyze", "--json", tmp_path / "run.log", env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    assert '"kernel_ns": 600' in done.stdout
    assert "the reader broken (not_installed) does not load" in done.stderr


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, jitterscope; jitterscope.step; print(sorted({'numpy', 'pandas', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
