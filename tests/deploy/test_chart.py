import json
import re

import pytest
import yaml

from jitterscope import __version__
from jitterscope.collectors.cupti.identity import source_of
from tests.command import jitterscope
from tests.deploy.chart import CHART, EVERYTHING, KAFKA, helm, pods, render
from tests.deploy.monitoring import RULES

VALUES = {"embedded": {}, "kafka": KAFKA, "embedded-all": EVERYTHING, "kafka-all": KAFKA | EVERYTHING}


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_it_lints_and_every_container_is_confined(values):
    done = helm("lint", "--strict", CHART, values=values)
    assert done.returncode == 0, done.stdout
    for pod in pods(render(values)):
        for container in pod["containers"] + pod.get("initContainers", []):
            confined = container["securityContext"]
            assert confined["runAsNonRoot"] and confined["readOnlyRootFilesystem"]
            assert confined["capabilities"] == {"drop": ["ALL"]}
            assert container["resources"]["limits"]["memory"]


def test_every_variable_is_one_that_its_command_reads():
    for values in (EVERYTHING, KAFKA | EVERYTHING):
        for pod in pods(render(values)):
            (container,) = pod["containers"]
            text = jitterscope(container["command"][1], "--help", env={"COLUMNS": "300"}).stdout
            ours = {one["name"] for one in container["env"] if one["name"].startswith("JITTERSCOPE_")}
            assert ours <= set(re.findall(r"JITTERSCOPE_\w+", text))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"mode": "kafka"}, "kafka.brokers"),
        ({"mode": "cluster"}, "mode"),
        ({"daemon.replicas": 2}, "one process"),
        ({"daemon.replica": 1}, "replica"),
        ({"persistence.maxDisk": "lots"}, "maxDisk"),
        (KAFKA | {"kafka.sasl.mechanism": "PLAIN"}, "kafka.sasl"),
    ],
)
def test_bad_values_are_named(values, message):
    done = helm("template", CHART, values=values)
    assert done.returncode and message in done.stderr


def test_the_rules_and_dashboards_arrive_as_they_are():
    objects = render({"monitoring.enabled": "true", "monitoring.labels.release": "mine"})
    rule = objects["PrometheusRule", "jitterscope"]
    assert (rule["spec"], rule["metadata"]["labels"]["release"]) == (
        yaml.safe_load(RULES.read_text()),
        "mine",
    )
    for path in (CHART / "dashboards").iterdir():
        config = objects["ConfigMap", f"jitterscope-dashboard-{path.stem}"]
        assert config["metadata"]["labels"]["grafana_dashboard"] == "1"
        assert json.loads(config["data"][f"jitterscope-{path.name}"]) == json.loads(path.read_text())
    for part, name in (("daemon", "jitterscope"), ("agent", "jitterscope-agent")):
        monitor, service = objects["ServiceMonitor", f"jitterscope-{part}"]["spec"], objects["Service", name]
        assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_alerts_can_be_left_out_and_linked_to_a_runbook():
    values = {
        "enabled": "true",
        "runbookUrl": "https://wiki.example/r",
        "disabledAlerts": "{JitterscopeStraggler}",
    }
    rule = render({f"monitoring.{name}": value for name, value in values.items()})[
        "PrometheusRule", "jitterscope"
    ]
    first = rule["spec"]["groups"][0]["rules"][0]
    assert first["annotations"]["runbook_url"] == "https://wiki.example/r#jitterscoperegression"


def test_only_the_agent_sees_the_hosts_processes_and_only_if_asked():
    assert [pod.get("hostPID") for pod in pods(render())] == [None, None]
    assert [pod.get("hostPID") for pod in pods(render({"agent.hostPID": "true"}))] == [None, True]


def test_cupy_asks_for_a_gpu_and_its_image():
    daemon, agent = (pod["containers"][0] for pod in pods(render({"daemon.stats": "cupy"})))
    assert (daemon["image"], agent["image"]) == (
        f"jitterscope:{__version__}-cupy",
        f"jitterscope:{__version__}",
    )
    assert daemon["resources"]["limits"] == {"memory": "4Gi", "nvidia.com/gpu": 1}


def test_a_variable_of_the_user_s_replaces_the_chart_s():
    values = {
        "daemon.env[0].name": "JITTERSCOPE_GATE",
        "daemon.env[0].value": "5%",
        "daemon.maxSources": 10**7,
    }
    env = [(one["name"], one["value"]) for one in pods(render(values))[0]["containers"][0]["env"]]
    assert [value for name, value in env if name.endswith(("GATE", "MAX_SOURCES"))] == ["5%", "10000000"]


@pytest.mark.parametrize(
    ("served", "used"), [([], []), (["v1beta1"], ["v1beta1"]), (["v1"], ["v1"]), (["v1", "v1beta1"], ["v1"])]
)
def test_injection_uses_the_newest_version_that_the_cluster_serves(served, used):
    offers = [f"--api-versions=admissionregistration.k8s.io/{one}/MutatingAdmissionPolicy" for one in served]
    text = helm("template", CHART, *offers, check=True).stdout
    assert re.findall(r"apiVersion: admissionregistration.k8s.io/(\w+)", text) == used * 2


@pytest.mark.parametrize("example", ["job-by-hand", "job-sidecar"])
def test_the_examples_variables_name_the_job_and_run_of_a_job_and_of_a_jobset(example):
    job = yaml.safe_load((CHART / "examples" / f"{example}.yaml").read_text())
    (container,) = job["spec"]["template"]["spec"]["containers"]

    def source(name, labels):
        fields = {"metadata.name": name, "metadata.namespace": "ml"}
        fields |= {f"metadata.labels['{label}']": value for label, value in labels.items()}
        paths = {
            one["name"]: one["valueFrom"]["fieldRef"]["fieldPath"]
            for one in container["env"]
            if "valueFrom" in one
        }
        found = source_of(
            {name: fields[path] for name, path in paths.items() if path in fields}, host="", device=0
        )
        return found.job, found.run, found.replica

    labels = {"batch.kubernetes.io/controller-uid": "of-job"}
    assert source("llm-0-x7k2p", labels) == ("ml/llm", "of-job", "")
    jobset = {"jobset-name": "llm", "jobset-uid": "of-set", "global-replicas": "2", "restart-attempt": "3"}
    labels |= {f"jobset.sigs.k8s.io/{label}": value for label, value in jobset.items()}
    assert source("llm-workers-1-0-x7k2p", labels) == ("ml/llm", "of-set-restart-3.0", "llm-workers-1")


def test_a_cluster_whose_jobs_lack_the_label_that_names_a_run_is_refused():
    assert "kubeVersion" in helm("template", CHART, "--kube-version=1.26.15").stderr
    assert helm("template", CHART, "--kube-version=1.27.0-eks-1").returncode == 0
