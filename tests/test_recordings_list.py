"""recordings.tsv must say where every recording that a test or a benchmark uses comes from."""

import re
from pathlib import Path

import pytest

from tests import needs
from tests.needs import LISTED, SETS, Recordings

ROOT = Path(__file__).parents[1]
KINDS = {name.partition("/")[0] for name in SETS}


def test_each_has_its_repository_commit_and_path_and_the_page_explains_each_conversion():
    page = (ROOT / "docs/recordings.md").read_text()
    for row in LISTED:
        assert re.fullmatch(r"[\w.-]+/[\w.-]+ [0-9a-f]{12} \S+", "{repository} {commit} {path}".format(**row))
        assert f"| `{row['how']}` |" in page
        kind, name = row["here"].split("/")[:2]
        assert row["how"] != "convert" or re.search(
            rf"`{kind}/(\*|{name.partition('-')[0]}-\*|{name})`", page
        )


def test_every_recording_that_is_named_in_a_test_or_a_benchmark_is_listed():
    named = set()
    for path in [*ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]:
        if path != Path(__file__) and re.search("corpus|CORPUS", text := path.read_text()):
            named |= set(re.findall(rf'"((?:{"|".join(KINDS)})/[\w-]+)["/]', text))
    assert len(named) > 20 and named - SETS == set()


def test_the_folder_holds_what_is_listed_and_no_other_recording(corpus):
    held = {f"{path.parent.name}/{path.name}" for kind in KINDS for path in Path(corpus).glob(f"{kind}/*")}
    assert held <= SETS and all((corpus / row["here"]).exists() for row in LISTED)


def test_a_test_skips_for_an_absent_recording_and_fails_for_one_that_is_not_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(needs, "CORPUS", tmp_path)
    monkeypatch.delenv("CI", raising=False)
    for name in ("alexnet", "unlisted"):
        (tmp_path / "kineto" / name).mkdir(parents=True)
    folder = Recordings(tmp_path.resolve())
    assert (folder / "kineto" / "alexnet").is_dir()
    with pytest.raises(pytest.skip.Exception, match="is absent"):
        folder / "kineto/mi250"
    with pytest.raises(AssertionError, match="add the source"):
        folder / "kineto" / "unlisted"
