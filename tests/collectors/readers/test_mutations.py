"""Whatever is done to a file, the result is captures that encode and a trace that opens, or a clear refusal."""

import gzip
import os
import random
import re
import shutil
import warnings

import pytest
from pyarrow import csv, parquet

from jitterscope.analysis.trace.front import open_trace
from jitterscope.collectors.files import load
from jitterscope.events import codec
from jitterscope.events.capture import batches
from jitterscope.events.errors import InputError
from tests.collectors.readers import samples
from tests.collectors.readers.samples import DAMAGED, EPOCH_NS, EXAMPLES, write

ROUNDS = int(os.environ.get("JITTERSCOPE_MUTATIONS", "25"))
NUMBERS = [
    b"-1",
    b"0",
    b"1e999",
    b"9" * 19,
    b"9" * 40,
    b"-9223372036854775808",
    b"4294967296",
    b"NaN",
    b"null",
    b"1,5",
    b'""',
    b"[]",
]
KERNELS = "name,start_ns,duration_ns,rank,stream,grid,step,launch_ns,bytes,class\n" + "".join(
    f"k{n},{EPOCH_NS + n * 99},50,{n % 2},7,8x2x1,{n // 3},{EPOCH_NS},64,comm\n" for n in range(6)
)
TEXTS = {
    "kineto": {"a": (EXAMPLES / "training/rank-0.json").read_text()},
    "kernels": {"a": KERNELS},
    "telemetry": {
        "a": f"time_ns,rank,sm_mhz,power_w\n{EPOCH_NS},0,1410,9.5\n{EPOCH_NS + 7},1,900,8\n",
        "b": KERNELS,
    },
    "nvidia-smi": {"a": (DAMAGED / "gaps-in-telemetry/nvidia-smi.csv").read_text(), "b": KERNELS},
    "tegrastats": {"a": samples.TEGRASTATS, "b": f"name,start_ns,duration_ns\nk,{EPOCH_NS},5\n"},
    "dmon": {"a": samples.DMON, "b": KERNELS},
    "labelled kernels": {
        "a": "name,start_ns,duration_ns,rank,replica,host,communicator,peer,tokens,context\n"
        "k,1,2,0,1,h,c,1,8,9\nk,1,2,0,2,h,c,1,8,9\n"
    },
    "steps": {"a": "step,duration_ms,tokens\n1,2.5,8\n2,3,9\n"},
    "nsys stats": {"a": samples.NSYS_GPU_TRACE},
    "rocprof csv": {"a": (DAMAGED / "rocprof-backwards.csv").read_text()},
    "rocprof json": {"a": samples.rocprof_json()},
    "enter and leave": {"a": (EXAMPLES / "solver.csv").read_text()},
    "projections": samples.PROJECTIONS,
}
BUILT = {
    "gzip": lambda path: path.write_bytes(gzip.compress(TEXTS["kineto"]["a"].encode(), mtime=0)),
    "nsys sqlite": samples.nsys,
    "nsys with nccl": samples.nsys_nccl,
    "rocpd": samples.rocpd,
    "nvprof": samples.nvprof,
    "parquet": lambda path: parquet.write_table(
        csv.read_csv(DAMAGED / "gaps-in-telemetry/kernels.csv"), path
    ),
    "converted chrome": lambda path: open_trace([EXAMPLES / "training"], ()).to_chrome(path),
    "converted parquet": lambda path: open_trace([EXAMPLES / "training"], ()).to_parquet(path),
}


def mutated(data, chance):
    for _ in range(chance.randint(1, 3)):
        at, numbers = chance.randrange(len(data) + 1), list(re.finditer(rb"\d+", data))
        if numbers and chance.random() < 0.4:
            number = chance.choice(numbers)
            data = data[: number.start()] + chance.choice(NUMBERS) + data[number.end() :]
        else:
            at = chance.choice([index for index in range(at, len(data)) if data[index]][:1] or [at])
            span, symbol = chance.randint(1, 40), bytes([chance.choice(b'",;{}[]\\\n\0\xff')])
            head, tail = data[:at], data[at:]
            flips = [head + byte + tail[1:] for byte in (symbol, chance.randbytes(1), chance.randbytes(1))]
            data = chance.choice(
                [*flips, head, head + tail[span:], head + tail[:span] + tail, head + symbol + tail]
            )
    return data


def assert_survives(folder, seed):
    whole = open_trace([folder], ())
    assert len(whole.events) and "unreadable_file" not in whole.skipped
    chance = random.Random(seed)
    originals = {path: path.read_bytes() for path in sorted(folder.iterdir()) if path.name != "b"}
    for _ in range(ROUNDS):
        path = chance.choice(list(originals))
        path.write_bytes(mutated(originals[path], chance))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", RuntimeWarning)
                profile = open_trace([folder], ()).flat_profile()
                assert (profile["exclusive_ns"] >= 0).all()
                for batch in batches(load([folder]).captures):
                    assert (
                        codec.decode(codec.encode(batch)).events.end_ns.tolist()
                        == batch.events.end_ns.tolist()
                    )
        except InputError as refusal:
            assert not isinstance(refusal, codec.BadRecordError)
            assert str(folder) in str(refusal)
        path.write_bytes(originals[path])


@pytest.mark.parametrize("format", [*TEXTS, *BUILT])
def test_a_mutated_file_gives_a_result_or_a_refusal(tmp_path, format):
    write(tmp_path, TEXTS[format]) if format in TEXTS else BUILT[format](tmp_path / "a")
    assert_survives(tmp_path, format)


def test_so_does_a_mutated_hpctoolkit_database(tmp_path, corpus):
    for name in ("meta.db", "trace.db", "profile.db"):
        shutil.copyfile(corpus / "hpc/ping-pong-hpctoolkit" / name, tmp_path / name)
    assert_survives(tmp_path, "hpctoolkit")
