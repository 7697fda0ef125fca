"""Renders the chart, and runs a rendered pod's commands on this machine."""

import base64
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.daemon.serving import until
from tests.deploy.monitoring import ROOT, running
from tests.needs import program

CHART = ROOT / "helm"
KAFKA = {"mode": "kafka", "kafka.brokers": "kafka:9092", "daemon.replicas": 3}
EVERYTHING = {
    "tls.existingSecret": "tls",
    "daemon.stats": "cupy",
    "notify.existingSecret": "slack",
    "monitoring.enabled": "true",
    "agent.hostPID": "true",
    "agent.runtimeClassName": "nvidia",
    "kafka.tls.existingSecret": "kafka-ca",
    "kafka.sasl.mechanism": "SCRAM-SHA-512",
    "kafka.sasl.user": "jitterscope",
    "kafka.sasl.existingSecret": "kafka-login",
}


def helm(*arguments, values=None, **options):
    sets = [f"--set={name}={value}" for name, value in (values or {}).items()]
    return subprocess.run([program("helm"), *arguments, *sets], capture_output=True, text=True, **options)


def render(values=None):
    """The objects by kind and name."""
    done = helm("template", "jitterscope", CHART, "--namespace=watch", values=values)
    assert done.returncode == 0, done.stderr
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(done.stdout) if one}


def pods(objects):
    """The daemon's and the agent's."""
    keys = [("Deployment", "jitterscope"), ("DaemonSet", "jitterscope-agent")]
    return [objects[key]["spec"]["template"]["spec"] for key in keys]


def secrets_of(objects):
    return {
        name: {key: base64.b64decode(value) for key, value in one["data"].items()}
        for (kind, name), one in objects.items()
        if kind == "Secret"
    }


@contextmanager
def started(pod, folder, secrets, port, addresses=None):
    """Stands in for a kubelet: volumes become folders, and the pod's port and services move to loopback."""
    for volume in pod["volumes"]:
        (folder / volume["name"]).mkdir(parents=True)
        for source in volume.get("projected", {}).get("sources", ()):
            for item in source["secret"]["items"]:
                data = secrets[source["secret"]["name"]][item["key"]]
                (folder / volume["name"] / item["path"]).write_bytes(data)

    def local(container, text):
        for mount in container["volumeMounts"]:
            if Path(text).is_relative_to(mount["mountPath"]):
                inside = Path(text).relative_to(mount["mountPath"])
                return str(folder / mount["name"] / mount.get("subPath", "") / inside)
        for theirs, ours in (addresses or {}).items():
            text = text.replace(theirs, ours)
        return text

    for first in pod.get("initContainers", ()):
        subprocess.run([local(first, word) for word in first["command"]], check=True)
    (container,) = pod["containers"]
    env = {one["name"]: local(container, one.get("value", "this-node")) for one in container["env"]}
    assert env["JITTERSCOPE_LISTEN"] == f":{container['ports'][0]['containerPort']}"
    env |= {"JITTERSCOPE_LISTEN": f"127.0.0.1:{port}", "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    probe = container["readinessProbe"]["httpGet"]
    ready = f"{probe.get('scheme', 'HTTP').lower()}://127.0.0.1:{port}{probe['path']}"
    with running(container["command"], folder / "log", ready, env=env, cwd=folder) as process:
        yield
        process.terminate()
        until(lambda: process.poll() is not None)
        assert process.returncode == 0, (folder / "log").read_text()
