"""Nothing that a release has offered may go. Each VERSION.txt here lists what that release added."""

import re
import subprocess
import sys

import pytest
import yaml

import jitterscope
from tests.released import interface


def gone(part, *arguments):
    due = {line for line in interface.released() if line.startswith(f"{part.__name__}: ")}
    assert due
    return sorted(due - interface.facts(part, *arguments))


@pytest.mark.parametrize("part", interface.WITHOUT_KAFKA, ids=lambda part: part.__name__)
def test_all_that_was_released_is_still_there(part):
    assert gone(part) == []


def test_so_are_a_kafka_workers_metrics(access):
    assert gone(interface.worker, access.brokers, access.prefix) == []


def test_the_short_names_can_be_imported_and_cost_nothing_until_then():
    program = (
        "import sys, jitterscope; jitterscope.InputError, jitterscope.step; assert 'numpy' not in sys.modules;"
        "import jitterscope.readers; from jitterscope.hooks import probe; jitterscope.causes.Cause;"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_chart_and_the_images_in_examples_have_the_packages_version():
    root = interface.ROOT
    chart = yaml.safe_load((root / "helm/Chart.yaml").read_text())
    texts = [path.read_text() for path in (root / "docs/deploy.md", *root.glob("helm/examples/*.yaml"))]
    tags = {tag for text in texts for tag in re.findall(r"jitterscope:(\d[\d.]+)", text)}
    assert tags == {chart["version"]} == {chart["appVersion"]} == {jitterscope.__version__}
