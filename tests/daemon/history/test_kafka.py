"""A worker's copy of the history is the same whatever compaction and replays have done to the topics."""

import random
from types import SimpleNamespace

import pytest

from jitterscope.daemon.history.entries import Attachment, FindingEntry
from jitterscope.daemon.history.kafka import HistoryCopy, messages_of
from jitterscope.daemon.history.retention import Retention
from jitterscope.daemon.kafka.topics import PORTABLE_VALUE_BYTES
from jitterscope.events.errors import FutureVersionError
from tests.daemon.history.samples import NOW, finding
from tests.daemon.kafka.workers import worker
from tests.daemon.samples import job_batches
from tests.daemon.serving import api, call, send, until


def copied(messages):
    copy = HistoryCopy(Retention())
    copy._put([SimpleNamespace(**one._asdict(), timestamp=NOW // 10**6) for one in messages])
    return copy.history


def test_a_late_write_of_an_old_revision_buries_nothing_when_the_topic_is_compacted():
    opened, closed = finding("f", state="open", revision=1), finding("f", revision=2)
    plan = Attachment("traces", "f", "job", 0, False, b"plan")
    trace = Attachment("traces", "f", "job", 1, True, random.Random(0).randbytes(2 * 10**6))
    entries = [plan, FindingEntry(opened), trace, FindingEntry(closed), plan, FindingEntry(opened)]
    written = [message for entry in entries for message in messages_of(entry)]
    assert max(len(one.value) for one in written) <= PORTABLE_VALUE_BYTES
    compacted = list({(one.topic, one.key): one for one in written}.values())
    for messages in (written, compacted, compacted[::-1]):
        history = copied(messages)
        assert (history.finding("f"), history.attachments["traces"].get("f").data) == (closed, trace.data)


def test_a_malformed_message_is_skipped_and_a_later_releases_stops_the_worker(caplog):
    (good,) = messages_of(FindingEntry(finding("f")))
    assert copied([good._replace(value=b"\xc1"), good._replace(headers=[]), good]).finding("f")
    assert caplog.text.count("skipped a malformed message") == 2
    with pytest.raises(FutureVersionError):
        copied([good._replace(headers=[("schema", b"2")])])


def test_a_worker_that_joins_later_gives_the_same_answers(access):
    with worker(access, partitions=1) as first:
        send(first.url, job_batches(slow_rank=2))
        until(lambda: [run["state"] for run in api(first.url, "runs")] == ["ended"])
        (found,) = until(lambda: api(first.url, "findings?state=ended"))
        routes = ["findings", "losses?by=gpu", "runs?job=train", f"findings/{found['id']}/trace"]
        answers = [call(f"{first.url}/api/v1/{route}")[::2] for route in routes]
        assert {status for status, _ in answers} == {200}
        with worker(access, partitions=1) as second:
            assert [call(f"{second.url}/api/v1/{route}")[::2] for route in routes] == answers
