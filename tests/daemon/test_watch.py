import asyncio
import gzip
import resource
import shutil
from pathlib import Path

import pandas as pd
import pytest

from jitterscope.daemon.watch import reader
from jitterscope.daemon.watch.seen import Entry, Seen
from jitterscope.daemon.watch.settling import Settling, scan
from jitterscope.daemon.watch.watcher import Watcher
from jitterscope.events.errors import InputError
from tests.daemon.samples import write_tables
from tests.daemon.serving import api, embedded, total, until

A, B, OTHER = Path("job/a"), Path("job/b"), Path("other/a")


def watching(root):
    return embedded(root / "data", watcher=Watcher(root, root / "data", settle_s=0.2))


def files(daemon, result):
    return total(daemon.url, "watched_files_total", result=result)


def test_a_folder_waits_for_its_slowest_file():
    settling = Settling(3)
    assert settling.runs({A: (5, 0), B: (1, 0), OTHER: (5, 0)}, 0) == []
    assert settling.runs({A: (5, 0), B: (2, 1), OTHER: (5, 0)}, 3) == [{OTHER: (5, 0)}]
    assert settling.runs({A: (5, 0), B: (2, 1)}, 5.9) == []
    assert settling.runs({A: (5, 0), B: (2, 1)}, 6) == [{A: (5, 0), B: (2, 1)}]


def test_a_file_that_never_rests_does_not_hold_its_folder_for_ever():
    settling = Settling(3)
    runs = [settling.runs({A: (5, 0), B: (now, now)}, now) for now in range(61)]
    assert runs == [[]] * 60 + [[{A: (5, 0)}]]


def test_only_finished_regular_files_are_seen(tmp_path):
    for name in ("a/b/trace.json", ".hidden/x", "a/.x.json", "a/x.json.tmp", "data/log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to("nowhere")
    assert list(scan(tmp_path, tmp_path / "data")) == [tmp_path / "a/b/trace.json"]


def test_a_folders_files_are_one_run_and_are_remembered(tmp_path, caplog):
    paths = write_tables(tmp_path / "llm", slow_rank=1)
    (tmp_path / "llm/notes.txt").write_text("not a trace\n")
    (tmp_path / "llm/cut.parquet").write_text("PAR1 and no more")
    with watching(tmp_path) as daemon:
        until(lambda: files(daemon, "taken"))
        assert (files(daemon, "taken"), files(daemon, "bad")) == (4, 2)
        assert total(daemon.url, job_name="llm") == 1440
        assert [(one["job"], one["ranks"]) for one in api(daemon.url, "findings")] == [("llm", [1])]
    shutil.copy(paths[0], tmp_path / "llm/copy.csv")
    with paths[1].open("a") as grown:
        grown.write("gemm,99000000000,5,1,7,120\n")
    (tmp_path / "llm/notes.txt").write_text("still not a trace\n")
    write_tables(tmp_path / "llm", ranks=2, steps=10, seed=1, prefix="later")
    with watching(tmp_path) as daemon:
        until(lambda: files(daemon, "taken"))
        assert [files(daemon, result) for result in ("taken", "duplicate", "bad")] == [2, 1, 1]
        assert (total(daemon.url), total(daemon.url, "skipped_total")) == (1440 + 60, 0)
    assert [caplog.text.count(word) for word in ("notes.txt", "cut.parquet", "rank1.csv has grown")] == [
        1,
        1,
        1,
    ]


def test_a_bad_file_is_taken_once_it_is_mended(tmp_path):
    (tmp_path / "llm").mkdir()
    (tmp_path / "llm/rank0.csv").touch()
    with watching(tmp_path) as daemon:
        until(lambda: files(daemon, "bad"))
        write_tables(tmp_path / "llm", ranks=1, steps=10)
        until(lambda: total(daemon.url) == 30)


def test_a_missing_folder_stops_the_start(tmp_path):
    with pytest.raises(InputError, match=r"cannot watch.*No such file"):
        watching(tmp_path / "absent").start()


def test_files_whose_reader_is_terminated_are_not_bad_and_are_tried_again(tmp_path, monkeypatch, caplog):
    start, children = asyncio.create_subprocess_exec, []

    async def terminate_the_first(*command, **options):
        children.append(await start(*command, **options))
        if len(children) == 1:
            children[0].terminate()
        return children[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", terminate_the_first)
    monkeypatch.setattr("jitterscope.daemon.watch.watcher._RETRY_S", 0.1)
    write_tables(tmp_path / "llm")
    with watching(tmp_path) as daemon:
        until(lambda: files(daemon, "taken"))
        assert (files(daemon, "taken"), files(daemon, "bad"), total(daemon.url)) == (4, 0, 1440)
    assert "ended by signal 15" in caplog.text


def test_a_temporary_folder_with_no_room_is_no_fault_of_the_files(tmp_path, monkeypatch):
    start, path = asyncio.create_subprocess_exec, tmp_path / "kernels.parquet.gz"

    def with_no_room(*command, **options):
        return start(
            *command, **options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
        )

    async def messages():
        return [message async for message in reader.read([path], "job", ())]

    table = pd.DataFrame({"name": ["k"], "start_ns": [1], "duration_ns": [1]})
    path.write_bytes(gzip.compress(table.to_parquet()))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(asyncio, "create_subprocess_exec", with_no_room)
    with pytest.raises(OSError, match="File too large; set TMPDIR"):
        asyncio.run(messages())


def test_a_good_file_that_was_once_left_out_is_taken_after_a_restart(tmp_path):
    (path,) = write_tables(tmp_path / "llm", ranks=1, steps=10)
    (tmp_path / "data").mkdir()
    seen = Seen(tmp_path / "data/watched")
    seen.put(path, Entry(scan(tmp_path, tmp_path / "data")[path], warned=True))
    seen.save()
    with watching(tmp_path) as daemon:
        until(lambda: total(daemon.url) == 30)
