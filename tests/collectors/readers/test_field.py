"""Files as people have them, each with the answer that its writer built into it."""

import json
import time

import pytest
from click.testing import CliRunner

import jitterscope
from jitterscope.cli.root import jitterscope as command
from tests.needs import FIELD

CASES = [
    "thor-clock",
    "thor-no-gpu-field",
    "smi-reason-columns",
    "smi-no-index",
    "smi-dmon",
    "nsys-managed-copies",
    "rocpd",
    "sglang-json",
]
"""Those about reading. The rest are about judging."""


@pytest.fixture
def field(monkeypatch):
    with monkeypatch.context() as patch:
        patch.chdir(FIELD)
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield json.loads((FIELD / "expected.json").read_text())
    time.tzset()


@pytest.mark.filterwarnings("ignore:.*only to root")
@pytest.mark.parametrize("name", CASES)
def test_each_case_gives_its_answer(field, name):
    case = field[name]
    done = CliRunner().invoke(command, case.pop("args"), catch_exceptions=False)
    result = json.loads(done.stdout)
    assert done.exit_code == case.pop("exit")
    for key in {"kernels", "kernel_ns"} & case.keys():
        assert sum(source[key] for source in result["sources"]) == case.pop(key)
    for key in {"expert_gini", "rank_max_mean"} & case.keys():
        assert result[key] == pytest.approx(case.pop(key), abs=case["tolerance"])
    if "skipped" in case:
        assert result["skipped"] == case.pop("skipped")
    if "findings" in case:
        for found, wanted in zip(result["findings"], case.pop("findings"), strict=True):
            assert_as_wanted(found, wanted)
    for gauge, value in case.pop("gauges", {}).items():
        readings = jitterscope.read(name).events.query("name == @gauge")["value"]
        assert value in readings.tolist(), gauge
    assert case.keys() <= {"note", "tolerance"}


def assert_as_wanted(found, wanted):
    assert found["kind"] in wanted["kind"] and found["cause"] in wanted["causes"]
    assert found["ranks"] == wanted["ranks"]
    assert wanted["slowdown"][0] <= found["slowdown"] <= wanted["slowdown"][1]
    optional = {k: v for k, v in wanted.get("evidence_if_present", {}).items() if k in found["evidence"]}
    for key, value in (wanted.get("evidence", {}) | optional).items():
        assert found["evidence"][key] == pytest.approx(value, rel=0.02), key
