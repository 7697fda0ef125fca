"""The Compose stack and the files for Slurm, as far as they can be checked with no engine and no Slurm."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.command import jitterscope
from tests.daemon.history.hook import hook
from tests.daemon.serving import call, until
from tests.deploy.monitoring import ROOT, free_port, running
from tests.needs import program

COMPOSE, SLURM = ROOT / "deploy" / "compose", ROOT / "deploy" / "slurm"


def words_in_help(command):
    return set(
        re.findall(r"--[\w-]+|JITTERSCOPE_\w+", jitterscope(command, "--help", env={"COLUMNS": "300"}).stdout)
    )


def test_the_stack_mounts_files_that_exist_and_gives_options_that_exist():
    for service in yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"].values():
        for volume in map(str, service.get("volumes", ())):
            assert not volume.startswith(".") or (COMPOSE / volume.partition(":")[0]).exists()
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        if "build" in service:
            command, *options = service["command"]
            assert {option.partition("=")[0] for option in options} <= words_in_help(command)


def test_prometheus_and_alertmanager_take_the_stack_s_settings():
    subprocess.run([program("promtool"), "check", "config", COMPOSE / "prometheus.yml"], check=True)
    subprocess.run([program("amtool"), "check-config", COMPOSE / "alertmanager.yml"], check=True)


def test_the_stack_s_slack_receiver_needs_only_its_url_and_keeps_names_text(tmp_path):
    address, config = f"127.0.0.1:{free_port()}", yaml.safe_load((COMPOSE / "alertmanager.yml").read_text())
    (slack_config,) = config["receivers"][0]["slack_configs"]
    mounts = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]["alertmanager"]["volumes"]
    assert f"./slack:{slack_config['api_url_file'].removesuffix('/url')}:ro" in mounts
    links = {"finding_url": "http://page/?job=a&finding=f1", "runbook_url": "http://page/runbook#a"}
    alert = {
        "labels": {"alertname": "JitterscopeHang"},
        "annotations": {"summary": "<!channel> & co"} | links,
    }
    with hook(tmp_path) as slack:
        slack_config["api_url_file"], config["route"]["group_wait"] = str(slack.file), "0s"
        (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
        command = [
            program("prometheus-alertmanager"),
            *(f"--config.file={tmp_path / 'config.yml'}", f"--storage.path={tmp_path}"),
            *(f"--web.listen-address={address}", "--cluster.listen-address="),
        ]
        with running(command, tmp_path / "log", f"http://{address}/-/ready"):
            call(
                f"http://{address}/api/v2/alerts",
                json.dumps([alert]).encode(),
                Content_Type="application/json",
            )
            (shown,) = until(lambda: slack.posts, 30)[0]["attachments"]
    assert (shown["title"], shown["title_link"]) == ("JitterscopeHang is firing", links["finding_url"])
    assert shown["text"] == "&lt;!channel&gt; &amp; co\nRunbook: http://page/runbook#a"
    assert "text" not in shown["mrkdwn_in"]


@pytest.mark.parametrize(("name", "command"), [("agent.env", "agent"), ("jitterscope.service", "serve")])
def test_the_units_set_variables_that_exist(name, command):
    assert set() < set(re.findall(r"JITTERSCOPE_\w+", (SLURM / name).read_text())) <= words_in_help(command)


@pytest.fixture
def node(tmp_path):
    """The library of an installed jitterscope, and the variables that lead the scripts to it."""
    packages = tmp_path / "lib" / "python3.11" / "site-packages"
    packages.mkdir(parents=True)
    (packages / "jitterscope").symlink_to(ROOT)
    (library,) = packages.glob("jitterscope/collectors/cupti/native/*.so")
    prolog = shutil.copy(SLURM / "task-prolog", tmp_path)
    return library, {
        "JITTERSCOPE_PREFIX": tmp_path,
        "JITTERSCOPE_RING_DIR": tmp_path,
        "JITTERSCOPE_PROLOG": prolog,
    }


def test_the_prolog_injects_only_where_it_can_and_may_and_never_fails(node, tmp_path):
    library, variables = node

    def prolog(**more):
        command = [variables["JITTERSCOPE_PROLOG"]]
        return subprocess.run(
            command, env=variables | more, check=True, capture_output=True, text=True
        ).stdout

    exports = "".join(f"export {tool}_INJECTION64_PATH={library}\n" for tool in ("CUDA", "NVTX"))
    assert prolog() == exports
    assert prolog(CUDA_INJECTION64_PATH="nsight.so") == prolog(JITTERSCOPE_RING_DIR="/nowhere") == ""
    assert prolog(JITTERSCOPE_PREFIX="/nowhere") == ""
    (tmp_path / "opt-in").touch()
    assert (prolog(), prolog(JITTERSCOPE_ENABLE="0"), prolog(JITTERSCOPE_ENABLE="1")) == ("", "", exports)


def test_the_enroot_hook_mounts_what_its_variables_name_and_never_fails(node, tmp_path):
    library, variables = node
    files = {"ENROOT_ENVIRON": tmp_path / "environment", "ENROOT_MOUNTS": tmp_path / "fstab"}

    def hook(image="", **more):
        """What it adds to the container's variables and mounts."""
        files["ENROOT_ENVIRON"].write_text(image)
        files["ENROOT_MOUNTS"].write_text("")
        subprocess.run([SLURM / "enroot-hook.sh"], env=variables | files | more, check=True)
        return [path.read_text().removeprefix(image).splitlines() for path in files.values()]

    added, mounts = hook()
    on_host = {target: source for source, target, *_ in map(str.split, mounts)}
    assert {name: on_host[path] for name, path in (line.split("=") for line in added)} == {
        "CUDA_INJECTION64_PATH": str(library),
        "NVTX_INJECTION64_PATH": str(library),
        "JITTERSCOPE_RING_DIR": str(tmp_path),
    }
    assert all(line.endswith(",nofail") for line in mounts)
    assert hook(CUDA_INJECTION64_PATH=library, NVTX_INJECTION64_PATH=library) == [added, mounts]
    assert hook("CUDA_INJECTION64_PATH=theirs.so\n") == hook(CUDA_INJECTION64_PATH="nsight.so") == [[], []]
    assert hook(JITTERSCOPE_PROLOG="/nowhere") == hook(ENROOT_MOUNTS="/nowhere/fstab") == [[], []]
    (tmp_path / "opt-in").touch()
    assert (hook(), hook(JITTERSCOPE_ENABLE="1")) == ([[], []], [added, mounts])
