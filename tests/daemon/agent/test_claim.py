"""One agent to a folder, whatever else lies in it or locks it."""

import fcntl
import os
from contextlib import closing

import pytest

from jitterscope.collectors.cupti.library import has_agent
from jitterscope.daemon.agent.claim import FolderClaim
from jitterscope.events.errors import InputError


@pytest.mark.parametrize("how", [fcntl.LOCK_SH, fcntl.LOCK_EX])
def test_a_locked_folder_stops_no_agent_and_admits_no_second(tmp_path, caplog, how):
    other = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(other, how)
    with closing(FolderClaim(tmp_path)) as claim:
        assert caplog.text.count("another process has locked") == 1
        os.close(other)
        with pytest.raises(InputError, match="another agent"):
            FolderClaim(tmp_path)
        assert claim.announce() and has_agent(tmp_path)
    assert not has_agent(tmp_path) and list(tmp_path.iterdir()) == []


def test_only_a_private_locked_file_is_an_agent_s(tmp_path):
    (tmp_path / "agent-killed.lock").touch(0o600)
    os.mkfifo(tmp_path / "agent-pipe.lock", 0o600)
    (tmp_path / "agent-link.lock").symlink_to("agent-public.lock")
    with (tmp_path / "agent-public.lock").open("w") as public:
        os.fchmod(public.fileno(), 0o644)
        fcntl.flock(public, fcntl.LOCK_EX)
        FolderClaim(tmp_path).close()
    assert {path.stem for path in tmp_path.iterdir()} == {"agent-pipe", "agent-link", "agent-public"}


def test_another_user_s_file_is_no_agent_s(tmp_path, monkeypatch):
    def as_a_stranger_s(path):
        mode, inode, device, links, _, *rest = os.lstat(path)
        return os.stat_result((mode, inode, device, links, os.geteuid() + 1, *rest))

    with closing(FolderClaim(tmp_path)):
        monkeypatch.setattr(type(tmp_path), "lstat", as_a_stranger_s)
        FolderClaim(tmp_path).close()
