"""Communicators, peers, hosts, replicas, declared work, and the ranges over gaps."""

from pathlib import Path

import pytest

import jitterscope
from jitterscope.collectors.files import load
from jitterscope.collectors.reading.gaps import RANGES_PER_GAP
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import Kind
from tests.collectors.readers.samples import host, kernel, kineto, launch, loaded, nsys, rows

TABLE = """name,start_ns,duration_ns,rank,host,replica,communicator,peer,bytes,tokens,context,prefill
gemm,10,5,0,a,r0,,,,8,900,0
my_send,20,5,0,,r0,pp,1,64,8,900,0
ncclAllReduce,20,5,1,b,r0,dp,,32,,,
gemm,10,5,2,b,r1,,,,3,3,3
"""
LABELS = ("kind", "communicator", "peer", "value", "tokens", "context", "prefill")
ALL_GATHER = {
    "In msg nelems": 10,
    "Out msg nelems": 40,
    "dtype": "Float",
    "Process Group Name": "3",
    "Process Group Description": "dp",
    "Process Group Ranks": "[0, 2, ..., 6]",
    "Group size": 4,
}
SEND = {"In msg nelems": 4, "dtype": "Half", "Process Group Name": "5", "Dst Rank": 1}
GROUPS = kineto(
    launch(1, 1),
    kernel("ncclDevKernel_AllGather", 10, 5, 1, **ALL_GATHER),
    host("record_param_comms", 4, 5, **SEND),
    launch(5, 2),
    launch(7, 3, dur=1),
    kernel("ncclDevKernel_SendRecv", 20, 5, 2),
    kernel("gemm", 30, 5, 3),
    distributedInfo={"rank": 0, "pg_config": [{"pg_name": "5", "pg_desc": "undefined", "ranks": [0, 1]}]},
)
SERVER = kineto(
    host("execute_context_1(20)_generation_2(2)", 100, 50, "user_annotation"),
    host("step[DECODE bs=3 g_sk=70]", 200, 50, "user_annotation"),
    host("step[DECODE bs=3 g_sk=70]", 201, 40, "user_annotation"),
    *(launch(at, at) for at in (50, 110, 160, 210)),
    *(kernel("gemm", at + 300, 5, at) for at in (50, 110, 160, 210)),
)


def test_a_table_gives_every_label(tmp_path):
    recording = loaded(tmp_path, TABLE)
    sources = [capture.source for capture in recording.captures]
    assert [(s.rank, s.host, s.replica, s.roster) for s in sources] == [
        (0, "a", "r0", 3),
        (1, "b", "r0", 3),
        (2, "b", "r1", 3),
    ]
    assert rows(recording, *LABELS) == [
        ("COMPUTE", None, -1, 0, 8, 900, 0),
        ("P2P", "pp", 1, 64, 8, 900, 0),
        ("COLLECTIVE", "dp", -1, 32, -1, -1, -1),
        ("COMPUTE", None, -1, 0, 3, 3, 3),
    ]


def test_replicas_that_each_count_from_0_are_numbered_over_the_job(tmp_path):
    lines = [f"nccl_send,10,5,{rank},{replica},pp,{1 - rank}" for replica in "ab" for rank in (0, 1)]
    recording = loaded(
        tmp_path, "\n".join(["name,start_ns,duration_ns,rank,replica,communicator,peer", *lines])
    )
    assert [(c.source.rank, c.source.replica) for c in recording.captures] == list(enumerate("aabb"))
    assert rows(recording, "communicator", "peer") == [("a/pp", 1), ("a/pp", 0), ("b/pp", 3), ("b/pp", 2)]
    assert "numbered over the whole job" in recording.warnings[0]


def test_replicas_need_no_rank(tmp_path):
    recording = loaded(tmp_path, "name,start_ns,duration_ns,replica\nk,10,5,x\nk,11,5,y\nk,20,5,x")
    assert [(c.source.rank, c.source.replica, len(c.events)) for c in recording.captures] == [
        (0, "x", 2),
        (1, "y", 1),
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("duration_us,tokens\n2,8\n3,9", [(1, 2000, 0, 8), (2001, 3000, 1, 9)]),
        ("step,duration_us,tokens\n6,2,8\n5,3,9", [(1, 3000, 5, 9), (3001, 2000, 6, 8)]),
        ("start_us,duration_us,tokens\n9,2,8\n4,3,9", [(4000, 3000, 0, 9), (9000, 2000, 1, 8)]),
    ],
)
def test_a_log_of_steps_with_their_work_loads(tmp_path, table, expected):
    assert rows(loaded(tmp_path, table), "start_ns", "duration_ns", "step", "tokens") == expected


def test_kernels_that_lack_their_names_are_not_taken_for_steps(tmp_path):
    with pytest.raises(InputError, match="it lacks name"):
        loaded(tmp_path, "start_ns,duration_ns,stream,tokens\n10,5,7,8")


def test_process_groups_come_from_the_kernel_or_its_operator(tmp_path):
    recording = loaded(tmp_path, GROUPS)
    assert rows(recording, "communicator", "peer", "value") == [("3:dp", -1, 160), ("5", 1, 8), (None, -1, 0)]
    assert recording.captures[0].members == {"3:dp": [0, 2, 4, 6], "5": [0, 1]}


def test_groups_of_one_name_and_other_ranks_are_told_apart(tmp_path):
    for rank in (0, 2):
        args = {"Process Group Name": "1", "Process Group Ranks": f"[{rank}, {rank + 1}]"}
        (tmp_path / f"{rank}.json").write_text(kineto(kernel("nccl", 10, 5, **args), rank=rank))
    recording = load([tmp_path])
    assert [capture.members for capture in recording.captures] == [{"1@0": [0, 1]}, {"1@2": [2, 3]}]
    assert rows(recording, "communicator") == [("1@0",), ("1@2",)]


@pytest.mark.parametrize("ranks", [[0, 2], [0, 2, 4, 6]])
def test_a_list_of_ranks_stays_whole_beside_an_odd_argument(tmp_path, ranks):
    args = {"Process Group Name": "1", "Process Group Ranks": ranks, "grid": [8]}
    assert loaded(tmp_path, kineto(kernel("nccl", 10, 5, **args))).captures[0].members == {"1": ranks}


def test_kernels_take_the_iteration_that_launched_them(tmp_path):
    recording = loaded(tmp_path, SERVER)
    assert recording.captures[0].source.kind == "server"
    assert rows(recording, "step", "tokens", "context", "prefill") == [
        (-1, -1, -1, -1),
        (0, 22, -1, 20),
        (0, 22, -1, 20),
        (1, 3, 70, 0),
    ]


def test_nvtx_marks_give_iterations(tmp_path):
    thread = (1 << 48 | 200 << 24) + 5
    marks = [(100, 190, 59, "step[EXTEND bs=1 toks=9]", thread), (200, 290, 59, "step[DECODE bs=1]", thread)]
    recording = load([nsys(tmp_path / "a", NVTX_EVENTS=["start end eventType text globalTid", *marks])])
    assert rows(recording, "step", "tokens")[:2] == [(0, 9), (1, 1)]


def test_only_named_ranges_over_long_gaps_are_carried(tmp_path):
    trace = kineto(
        host("ProfilerStep#1", 1, 9000, "user_annotation"),
        host("forward", 10, 2000, "user_annotation"),
        host("log_metrics", 2100, 4000, "user_annotation"),
        host("aten::item", 2200, 3000),
        kernel("gemm", 10, 2000),
        kernel("gemm", 7000, 2000),
    )
    assert [name for name, kind in rows(loaded(tmp_path, trace), "name", "kind") if kind == "RANGE"] == [
        "log_metrics"
    ]


def test_the_ranges_over_a_gap_are_bounded(tmp_path):
    nested = [host(f"level {n}", 1000 + n, 9000 - 2 * n, "user_annotation") for n in range(100)]
    recording = loaded(tmp_path, kineto(*nested, kernel("gemm", 10, 2000), kernel("gemm", 7000, 2000)))
    assert recording.captures[0].events.are(Kind.RANGE).sum() == RANGES_PER_GAP
    assert ("level 99",) in rows(recording, "name")


def test_a_trace_has_the_columns(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    send = jitterscope.read(tmp_path).filter(name="my_send").events.iloc[0]
    columns = ["communicator", "peer", "bytes", "host", "replica", "tokens", "context", "prefill"]
    assert send[columns].tolist() == ["pp", 1, 64, "a", "r0", 8, 900, 0]


@pytest.mark.parametrize("content", [TABLE, GROUPS, SERVER], ids=["table", "groups", "server"])
@pytest.mark.parametrize("writer", ["to_parquet", "to_chrome"])
def test_converting_keeps_the_labels(tmp_path, content, writer):
    def labels(recording):
        about = [(c.source.host, c.source.replica, c.source.kind, c.members) for c in recording.captures]
        return about, rows(recording, "step", *LABELS)

    original = loaded(tmp_path, content)
    getattr(jitterscope.read(tmp_path / "file"), writer)(tmp_path / "converted")
    assert labels(load([tmp_path / "converted"])) == labels(original)


@pytest.mark.parametrize("form", ["parquet", "json"])
@pytest.mark.parametrize(("version", "communicator"), [(1, None), (2, "pp")])
def test_each_version_of_converted_files_opens(form, version, communicator):
    """They were made of TABLE, version 1 by the release 0.1.0."""
    recording = load([Path(__file__).with_name("converted") / f"version-{version}.{form}"])
    assert [capture.source.rank for capture in recording.captures] == [0, 1, 2]
    assert rows(recording, "name", "value", "communicator")[1] == ("my_send", 64, communicator)
