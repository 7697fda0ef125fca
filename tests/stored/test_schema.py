"""Stored state cannot change by accident, and a form that this release does not know stops it."""

import copy
import shutil
import struct
import zlib
from pathlib import Path

import msgspec
import pyarrow as pa
import pytest

from jitterscope.daemon import frames
from jitterscope.daemon.embedded.store import Store
from jitterscope.events import codec
from jitterscope.events.errors import InputError, SchemaError
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.stored import schema

OLD = Path(__file__).parent / "0.1.0"
ENVELOPE = struct.Struct("<4sHQI")
# Structs that also cross the wire, where an unknown field is a later sender's.
LENIENT = {"source", "sources", "settings"}


def test_what_is_stored_changes_only_with_its_version():
    assert schema.describe() == schema.RECORDED.read_text(), (
        "Raise state.VERSION and add a migration, unless this version is unreleased. "
        "Then run `python -m tests.stored.schema`."
    )


def test_what_the_history_stores_changes_only_with_its_version():
    assert schema.describe(schema.HISTORY_ROOTS) == schema.HISTORY_RECORDED.read_text(), (
        "Raise recorder.VERSION and read the old form too, unless this version is unreleased. "
        "Then run `python -m tests.stored.schema`."
    )


def old_snapshot():
    return msgspec.msgpack.decode(frames.read_one(next((OLD / "data").glob("snapshot-*"))))


def unpacked(saved):
    _, version, size, _ = ENVELOPE.unpack_from(saved)
    return version, msgspec.msgpack.decode(pa.decompress(saved[ENVELOPE.size :], size, "zstd", asbytes=True))


def packed(version, data):
    body = msgspec.msgpack.encode(data)
    small = pa.compress(body, "zstd", asbytes=True)
    return ENVELOPE.pack(b"JSST", version, len(body), zlib.crc32(small)) + small


def paths(data, path=()):
    """To one instance of each field."""
    children = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, child in children:
        if key not in LENIENT:
            yield (*path, key)
            yield from paths(child, (*path, key))


@pytest.mark.parametrize("age", ["0.1.0", "today"])
@pytest.mark.parametrize(
    "field",
    ["tallies", "kernels", "samples", "level", "onset", "heard_ns", "numbers", "sigma", "stride", "revision"],
)
def test_a_renamed_field_is_refused_and_not_lost(age, field):
    saved = old_snapshot()["core"]
    version, data = unpacked(saved if age == "0.1.0" else Core.load(saved, Settings()).save())
    found = {
        tuple(key for key in path if isinstance(key, str))[-3:]: path
        for path in paths(data)
        if path[-1] == field
    }
    assert found
    for path in found.values():
        parent = changed = copy.deepcopy(data)
        for key in path[:-1]:
            parent = parent[key]
        parent["renamed"] = parent.pop(field)
        with pytest.raises(SchemaError):
            Core.load(packed(version, changed), Settings())


def test_a_folder_with_an_unknown_schema_stops_the_daemon_and_is_left_as_it_is(tmp_path, monkeypatch):
    folder = shutil.copytree(OLD / "data", tmp_path / "data")
    snapshot = old_snapshot()
    version, data = unpacked(snapshot["core"])
    data[0]["counts"] = data[0].pop("tallies")
    monkeypatch.setattr(
        frames, "read_one", lambda _: msgspec.msgpack.encode(snapshot | {"core": packed(version, data)})
    )
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match="left untouched"):
        Store(folder, Settings(), 2**30)
    assert {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock"} == before


def test_a_finding_that_0_1_0_opened_stays_open_under_its_id_and_recovers(tmp_path):
    opened = [finding.id for finding in Core.load(old_snapshot()["core"], Settings()).stage2.findings()]
    store = Store(shutil.copytree(OLD / "data", tmp_path / "data"), Settings(), 2**30)
    # As 0.1.0 gives them on this folder: in the snapshot, or from the log after it.
    ids = ["94567786a9614981", "abd84c065c2677df"]
    assert [(finding.id, finding.state) for finding in store.core.stage2.findings()] == [
        (id, "open") for id in ids
    ]
    assert opened and set(opened) <= set(ids)
    for data in msgspec.msgpack.decode((OLD / "batches.msgpack").read_bytes()):
        store.write(codec.read(data), data)
    store.close()
    assert [(each.id, each.state) for each in store.core.stage2.findings()] == [
        (id, "recovered") for id in ids
    ]
