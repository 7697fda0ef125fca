import base64
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.routing.runs import load, read
from jitterscope.events.errors import InputError
from tests.collectors.routing.samples import only, table

TOKENS = [[[1, 2, 3, 0], [4, 0, 0, 2]], [[0, 0, 1, 5], [3, 1, 1, 1]]]


def lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def saved_by_torch(path, index, storage=b""):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("dump/data.pkl", index)
        archive.writestr("dump/data/0", storage)
    return path


def logical_count(shape, strides):
    """The pickle of {"logical_count": a tensor of int32}, as torch.save lays it out."""
    shape, strides = (b"(" + b"".join(b"I%d\n" % n for n in each) + b"t" for each in (shape, strides))
    storage = b"(Vstorage\nctorch\nIntStorage\nV0\nVcpu\nI0\ntQ"
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"I0\n" + shape + strides
    return b"}Vlogical_count\n" + tensor + b"\x89ccollections\nOrderedDict\n)RtRs."


def test_a_table_reads_the_same_from_parquet_and_from_a_spreadsheet(tmp_path):
    path = table(tmp_path / "routing.csv", TOKENS)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(path), tmp_path / "routing.parquet")
    header, *rows = path.read_text().replace(",", ";").splitlines()
    (tmp_path / "sheet.csv").write_text("\r\n".join(["My run", header.upper(), *rows[::-1], ";;;"]), "utf-16")
    for name in ("routing.csv", "routing.parquet", "sheet.csv"):
        routing, losses = only(tmp_path / name)
        assert (routing.tokens.tolist(), routing.layers, losses.warnings) == (TOKENS, [0, 1], [])


def test_rows_add_up_and_unreadable_ones_are_counted(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "step,layer,expert,tokens\n7,b.10,0,1\n7,b.10,0,2\n7,b.9,1,4\n7,b.9,0,\n"
    )
    routing, losses = only(path, experts=3)
    assert (routing.layers, routing.tokens.tolist()) == (["b.9", "b.10"], [[[0, 4, 0], [3, 0, 0]]])
    assert losses.skipped == {"missing_field": 1}


def test_the_files_of_ranks_are_one_run_and_tables_of_the_same_steps_are_several(tmp_path):
    for rank in (0, 1):
        table(tmp_path / "job" / f"rank{rank}.csv", TOKENS)
    routing, _ = only(tmp_path / "job")
    assert (routing.data, routing.senders.tolist(), routing.sent.tolist()) == (
        "job",
        [0, 1],
        [[8, 3, 5, 8]] * 2,
    )
    table(tmp_path / "two" / "real.csv", TOKENS)
    table(tmp_path / "two" / "zipf.csv", TOKENS[::-1])
    table(tmp_path / "two" / "zz-copy.csv", TOKENS)
    runs, losses = load([tmp_path / "two"])
    assert ([run.data for run in runs], losses.skipped) == (["real", "zipf"], {"duplicate_file": 1})


def test_fractions_and_labels_that_look_alike_get_a_warning(tmp_path):
    (tmp_path / "t.csv").write_text("step,layer,expert,tokens,data\n0,0,0,5.5,wiki\n0,0,0,5,Wiki.\n")
    lookalike, fraction = load([tmp_path])[1].warnings
    assert "'wiki' and 'Wiki.' look alike" in lookalike and "fractions" in fraction


def test_experts_that_count_from_one_gain_no_empty_expert(tmp_path):
    (path := tmp_path / "t.csv").write_text("step,layer,expert,tokens\n1,1,1,5\n1,1,2,5\n")
    routing, losses = only(path)
    assert routing.tokens.tolist() == [[[5, 5]]] and "numbered from 1" in losses.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "step,layer,expert,tokens\n0,3,1,-4\n",
            "step 0, layer 3, expert 1 has -4 tokens.*cannot be negative",
        ),
        ("step,layer,expert,tokens\n0,3,99999999,4\n", "experts run from 0 to 16,383"),
        ("step,layer,expert,tokens\n0,3,1,0\n", "every count is 0"),
        ("step,layer,expert,tokens\n", "has no row"),
        ("step,layer,expert\n0,0,0\n", "it lacks tokens"),
        ("step,layer,expert,tokens\n" + "".join(f"{n},{n},16000,1\n" for n in range(99)), "over the limit"),
        ("name,start_ns,duration_ns\n", "holds no routing"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_bad_table_is_refused_with_its_name_and_the_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        load([tmp_path])


def test_megatrons_choices_give_senders_and_keep_mtp_layers_apart(tmp_path):
    record = {"step": 5, "block": "decoder", "layer": 0, "top_indices": [[0, 1], [0, 3], [-1, -1]]}
    lines(tmp_path / "router_trace_rank0.jsonl", record, record | {"block": "mtp", "mtp_idx": 1})
    cut = lines(tmp_path / "router_trace_rank1.jsonl", record | {"top_indices": [[2, 1]]}, record)
    cut.write_text(cut.read_text()[:-9])
    routing, losses = only(tmp_path)
    assert (routing.layers, routing.tokens.tolist()) == ([0, "mtp1.0"], [[[2, 2, 1, 1], [2, 1, 0, 1]]])
    assert (routing.sent.tolist(), losses.skipped) == ([[4, 2, 0, 2], [0, 1, 1, 0]], {"cut_off": 1})


def test_megatrons_local_experts_are_laid_side_by_side_and_replicas_add_up(tmp_path):
    for rank in range(4):
        lines(tmp_path / f"rank{rank}.jsonl", {"iter": 9, "layer": 2, "tpe": [[rank, 1], [10, 1]]})
    routing, losses = only(tmp_path)
    assert (routing.tokens.tolist(), routing.ep) == ([[[10, 2, 11, 2, 12, 2, 13, 2]]], 4)
    assert "give --ep" in losses.warnings[0] and not len(routing.senders)
    assert only(tmp_path, ep=2)[0].tokens.tolist() == [[[22, 4, 24, 4]]]
    with pytest.raises(InputError, match="no whole groups of 3"):
        load([tmp_path], ep=3)


def test_vllms_responses_are_steps_and_dense_layers_are_left_out(tmp_path):
    chosen = np.array([[[0, 0], [0, 1]], [[0, 0], [3, 1]], [[0, 0], [0, 0]]], np.uint8)
    response = {"choices": [{"text": "a", "routed_experts": base64.b64encode(npy(chosen)).decode()}]}
    lines(tmp_path / "a.jsonl", response, response)
    (tmp_path / "b.json").write_text(json.dumps(response, indent=1))
    (tmp_path / "c.npy").write_bytes(npy(np.asfortranarray(chosen)))
    routing, _ = only(tmp_path)
    assert (routing.layers, routing.tokens.tolist()) == ([1], [[[1, 2, 0, 1]]] * 4)


def test_sglangs_ring_loses_its_padding(tmp_path):
    ring = np.array([*TOKENS, np.zeros((2, 4))], "<i4")
    path = saved_by_torch(tmp_path / "recorder.pt", logical_count((3, 2, 4), (8, 4, 1)), ring.tobytes())
    assert only(path)[0].tokens.tolist() == TOKENS
    saved_by_torch(path, logical_count((4, 2, 4), (8, 4, 1)), ring.tobytes())
    with pytest.raises(InputError, match="corrupt"):
        load([path])


def test_no_object_in_a_pickle_is_ever_made(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match="only plain tensors are loaded"):
        load([saved_by_torch(tmp_path / "a.pt", pickle.dumps({"logical_count": Maker()}, 2))])
    (tmp_path / "b.npy").write_bytes(npy(np.array([Maker()])))
    with pytest.raises(InputError, match="not the numbers of experts"):
        load([tmp_path / "b.npy"])
    assert not (tmp_path / "made").exists()


_WRITERS = {
    "carriage returns": lambda records: "\r".join(map(json.dumps, records)),
    "an array": json.dumps,
    "an indented array": lambda records: json.dumps(records, indent=1),
    "an array by lines": lambda records: "[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n",
    "an array on each line": lambda records: "\n".join(json.dumps([record]) for record in records),
    "floats": lambda records: "\n".join(
        json.dumps(json.loads(json.dumps(record), parse_int=float)) for record in records
    ),
}


@pytest.mark.parametrize("writer", _WRITERS)
@pytest.mark.parametrize("engine", ["megatron", "vllm"])
def test_records_are_read_however_json_lays_them_out(tmp_path, engine, writer):
    records = [
        {"step": step, "layer": 0, "top_indices": chosen}
        if engine == "megatron"
        else {"routed_experts": [[token] for token in chosen]}
        for step, chosen in enumerate([[[0, 1], [1, 2]], [[2, 0]]])
    ]
    (path := tmp_path / "dump.json").write_text(_WRITERS[writer](records))
    routing, losses = only(path)
    assert (routing.tokens.tolist(), losses.skipped) == ([[[1, 2, 1]], [[1, 0, 1]]], {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"step": 0.5, "layer": 0, "top_indices": [[1]]}\n' * 2, "step"),
        ('{"step": 0, "top_indices": [[1]]}\n', "missing required field `layer`"),
        ('[{"step": 0, "layer": 0, "top_indices": [[1', "truncated"),
        ('{\n "routed_experts": [\n  [[1, 2]],\n', "truncated"),
    ],
)
def test_a_file_with_no_readable_record_says_what_is_wrong_with_them(tmp_path, text, cause):
    (path := tmp_path / "dump.json").write_text(text)
    with pytest.raises(InputError, match=f"dump.json: none of its records can be read: .*{cause}"):
        load([path])


def test_sglang_s_json_gives_counts_by_layer_and_expert(tmp_path):
    (tmp_path / "loads.json").write_text('{"logical_count": [[0.0, 0.0], [5.0, 3.0]]}')
    (counts,) = read(TraceFile(tmp_path / "loads.json"))
    assert (counts.layers, counts.tokens.tolist()) == ([1], [5, 3])
