import gzip
import json

import pytest

from jitterscope.collectors.reading import file as trace_file
from jitterscope.events.errors import InputError
from jitterscope.events.table import NO_TIME, unpack_dims
from tests.collectors.readers.samples import EPOCH_NS, host, kernel, kineto, launch, loaded, rows

MANY = [kernel(f"k{n}", 100 + 10 * n, n, n + 1, grid=[n, 1, 1]) for n in range(1, 41)]
WHOLE = [(f"k{n}", n * 1000) for n in range(1, 41)]


@pytest.fixture(params=[64, 1000, 2**20])
def any_chunk_size(request, monkeypatch):
    monkeypatch.setattr(trace_file, "CHUNK_BYTES", request.param)


def test_epoch_times_are_exact_to_the_nanosecond(tmp_path):
    text = kineto(kernel("k", 1, 0.224)).replace('"ts": 1,', '"ts": 1718000002792285.701,')
    assert rows(loaded(tmp_path, text), "start_ns", "duration_ns") == [(1718000002792285701, 224)]


def test_the_base_time_and_the_rank_may_follow_the_events(tmp_path, any_chunk_size):
    devices = [{"name": "V100", "id": 1}, {"name": "A100", "id": 0}]
    text = kineto(
        *MANY,
        rank=5,
        baseTimeNanoseconds=EPOCH_NS,
        deviceProperties=devices,
        host_name="n7",
        cuda_runtime_version=12040,
    )
    recording = loaded(tmp_path, text)
    source = recording.captures[0].source
    assert (source.rank, source.host, source.gpu, source.model) == (5, "n7", "0", "A100")
    assert rows(recording, "start_ns")[0] == (EPOCH_NS + 110_000,)
    assert recording.setup == {"gpu_model": "A100", "ranks": "1", "cuda": "12040"}


def test_work_belongs_to_the_step_and_the_innermost_operator_that_launched_it(tmp_path):
    events = [
        *(host(f"ProfilerStep#{number}", ts, 100, "user_annotation") for number, ts in ((4, 100), (5, 200))),
        host("ProfilerStep#9", 150, 500, "gpu_user_annotation"),
        host("outer", 110, 50),
        host("inner", 120, 10),
        host("backward", 205, 20, tid=2),
        *(
            launch(ts, n, tid)
            for n, (ts, tid) in enumerate([(90, 1), (125, 1), (140, 1), (206, 1), (210, 2)], 1)
        ),
        *(kernel("k", 300 + n, 1, n) for n in range(1, 7)),
    ]
    assert rows(loaded(tmp_path, kineto(*events)), "launch_ns", "step", "operator") == [
        (90_000, -1, None),
        (125_000, 4, "inner"),
        (140_000, 4, "outer"),
        (206_000, 5, None),
        (210_000, 5, "backward"),
        (NO_TIME, 5, None),
    ]


@pytest.mark.parametrize(
    ("names", "steps"),
    [(["iter 3", "iter 4"], [3, 4]), (["layer 3", "layer 4"], [-1, -1]), (["batch 1", "batch 0"], [-1, -1])],
)
def test_other_ranges_mark_steps_only_if_they_number_iterations(tmp_path, names, steps):
    ranges = [host(name, 100 * n, 50, "user_annotation") for n, name in enumerate(names, 1)]
    text = kineto(*ranges, launch(110, 1), launch(210, 2), kernel("k", 300, 1, 1), kernel("k", 310, 1, 2))
    assert [step for (step,) in rows(loaded(tmp_path, text), "step")] == steps


def test_repeated_correlations_find_the_latest_launch_before_them(tmp_path):
    events = [event for at in (300, 100, 200) for event in (launch(at, 1), kernel("k", at + 9, 1, 1))]
    assert rows(loaded(tmp_path, kineto(*events)), "launch_ns") == [(100_000,), (200_000,), (300_000,)]


def test_kinds_sizes_and_shapes(tmp_path):
    events = [
        host("enumerate(DataLoader)#_Iter.__next__", 1, 1, "user_annotation"),
        host("aten::mm", 2, 1),
        launch(3, 9, name="cudaMalloc"),
        kernel("Memcpy HtoD", 4, 1, cat="gpu_memcpy", bytes=96),
        kernel("ncclKernel_AllReduce", 5, 1, **{"In msg nelems": 10, "dtype": "BFloat16"}),
        kernel("ncclKernel_SendRecv", 6, 1),
        kernel("memset rows", 7, 1, grid=[8, 16, 5]),
    ]
    recording = loaded(tmp_path, kineto(*events))
    kinds = [("LOADER", 0), ("ALLOCATOR", 0), ("COPY", 96), ("COLLECTIVE", 20), ("P2P", 0), ("COMPUTE", 0)]
    assert rows(recording, "kind", "value") == kinds
    assert unpack_dims(rows(recording, "grid")[-1][0]) == (8, 16, 5)


def _between(extra):
    return lambda text: text.replace(
        '{"ph": "X", "cat": "kernel", "name": "k20"', extra + '{"ph": "X", "cat": "kernel", "name": "k20"'
    )


HARMLESS = {
    "indented with sorted keys": lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True),
    "in UTF-16": lambda text: text.encode("utf-16"),
    "in two gzip members": lambda text: (
        gzip.compress(text[:999].encode()) + gzip.compress(text[999:].encode())
    ),
    "in many gzip members": lambda text: b"".join(gzip.compress(letter.encode()) for letter in text),
    "after a log line": lambda text: "STAGE: Completed\n" + text,
    "with no commas between events": lambda text: text.replace("}}, {", "}}{"),
    "with doubled and trailing commas": lambda text: text.replace("}}, {", "}},,{").replace("}}]", "}},]"),
    "with NaN in every event": lambda text: text.replace('"device"', '"x": NaN, "y": -nan(ind), "device"'),
    "with numbers as strings": lambda text: text.replace('"dur": 7,', '"dur": "7",').replace(
        '"stream": 7', '"stream": "7"'
    ),
    "with events inside an argument": _between(
        '{"ph": "i", "args": {"a": [{"name": "]"}, {"name": "x"}, {"cat": 1}]}},'
    ),
    "with an event inside a name": _between(json.dumps(host(json.dumps(MANY[:3]), 1, 1)) + ","),
    "with odd quotes in the last event": lambda text: text.replace(
        "}}]", '}}, {"ph": "X", "cat": "cpu_op", "name": "a"b", "ts": 1, "dur": 1}]'
    ),
    "with broken metadata": lambda text: text.replace('"rank": 0', '"pg": [{"ranks": [0, ...],}], "rank": 0'),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_a_trace_gives_the_same_kernels(tmp_path, any_chunk_size, change):
    recording = loaded(tmp_path, HARMLESS[change](kineto(*MANY)))
    assert rows(recording, "name", "duration_ns") == WHOLE
    assert set(rows(recording, "stream")) == {(7,)}
    assert (recording.skipped, recording.warnings) == ({}, [])


def test_a_kernel_with_quotes_in_its_name_keeps_them(tmp_path):
    text = kineto(*MANY).replace('"k3"', '"f<"a\\q">"')
    assert rows(loaded(tmp_path, text), "name", "grid")[2] == ('f<"a\\q">', 3)


def test_an_event_broken_off_in_the_middle_costs_only_itself(tmp_path, any_chunk_size):
    recording = loaded(
        tmp_path, _between('{"ph": "X", "cat": "kernel", "name": "lost", "ts": 12')(kineto(*MANY))
    )
    assert rows(recording, "name", "duration_ns") == WHOLE
    assert recording.skipped == {"missing_field": 1}


def test_a_file_cut_anywhere_gives_exactly_its_whole_kernels(tmp_path):
    text = kineto(*MANY[:3])
    for size in range(text.index("}}") + 2, text.index("}}]") + 3):
        recording = loaded(tmp_path, text[:size], "rank-0.json")
        assert rows(recording, "name", "duration_ns") == WHOLE[: text[:size].count("}}")], size
        assert recording.skipped == {"cut_off": 1}, size


def test_a_kernel_far_from_all_others_in_time_is_dropped(tmp_path):
    starts = [0, 5, 1e30, *(EPOCH_NS // 1000 + n for n in range(4))]
    recording = loaded(tmp_path, kineto(*(kernel("k", ts, 3) for ts in starts)))
    assert (len(rows(recording, "name")), recording.skipped) == (4, {"untimed": 1, "impossible_start": 2})


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (lambda: gzip.compress(b'{"traceEvents": [' + b" " * 2**26), "200 times its size"),
        (lambda: '{"traceEvents": [{"ph": "X", "args": ' + "[" * 200_000, "limit of 500 levels"),
        (lambda: "[" * 200_000, "limit of 500 levels"),
        (lambda: '{"traceEvents": [{"ph": "X", "name": "' + "a" * 2**25, "limit of 16 MiB"),
    ],
)
def test_input_past_a_limit_is_refused_with_the_limit(tmp_path, content, limit):
    with pytest.raises(InputError, match=limit):
        loaded(tmp_path, content())


@pytest.mark.parametrize(
    ("name", "model"), [("MI300X", "MI300X"), ("", "unnamed (architecture 9.4, 304 SMs)")]
)
def test_rocm_s_gpu_has_a_model_though_its_number_is_not_listed(tmp_path, name, model):
    device = {"id": 0, "name": name, "computeMajor": 9, "computeMinor": 4, "numSms": 304}
    trace = kineto(kernel("gemm", 10, 5, device=2), deviceProperties=[device])
    assert loaded(tmp_path, trace).captures[0].source.model == model
