import itertools
import json
import random
import sqlite3
from contextlib import closing

import msgspec
import pytest

from jitterscope.daemon.history.embedded import HistoryWriter
from jitterscope.daemon.history.entries import Attachment, FindingEntry, Notice, Posted
from jitterscope.daemon.history.query import FindingsQuery, format_cursor
from jitterscope.events.errors import FutureVersionError, InputError
from tests.daemon.history.samples import DAY, NOW, finding, ids, opened, put


@pytest.fixture(params=["file", "temporary"])
def history(request, tmp_path):
    with opened(tmp_path if request.param == "file" else None) as history:
        yield history


def losses(history, by, days=None):
    rows = history.losses(by, days and NOW - days * DAY)
    return [msgspec.structs.astuple(row) for row in rows]


def test_revisions_may_repeat_and_come_in_any_order():
    revisions = [
        finding("f", revision=1, state="open", hosts=["a", "b"], lost_gpu_ns=10),
        finding("f", revision=2, state="open", hosts=["a"], lost_gpu_ns=20, cause="power"),
        finding("f", revision=3, hosts=["c"], lost_gpu_ns=30),
    ]
    for order in itertools.permutations(revisions):
        with opened(None) as history:
            put(history, *order, *order)
            assert history.finding("f") == revisions[-1]
            assert (losses(history, "host"), losses(history, "cause")) == (
                [("c", 1, 1, 30)],
                [("thermal", 1, 1, 30)],
            )


def test_a_figure_that_json_cannot_hold_does_not_stop_the_next_revision(history):
    put(history, finding("f", revision=1, evidence={"share": float("nan")}), latest := finding("f"))
    assert history.finding("f") == latest


def test_an_id_that_comes_again_is_another_finding(history):
    put(history, finding("f", 3, revision=9), latest := finding("f", 1, revision=1))
    assert (ids(history), history.finding("f"), history.finding("")) == (["f", "f"], latest, None)


def test_filters_combine(history):
    put(
        history,
        finding("old", 40, job="a", hosts=["n1", "n2"]),
        finding("new", 1, job="a", hosts=["n2"], cause="input"),
        finding("still", 50, job="b", hosts=["n1"], state="open"),
        finding("long", 8, job="b", state="ended", lost_ns=DAY, slowdown=0.5),  # it went on for three days
        finding("undated", job="c", start_ns=5, detected_ns=9),
    )
    assert ids(history, job="", host="", cause="", state="", since="", limit="") == ids(history)
    assert ids(history) == ["old", "new", "still", "long", "undated"]
    assert ids(history, order="newest") == ["still", "undated", "new", "long", "old"]
    assert ids(history, host="n1") == ["old", "still"]
    assert ids(history, job="a", host="n2", cause="input", state="recovered", since="2d") == ["new"]
    assert ids(history, since="6d") == ["new", "still", "long", "undated"]
    assert ids(history, since="4d") == ["new", "still", "undated"]
    assert ids(history, state="open") == ["still"]
    assert (
        ids(history, since="2200-01-01") == ids(history, job="' OR 1 --") == ids(history, host="\ud800") == []
    )


@pytest.mark.parametrize("order", ["job", "newest"])
def test_pages_give_each_finding_once_while_others_are_added(history, order):
    chance = random.Random(0)
    put(history, *(finding(f"{n:03}", chance.randrange(3), job=chance.choice("ab/é")) for n in range(60)))
    whole, seen, after = ids(history, order=order), [], ""
    while True:
        page = history.page(FindingsQuery.parse({"order": order, "after": after}, NOW), 6)
        seen += [json.loads(body)["id"] for body in page.bodies]
        if not page.next:
            break
        after = format_cursor(page.next)
        put(history, finding(f"late{len(seen)}", chance.randrange(3), job="a"))
    assert [id for id in seen if not id.startswith("late")] == whole


@pytest.mark.parametrize(
    "parameters",
    [
        *({"since": text} for text in ("7", "7y", "-7d", "yesterday", "2025-13-01")),
        *({"limit": text} for text in ("0", "-1", "1.5", "9" * 5000)),
        *({"after": text} for text in ("x", "zz.1.00", f"00.{2**63}.00", "ff.1.00")),
        {"state": "closed"},
        {"order": "random"},
    ],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(InputError, match=f"^{next(iter(parameters))} "):
        FindingsQuery.parse(parameters, NOW)


def test_losses_add_up_in_every_dimension(history):
    put(
        history,
        finding("1", 1, job="red/a", hosts=["n1", "n2"], gpus=["g1", "g2", "g3"], lost_gpu_ns=101),
        finding("2", 20, job="red/a", hosts=["n1"], gpus=["g1"], lost_gpu_ns=10),
        finding("3", 2, job="red/b/c", hosts=["n1"], cause="input", lost_gpu_ns=5),
        finding("4", 3, job="solo", cause="network", lost_gpu_ns=1000),
    )
    assert losses(history, "job") == [("solo", 1, 1, 1000), ("red/a", 2, 1, 111), ("red/b/c", 1, 1, 5)]
    assert losses(history, "team") == [("solo", 1, 1, 1000), ("red", 3, 2, 116)]
    assert losses(history, "host") == [("n1", 3, 2, 66), ("n2", 1, 1, 50)]
    assert losses(history, "gpu", days=7) == [("g1", 1, 1, 34), ("g2", 1, 1, 34), ("g3", 1, 1, 33)]
    assert losses(history, "cause") == [("network", 1, 1, 1000), ("thermal", 2, 1, 111), ("input", 1, 1, 5)]


def test_losses_are_exact_past_64_bits(history):
    put(history, *(finding(str(number), lost_gpu_ns=2**64 + 1) for number in range(3)))
    assert losses(history, "job") == [("job", 3, 1, 3 * 2**64 + 3)]


def test_what_is_old_goes_unless_it_is_open(history):
    old, still = finding("old", hosts=["n"]), finding("still", state="open")
    put(history, old, still, now_ns=NOW - 91 * DAY)
    put(history, finding("of an old trace", 400), now_ns=NOW - 89 * DAY)
    history.put([(Notice(one, Posted.NOTHING), NOW - 91 * DAY) for one in (old, still)])
    history.put(
        [
            (Attachment("traces", key, "job", 1, True, b"x"), NOW - days * DAY)
            for key, days in [("a", 91), ("b", 89)]
        ]
    )
    history.prune(NOW)
    assert (ids(history), losses(history, "host")) == (["of an old trace", "still"], [])
    assert [bool(history.attachments["traces"].get(key)) for key in "ab"] == [False, True]
    assert ([one.id for one, _ in history.unposted()], history.evicted.total()) == (["still"], 0)


def test_past_its_limits_the_oldest_go_and_are_counted(tmp_path):
    with opened(tmp_path, history_bytes=2**20, evidence_bytes=2**21) as history:
        for number in range(3000):
            put(history, finding(f"{number:04}", summary="x" * 1000), now_ns=NOW + number)
        history.put(
            [(Attachment("samples", str(n), "job", 1, True, bytes(10**5)), NOW + n) for n in range(50)]
        )
        history.prune(NOW)
        kept = ids(history)
        assert 400 < len(kept) == 3000 - history.evicted["history"] and kept[-1] == "2999"
        assert losses(history, "job") == [("job", len(kept), 1, 100 * len(kept))]
        assert history.attachments["samples"].get("49") and history.evicted["samples"] in (40, 41)
    assert all(path.stat().st_size <= 2**20 for path in tmp_path.iterdir())


@pytest.mark.parametrize("at", [0, 4096])
def test_a_damaged_file_is_set_aside_and_the_cores_findings_are_taken_in(tmp_path, caplog, at):
    with opened(tmp_path) as history:
        put(history, finding("lost"))
    path = tmp_path / "history.sqlite"
    path.write_bytes(damaged := path.read_bytes()[:at].ljust(path.stat().st_size, b"\xff"))
    with opened(tmp_path) as history:
        writer = HistoryWriter(history, lambda: [finding("in the core")])
        writer.waiting.append(FindingEntry(finding("new")))
        writer.sync()
        assert (ids(history), history.times_damaged) == (["in the core", "new"], 1)
    assert (tmp_path / "history.damaged").read_bytes() == damaged and f"{path} is damaged" in caplog.text


def test_a_later_releases_file_is_left_untouched(tmp_path):
    with opened(tmp_path) as history:
        history.sync()
    with closing(sqlite3.connect(tmp_path / "traces.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(FutureVersionError, match="99"):
        opened(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
