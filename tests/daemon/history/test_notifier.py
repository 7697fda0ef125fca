import asyncio
import json
import socket
import time
from collections import Counter
from contextlib import suppress

import pytest

from jitterscope.daemon.history import services
from jitterscope.daemon.notify import notifier, webhook
from jitterscope.daemon.notify.message import message
from jitterscope.daemon.notify.webhook import Webhook
from jitterscope.events.errors import InputError
from tests.daemon.history.hook import SECRET, hook, states
from tests.daemon.history.samples import DAY, finding, ids, opened, put

MINUTE = 60 * 10**9
OPEN, CLOSED = finding("f", state="open", revision=1), finding("f", revision=2)


class Host:
    """A history with no core."""

    def __init__(self, history):
        self.history, self.others, self.open, self.rounds = self._counted(history), set(), [], 0

    def _counted(self, history):
        def get():
            self.rounds += 1
            return history

        return get

    def owns(self, job):
        return job not in self.others

    async def findings(self):
        return self.open

    async def record(self, entry):
        self.history().put([(entry, time.time_ns())])

    def run(self, loop, done):
        """Until `done`, and then for some more rounds."""

        async def watch():
            task = asyncio.create_task(loop)
            async with asyncio.timeout(60):
                for condition in (done, lambda: self.rounds > 20):
                    while not condition():
                        await asyncio.sleep(0.005)
                    self.rounds = 0
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

        asyncio.run(watch())


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """The hook, with `put` for the history and `run` for a new notifier."""
    monkeypatch.setattr(notifier, "_POLL_S", 0.005)
    monkeypatch.setattr(notifier, "_FIRST_PAUSE_S", 0.001)
    with opened(tmp_path) as history, hook(tmp_path) as rig:
        rig.host, rig.results = Host(history), Counter()
        rig.put = lambda one, minutes_ago=0: put(
            history, one, now_ns=time.time_ns() - int(minutes_ago * MINUTE)
        )
        rig.run = lambda done=lambda: True: rig.host.run(
            notifier.Notifier(rig.host, Webhook.read(rig.file, MINUTE), "http://page", rig.results).run(),
            done,
        )
        yield rig


def test_a_finding_is_posted_once_as_open_and_once_as_closed_through_restarts(rig):
    rig.put(OPEN, 2)
    rig.run(lambda: rig.posts)
    rig.run()
    rig.put(CLOSED)
    rig.run(lambda: len(rig.posts) == 2)
    rig.run()
    assert states(rig) == ["open", "recovered"]
    assert (
        rig.posts[0]["text"] == "Straggler in job: Rank 0 was slow.\nCool it.\nhttp://page/?job=job&finding=f"
    )


def test_nothing_is_posted_of_what_is_young_brief_long_over_or_another_workers(rig):
    rig.put(finding("young", state="open"))
    for name, opened_ago, closed_ago in [("brief", 3, 2.5), ("over", 90, 60)]:
        rig.put(finding(name, state="open", revision=1), opened_ago)
        rig.put(finding(name), closed_ago)
    rig.put(finding("never seen open"))
    rig.put(finding("theirs", state="open", job="other"), 5)
    rig.host.others.add("other")
    rig.run()
    assert rig.attempts == 0


@pytest.mark.parametrize("status", [500, 404, 307, None])
def test_what_failed_is_posted_later_and_in_order(rig, caplog, monkeypatch, status):
    monkeypatch.setattr(webhook, "TIMEOUT_S", 0.2 if status is None else 30)
    rig.status = status
    rig.put(OPEN, 2)
    rig.run(lambda: rig.results["failed"] >= 2)
    rig.put(CLOSED)
    rig.status = 200
    monkeypatch.setattr(webhook, "TIMEOUT_S", 30)
    rig.run(lambda: len(rig.posts) == 2)
    assert states(rig) == ["open", "recovered"]
    assert caplog.text.count("cannot post finding f") == 1 and SECRET not in caplog.text


def test_a_refused_connection_is_given_up_after_a_day_and_the_url_is_never_told(rig, caplog, monkeypatch):
    monkeypatch.setattr(notifier, "_GIVE_UP_NS", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        rig.file.write_text(f"http://127.0.0.1:{closed.getsockname()[1]}/{SECRET}")
        rig.put(OPEN, 2)
        rig.run(lambda: rig.results["given_up"])
    assert rig.results["given_up"] == 1 and "Connection refused" in caplog.text
    assert "127.0.0.1" not in caplog.text and SECRET not in caplog.text + repr(Webhook.read(rig.file, DAY))


def test_names_stay_text():
    name = "<!channel> <https://a.example|b> &amp; *c*\n\x1b"
    body = json.loads(message(finding("f", job=name, summary=name, state="open"), "http://page"))
    first, _, link = body["text"].split("\n")
    shown = r"&lt;!channel&gt; &lt;https://a.example|b&gt; &amp;amp; *c*\n\x1b"
    assert (first, body["mrkdwn"], body["finding"]["job"]) == (f"Straggler in {shown}: {shown}", False, name)
    assert set(link).isdisjoint("<>|* ") and link.count("&") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "url").write_text(" https://a.example/b\r\n\r\n", encoding)
    assert Webhook.read(path, 0).url == "https://a.example/b"


@pytest.mark.parametrize(
    "text", ["", f"a.example/{SECRET}", f"ftp://a/{SECRET}", f"http://a/{SECRET}\nhttp://b"]
)
def test_a_bad_file_is_named_and_not_quoted(tmp_path, text):
    (path := tmp_path / "url").write_text(text)
    with pytest.raises(InputError, match=f"webhook file {path}") as raised:
        Webhook.read(path, 0)
    assert SECRET not in str(raised.value)


def test_an_open_finding_that_the_core_has_lost_is_ended(monkeypatch):
    monkeypatch.setattr(services, "_ORPHANS_S", 0.005)
    with opened(None) as history:
        host = Host(history)
        host.open, host.others = [finding("held", state="open")], {"other"}
        put(history, OPEN, *host.open, finding("theirs", state="open", job="other"))
        host.run(services.HistoryServices(host, None, "")._end_orphans(), lambda: ids(history, state="ended"))
        assert (ids(history, state="ended"), ids(history, state="open")) == (["f"], ["held", "theirs"])
