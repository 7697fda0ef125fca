"""The docs' commands must parse, and their links must lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

from tests.cli.lines import calls, parse
from tests.command import jitterscope

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES.append(ROOT / "daemon" / "web" / "runbook.md")
BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_command_in_the_docs_parses():
    lines = [
        line for page in PAGES for block in BLOCK.findall(page.read_text()) for line in block.splitlines()
    ]
    shown = {parse(words).command_path for line in lines for words in calls(line)}
    assert {"jitterscope analyze", "jitterscope doctor", "jitterscope frequency govern"} <= shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`|^(?=make [\w-]+ *[#&\n]))make ([\w-]+)", text, re.MULTILINE)) <= set(targets)


def test_the_examples_run_and_show_what_was_built_into_them(tmp_path):
    folder = shutil.copytree(ROOT / "docs/examples", tmp_path / "examples")
    printed = {}
    for line in BLOCK.search((folder / "README.md").read_text())[1].splitlines():
        (words,) = calls(line)
        done = jitterscope(*words, cwd=folder)
        assert done.returncode == (words[0] == "compare"), done.stderr
        printed[words[0]] = " ".join(done.stdout.split())
    assert printed["analyze"].startswith(BLOCK.findall(PAGES[0].read_text())[-1].strip())
    assert "rank 2: its GPU is thermally throttled" in printed["compare"]
    assert "through freq" in printed["variability"] and "gpu 7" in printed["variability"]
