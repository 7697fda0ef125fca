import json
import os
import resource
import signal
import subprocess

import pytest

from jitterscope.cli.commands.serve import serve
from tests.command import COMMAND, jitterscope
from tests.daemon.samples import job_batches, write_tables
from tests.daemon.serving import api, call, embedded, post, send, serve_process, total, until


def test_every_option_has_a_variable():
    for option in serve.params:
        assert option.envvar == "JITTERSCOPE_" + option.opts[-1][2:].upper().replace("-", "_")


def test_kill_9_in_the_middle_of_a_send_loses_and_doubles_nothing(tmp_path):
    write_tables(tmp_path / "llm", ranks=8, steps=6000, slow_rank=5)
    with serve_process(tmp_path / "data") as first:
        command = [*COMMAND, "send", str(tmp_path / "llm"), "--to", first.url]
        sender = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        until(lambda: max((tmp_path / "data").glob("log-*")).stat().st_size > 100_000)
    try:
        with serve_process(tmp_path / "data", listen=first.url.removeprefix("http://")) as second:
            out, err = sender.communicate(timeout=120)
            assert (sender.returncode, "trying again" in err) == (0, True), err
            assert "144,000 kernels" in out
            assert total(second.url) == 144_000
            found = api(second.url, "findings")
    finally:
        sender.kill()
    assert [finding["ranks"] for finding in found] == [[5]]
    assert found == json.loads(jitterscope("analyze", tmp_path / "llm", "--json").stdout)["findings"]


def test_a_full_disk_gives_503_and_loses_nothing_acknowledged(tmp_path):
    """The kernel's limit on the size of a file stands in for the disk: writes are cut short, then fail."""
    batches, unlimited = job_batches(ranks=1, steps=2000, size=300), resource.RLIM_INFINITY
    with serve_process(tmp_path / "data") as daemon:
        send(daemon.url, batches[:5])
        size = max((tmp_path / "data").glob("log-*")).stat().st_size
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size + 500, unlimited))
        status, headers, _ = post(daemon.url, batches[5])
        assert (status, headers["Retry-After"]) == (503, "1")
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (10, unlimited))
        assert post(daemon.url, batches[5])[0] == 503
        assert [call(daemon.url + route)[0] for route in ("/healthz", "/readyz")] == [200, 503]
        assert total(daemon.url) == 1500
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        until(lambda: call(f"{daemon.url}/readyz")[0] == 200)
        send(daemon.url, batches[5:10])
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (10, unlimited))
        assert post(daemon.url, batches[10])[0] == 503
    with embedded(tmp_path / "data") as daemon:
        assert (total(daemon.url), total(daemon.url, "losses_total")) == (3000, 0)


def test_sigterm_saves_and_exits_0_with_messages_as_json(tmp_path):
    with serve_process(tmp_path / "data", env=os.environ | {"JITTERSCOPE_LOG_FORMAT": "json"}) as daemon:
        send(daemon.url, job_batches("two\nlines", slow_rank=3))
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(60) == 0
    lines = [json.loads(line) for line in daemon.messages().splitlines()]
    assert [line["level"] for line in lines if "two\nlines" in line["message"]] == ["warning", "info"]
    assert max((tmp_path / "data").glob("log-*")).stat().st_size == 0
    with embedded(tmp_path / "data") as daemon:
        assert total(daemon.url) == 1440


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--listen {taken} --data-dir new", "already in use"),
        ("--listen 127.0.0.1:0 --data-dir data", "locked by another daemon"),
        ("--listen 127.0.0.1:0 --data-dir new --max-disk lots", "is no size"),
    ],
)
def test_a_start_that_cannot_work_gives_one_message_and_exit_2(tmp_path, options, message):
    with embedded(tmp_path / "data") as daemon:
        done = jitterscope(
            "serve", *options.format(taken=daemon.url.removeprefix("http://")).split(), cwd=tmp_path
        )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert not (tmp_path / "new").exists()
