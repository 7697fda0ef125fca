import struct
import zlib

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterscope.events import codec
from jitterscope.events.capture import Capture
from jitterscope.events.errors import FutureVersionError
from jitterscope.events.records import Accept, Batch, Heartbeat, Tick
from jitterscope.events.source import Source
from jitterscope.events.table import COLUMNS, MAX_DURATION_NS, NO_TIME, Events

ROW = st.fixed_dictionaries(
    {
        "start_ns": st.integers(-(2**60), 2**61),
        "duration_ns": st.integers(0, MAX_DURATION_NS),
        "name": st.integers(0, 1),
        "kind": st.integers(0, 8),
        "stream": st.integers(-1, 2**31 - 1),
        "grid": st.integers(0, 2**63 - 1),
        "step": st.integers(-1, 2**39),
        "launch_ns": st.just(NO_TIME) | st.integers(0, 2**61),
        "operator": st.integers(-1, 1),
        "value": st.integers(-(2**63), 2**63 - 1),
    }
)


def small_batch(**columns):
    events = Events.of(
        ["gemm"], **{"start_ns": [10, 20, 30], "duration_ns": 5, "record": [0, 1, 2], **columns}
    )
    return Batch(Source("job", "run", 3, "node", "GPU-1"), "capture", 0, 3, 31, events, Heartbeat(40, 2, 1))


def envelope(body, size=None, version=1):
    packed = pa.compress(body, "zstd", asbytes=True)
    return (
        struct.pack("<4sHII", b"JSCP", version, len(body) if size is None else size, zlib.crc32(packed))
        + packed
    )


def body_of(data):
    return pa.decompress(data[14:], struct.unpack_from("<I", data, 6)[0], "zstd", asbytes=True)


@settings(max_examples=100)
@given(rows=st.lists(ROW, max_size=6), names=st.lists(st.text(), min_size=2, max_size=2))
def test_a_batch_reads_back_whole(rows, names):
    events = Events.of(
        names, **{column: [row[column] for row in rows] for column in (rows[0] if rows else ())}
    )
    (batch,) = Capture.of(Source("j", "r", 0), "c", events).batches()
    back = codec.decode(codec.encode(batch))
    assert all(
        np.array_equal(getattr(back.events, column), getattr(batch.events, column)) for column in COLUMNS
    )
    assert (back.events.names, back.source, back.stop) == (batch.events.names, batch.source, batch.stop)


@settings(max_examples=100)
@given(
    parts=st.lists(
        st.tuples(
            st.lists(ROW, max_size=4), st.sampled_from(["ab", "ab", "bc"]), st.sampled_from([-1, -1, 7])
        ),
        min_size=1,
        max_size=4,
    )
)
def test_batches_that_are_unpacked_together_give_their_rows_in_turn(parts):
    batches, first = [], 3
    for rows, names, peer in parts:
        columns, stop = (
            {column: [row[column] for row in rows] for column in (rows or [()])[0]},
            first + len(rows),
        )
        events = Events.of(list(names), **columns, record=np.arange(first, stop), peer=peer)
        batches.append(Batch(Source("j", "r", 0), "c", first, first := stop, 0, events))

    def rows_of(events):
        columns = [events.optional("peer"), *(getattr(events, column) for column in COLUMNS)]
        for row in zip(*columns, strict=True):
            named = dict(zip(["peer", *COLUMNS], row, strict=True))
            yield named | {column: [*events.names, None][named[column]] for column in ("name", "operator")}

    joined = codec.unpack([codec.read(codec.encode(batch)) for batch in batches])
    assert list(rows_of(joined.events)) == [row for batch in batches for row in rows_of(batch.events)]
    assert (joined.first, joined.stop) == (3, first)


@pytest.mark.parametrize("record", [Tick(12), Accept("job", "abc")])
def test_control_records_read_back(record):
    assert codec.decode(codec.encode(record)) == record


@pytest.mark.parametrize(
    ("columns", "says"),
    [
        ({"name": 1}, "column name"),
        ({"operator": 7}, "column operator"),
        ({"duration_ns": -1}, "column duration_ns"),
        ({"duration_ns": 2**60}, "column duration_ns"),
        ({"kind": 200}, "column kind"),
        ({"name": [0, 0, 1]}, "column name"),
        ({"name": [0, 0, 300]}, "column name"),
        ({"operator": [-2, 0, 0]}, "column operator"),
        ({"duration_ns": [0, 0, MAX_DURATION_NS + 1]}, "column duration_ns"),
        ({"start_ns": [0, 2**61, 2**62 - 5]}, "column start_ns"),
        ({"start_ns": [0, -(2**61), NO_TIME]}, "column start_ns"),
        ({"start_ns": 2**61, "launch_ns": 2**62 + 1}, "column launch_ns"),
        ({"record": [0, -1, 2]}, "column record"),
        ({"record": [0, 1, 9]}, "column record"),
        ({"record": [0, 1, 3]}, "does not cover"),
    ],
)
def test_a_value_out_of_range_is_refused_by_name(columns, says):
    with pytest.raises(codec.BadRecordError, match=says):
        codec.read(codec.encode(small_batch(**columns)))


def test_a_bomb_is_refused_whether_or_not_it_admits_its_size():
    bomb = bytes(codec.MAX_UNPACKED_BYTES + 1)
    with pytest.raises(codec.BadRecordError, match="over the limit"):
        codec.decode(envelope(bomb))
    with pytest.raises(codec.BadRecordError, match="malformed"):
        codec.decode(envelope(bomb, size=100))


def test_a_later_version_is_told_from_damage():
    with pytest.raises(FutureVersionError, match="version 3"):
        codec.decode(envelope(b"", version=3))


def test_optional_columns_survive_and_only_they_raise_the_version():
    labelled = Events.of(["ncclSend", "unused", "pp"], start_ns=[5], communicator=2, peer=7, tokens=32)
    events = Events.join([Events.of(["gemm"], start_ns=[1]), labelled])
    data = codec.encode(Capture.of(Source("job", "run", 0), "a", events, {"pp": [0, 7]}).batch(0, 2))
    back = codec.decode(data)
    assert back.events.communicator.tolist() == [-1, back.events.names.index("pp")]
    assert (back.events.peer.tolist(), back.events.tokens.tolist()) == ([-1, 7], [-1, 32])
    assert back.events.context is None and back.members == {"pp": [0, 7]}
    assert (data[4], codec.encode(small_batch())[4]) == (2, 1)


def test_any_cut_or_flipped_byte_is_refused():
    data = codec.encode(small_batch())
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x40]) + data[place + 1 :]):
            with pytest.raises((codec.BadRecordError, FutureVersionError)):
                codec.decode(damaged)


def test_a_changed_body_with_a_good_checksum_is_refused_or_valid():
    body, refused = body_of(codec.encode(small_batch())), 0
    for place in range(len(body)):
        for byte in (0, 0x7F, 0xC6, 0xDD, 0xFF):
            try:
                batch = codec.decode(envelope(body[:place] + bytes([byte]) + body[place + 1 :]))
            except codec.BadRecordError:
                refused += 1
            else:
                assert batch.events.name.max(initial=0) < len(batch.events.names)
    assert refused > len(body)


def test_a_label_past_the_limit_is_refused():
    batch = msgspec.structs.replace(small_batch(), source=Source("j" * 257, "run", 0))
    with pytest.raises(codec.BadRecordError, match="256"):
        codec.decode(codec.encode(batch))
