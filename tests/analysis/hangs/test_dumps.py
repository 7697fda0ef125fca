import gzip
import json
import pickle
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterscope.analysis.hangs import analyze_dumps
from jitterscope.collectors.flight_recorder import folder, plain_pickle
from jitterscope.events.errors import InputError
from tests.collectors.readers.samples import EPOCH_NS
from tests.command import jitterscope

GROUPS = {"0": ("default_pg", [0, 1, 2, 3]), "1": ("pp", [0, 2]), "2": ("pp", [1, 3])}


def entry(name, number, state="scheduled", group="0", size=8, at_s=0, **more):
    p2p = name.startswith(("send", "recv", "coalesced"))
    return {
        "process_group": (group, GROUPS[group][0]),
        "collective_seq_id": 0 if p2p else number,
        "p2p_seq_id": number if p2p else 0,
        "profiling_name": f"nccl:{name}",
        "time_created_ns": EPOCH_NS + at_s * 10**9,
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "state": state,
        "retired": state == "completed",
        "is_p2p": p2p,
        "frames": [{"name": f"call_{number}", "filename": "train.py", "line": number}],
        **more,
    }


def done(*numbers, **more):
    return [entry("all_reduce", number, "completed", **more) for number in numbers]


WAITING = [*done(4, 5), entry("all_reduce", 6)]


def write(path, by_rank, encode=pickle.dumps):
    for rank, entries in by_rank.items():
        config = {
            name: {"name": name, "desc": desc, "ranks": str(ranks)}
            for name, (desc, ranks) in GROUPS.items()
            if rank in ranks
        }
        content = {"version": "2.10", "pg_config": config, "pg_status": {}, "entries": entries}
        (path / f"trace_{rank}").write_bytes(encode(content))
    return path


def analyzed(path):
    return analyze_dumps(folder.load(folder.separate([path])[0]), "job")


def blame(path):
    return [(finding.ranks, finding.cause) for finding in analyzed(path).findings]


@pytest.mark.parametrize(
    ("case", "expected"), [("gpu-error", ([12, 14], "device")), ("stuck-host", ([9, 14], "host"))]
)
def test_real_failures_name_the_ranks_that_their_authors_broke(corpus, case, expected):
    assert blame(corpus / "hangs" / case) == [expected]


@pytest.mark.parametrize(("case", "broken"), [("gpu-error", {12, 14}), ("stuck-host", {9, 14})])
def test_any_one_real_dump_may_be_missing(corpus, case, broken):
    paths = folder.separate([corpus / "hangs" / case])[0]
    for gone in range(16):
        analysis = analyze_dumps(folder.load([p for p in paths if p.name != f"_dump_{gone}"]), "job")
        assert broken <= set(analysis.findings[0].ranks) <= {*broken, gone}
        assert analysis.dumps.missing == [gone]


@pytest.mark.parametrize(
    "encode",
    [
        lambda content: pickle.dumps(content, 2),
        lambda content: gzip.compress(pickle.dumps(content, 5)),
        lambda content: json.dumps(content, sort_keys=True).encode(),
        lambda content: json.dumps(content, indent=2).encode("utf-16"),
    ],
)
def test_a_rank_that_never_launched_is_named_with_its_frames(tmp_path, encode):
    (finding,) = analyzed(
        write(tmp_path, {0: WAITING, 1: WAITING, 2: done(4, 5), 3: WAITING}, encode)
    ).findings
    assert (finding.kind, finding.ranks, finding.cause) == ("hang", [2], "host")
    assert finding.evidence["communicator"] == "0:default_pg"
    assert finding.evidence["frames"] == ["call_5 (train.py:5)"]
    assert finding.evidence["waiting_frames"] == ["call_6 (train.py:6)"]


def batch(number, state, group, *transfers):
    closing = entry("coalesced", number, state, group)
    return [*(entry(name, number, group=group) for name in transfers), closing]


EARLIER_BATCH = batch(1, "completed", "1", "send 0->1", "recv 0<-1")
CASES = {
    "all in one operation": ([WAITING] * 4, [([], "network")]),
    "another operation": ([WAITING] * 3 + [[*done(5), entry("broadcast", 6)]], [([3], "host")]),
    "another size": ([[entry("all_reduce", 6, size=9)]] + [WAITING] * 3, [([0], "host")]),
    "left behind": ([WAITING] + [[*done(6), entry("all_reduce", 7)]] * 3, [([0], "device")]),
    "not started": ([WAITING] + [[entry("all_reduce", 6, "started")]] * 3, [([0], "device")]),
    "timed out and retired": ([[entry("all_reduce", 6, retired=True)]] * 3 + [done(5)], [([3], "host")]),
    "ring wrapped": ([WAITING] * 3 + [[entry("all_reduce", 9, "completed", "2")]], [([3], "host")]),
    "through a pipeline": (
        [[entry("recv 0<-1", 9, group="1")], WAITING, done(5), WAITING],
        [([2], "host")],
    ),
    "coalesced": (
        [[*EARLIER_BATCH, *batch(2, "scheduled", "1", "send 0->1", "recv 0<-1")], [], [], []],
        [([2], "host")],
    ),
    "finished batches": ([EARLIER_BATCH, done(5), done(5), done(5)], []),
    "finished batches, only the unfinished entries": ([EARLIER_BATCH[:2], [], [], []], []),
    "healthy": ([done(4, 5)] * 4, []),
    "dumped in turn while running": ([WAITING] + [[*done(8, 9), entry("all_reduce", 10)]] * 3, []),
    "dumped at once while running": (
        [
            [
                entry("all_reduce", 5, "completed", retired=False, time_discovered_completed_ns=EPOCH_NS),
                WAITING[-1],
            ]
        ]
        * 4,
        [],
    ),
    "a dump of an earlier attempt": ([done(2, at_s=-9000)] + [WAITING] * 3, [([0], "unexplained")]),
    "no dump": ([WAITING] * 3, [([3], "unexplained")]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_dump_gets_its_blame(tmp_path, case):
    entries, expected = CASES[case]
    assert blame(write(tmp_path, dict(enumerate(entries)))) == expected


def test_old_dumps_have_one_count_and_bare_names(tmp_path):
    for rank, last in enumerate([3, 2, 3]):
        entries = [
            {"process_group": 0, "seq_id": n, "profiling_name": "nccl:all_reduce", "state": state}
            for n, state in list(enumerate(["completed", "completed", "scheduled"], 1))[:last]
        ]
        (tmp_path / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(entries))
    assert blame(tmp_path) == [([1], "host")]


def test_a_job_with_missing_dumps_is_not_called_healthy(tmp_path):
    analysis = analyzed(write(tmp_path, {0: done(5), 1: done(5)}))
    assert analysis.verdict.startswith("Cannot tell")
    assert analysis.skipped == {"missing_dump": 2}


@pytest.mark.parametrize("kept", [0, 1, 200])
def test_a_cut_off_dump_is_said(tmp_path, kept):
    path = write(tmp_path, dict.fromkeys(range(4), WAITING)) / "trace_1"
    path.write_bytes(path.read_bytes()[:kept])
    analysis = analyzed(tmp_path)
    assert (analysis.findings[0].ranks, analysis.dumps.unreadable) == ([1], [1])
    assert "the dump is cut off or unreadable for rank 1" in analysis.warnings


def test_a_pickle_that_calls_a_function_is_refused_and_not_run(tmp_path):
    class Call:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    (tmp_path / "trace_0").write_bytes(pickle.dumps({"pg_config": {}, "entries": [Call()]}))
    with pytest.raises(InputError, match="nothing in it was run"):
        analyzed(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.", "neither a string"),
        (b"\x80\x02X\xff\xff\xff\x7f.", "cut off"),
        (b"\x80\x02" + b"N" * 300_000, "limit"),
    ],
    ids=["nested key", "long string", "many instructions"],
)
def test_a_pickle_is_bounded(monkeypatch, content, cause):
    monkeypatch.setattr(plain_pickle, "MAX_INSTRUCTIONS", 200_000)
    with pytest.raises(InputError, match=cause):
        plain_pickle.loads(content)


_PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64) | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
)


@given(_PLAIN, st.integers(2, 5))
def test_plain_values_load_as_python_wrote_them(value, protocol):
    assert plain_pickle.loads(pickle.dumps([value, value], protocol)) == [value, value]


def test_analyze_exits_0_with_the_finding(tmp_path):
    write(tmp_path, {0: WAITING, 1: done(5), 2: WAITING, 3: WAITING})
    (tmp_path / "train.log").write_text("step 5")
    result = jitterscope("analyze", tmp_path, "--json", "--html", tmp_path / "page.html")
    assert result.returncode == 0
    assert json.loads(result.stdout)["findings"][0]["ranks"] == [1]
    assert "rank 1 stopped on the host" in (tmp_path / "page.html").read_text()


def test_dumps_beside_kernels_add_their_finding(tmp_path):
    write(tmp_path, {0: WAITING, 1: done(5), 2: WAITING, 3: WAITING})
    (tmp_path / "kernels.csv").write_text("name,start_ns,duration_ns\ngemm,10,5")
    out = jitterscope("analyze", tmp_path).stdout
    assert "rank 1 stopped on the host" in out
    assert "gemm" in out
