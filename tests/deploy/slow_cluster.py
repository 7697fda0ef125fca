"""The chart against a real Kubernetes API server: pytest tests/deploy/slow_cluster.py

There is no kubelet, so no pod runs. The Prometheus operator's kinds are stand-ins that take any fields.
"""

import json
import os
import secrets
import subprocess

import pytest
import yaml

from tests.daemon.serving import until
from tests.deploy.chart import CHART, EVERYTHING, KAFKA, helm
from tests.deploy.monitoring import free_port, running
from tests.needs import program


def kubectl(*arguments, manifest=None):
    command = [program("kubectl"), *arguments, *(["-f", "-"] if manifest else [])]
    done = subprocess.run(command, input=json.dumps(manifest), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def admitted(namespace, template):
    pod = {"apiVersion": "v1", "kind": "Pod", **template}
    pod["metadata"] = template.get("metadata", {}) | {"name": "pod"}
    return json.loads(kubectl("create", "-n", namespace, "--dry-run=server", "-o", "json", manifest=pod))[
        "spec"
    ]


def example(name):
    return yaml.safe_load((CHART / "examples" / f"{name}.yaml").read_text())


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key = folder / "accounts.key"
    subprocess.run([program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))
    etcd = [
        program("etcd"), f"--data-dir={folder / 'etcd'}", f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}", f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
    ]  # fmt: skip
    api = [
        program("kube-apiserver"), f"--etcd-servers={store}", f"--cert-dir={folder}", f"--secure-port={port}",
        "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
        f"--token-auth-file={folder / 'tokens'}", "--authorization-mode=RBAC",
        f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
        "--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24",
        "--disable-admission-plugins=ServiceAccount", "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]  # fmt: skip
    with (
        running(etcd, folder / "etcd.log", f"{store}/health"),
        running(api, folder / "api.log", f"{server['server']}/readyz"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("KUBECONFIG", os.fspath(folder / "config"))
        patch.setenv("KUBECACHEDIR", os.fspath(folder / "cache"))
        for kind in ("ServiceMonitor", "PrometheusRule"):
            plural, anything = (
                f"{kind.lower()}s",
                {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
            )
            definition = {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.monitoring.coreos.com"},
                "spec": {
                    "group": "monitoring.coreos.com",
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [
                        {
                            "name": "v1",
                            "served": True,
                            "storage": True,
                            "schema": {"openAPIV3Schema": anything},
                        }
                    ],
                },
            }
            kubectl("create", manifest=definition)
        kubectl("wait", "--for=condition=established", "crd", "--all")
        yield


@pytest.fixture
def namespace():
    name = f"test-{secrets.token_hex(4)}"
    kubectl("create", "namespace", name)
    yield name
    assert helm("uninstall", "jitterscope", "-n", name).returncode == 0


def install(namespace, values=None):
    done = helm("upgrade", "--install", "jitterscope", CHART, "-n", namespace, values=values)
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.lower()


@pytest.mark.parametrize("values", [{}, KAFKA, EVERYTHING, KAFKA | EVERYTHING])
def test_it_installs_and_an_upgrade_keeps_the_token(namespace, values):
    install(namespace, values)
    token = ("get", "secret", "jitterscope-token", "-n", namespace, "-o", "jsonpath={.data.token}")
    before = kubectl(*token)
    install(namespace, values | {"daemon.gate": "5%"})
    assert kubectl(*token) == before != ""
    assert len(kubectl("get", "servicemonitors,prometheusrules", "-n", namespace, "-o", "name").split()) == 3
    rendered = yaml.safe_load_all(helm("get", "manifest", "jitterscope", "-n", namespace).stdout)
    everything = {"apiVersion": "v1", "kind": "List", "items": list(filter(None, rendered))}
    kubectl("apply", "--dry-run=server", "--validate=strict", manifest=everything)
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    deployment = json.loads(kubectl("get", "deployment", "jitterscope", "-n", namespace, "-o", "json"))
    admitted(namespace, deployment["spec"]["template"])


def test_an_upgrade_can_change_the_mode(namespace):
    for values in ({}, KAFKA, {"mode": "embedded"}):
        install(namespace, values)


def test_a_labelled_pod_gains_what_the_example_adds_by_hand(namespace):
    install(namespace)
    for name in ("job", "job-by-hand", "job-sidecar"):
        kubectl("create", "-n", namespace, "--dry-run=server", "--validate=strict", manifest=example(name))
    labelled, by_hand = (example(name)["spec"]["template"] for name in ("job", "job-by-hand"))
    until(lambda: "volumes" in admitted(namespace, labelled), 20)
    expected = admitted(namespace, by_hand)
    assert admitted(namespace, labelled) == expected
    assert admitted(namespace, labelled | by_hand) == expected
    assert "volumes" not in admitted(namespace, {"spec": labelled["spec"]})

    own = {"name": "JITTERSCOPE_WORKLOAD_UID", "value": "mine"}
    labelled["spec"]["containers"].append({"name": "second", "image": "second", "env": [own]})
    first, second = admitted(namespace, labelled)["containers"]
    assert (second["env"], second["volumeMounts"]) == ([own, *first["env"][:-1]], first["volumeMounts"])


@pytest.mark.parametrize(
    ("api", "kind", "value"), [("kubeflow.org/v1", "PyTorchJob", "u1"), ("apps/v1", "ReplicaSet", None)]
)
def test_only_a_kubeflow_job_s_pods_are_given_their_owner_s_uid(namespace, api, kind, value):
    """The pods of a ReplicaSet are independent, so they must not become one run."""
    install(namespace)
    pod = example("job")["spec"]["template"]
    pod["metadata"]["ownerReferences"] = [{"apiVersion": api, "kind": kind, "name": "llm", "uid": "u1"}]
    for name, variable in (("second", "RANK"), ("third", "JITTERSCOPE_WORKLOAD_UID")):
        pod["spec"]["containers"].append(
            {"name": name, "image": name, "env": [{"name": variable, "value": "own"}]}
        )
    until(lambda: "volumes" in admitted(namespace, pod), 20)
    assert [
        [one.get("value") for one in container["env"] if one["name"] == "JITTERSCOPE_WORKLOAD_UID"]
        for container in admitted(namespace, pod)["containers"]
    ] == [[value], [value], ["own"]]
