"""The folders of the checkout must install as one package, with every file in it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ["analysis", "cli", "collectors", "compiled", "daemon", "events", "processors"]
LEFT_OUT = shutil.ignore_patterns("__pycache__", "*.so")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the sdist, from a copy with none of the links that `make` lays."""
    copy = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=LEFT_OUT)
    shutil.copytree(
        ROOT / "jitterscope", copy / "jitterscope", ignore=shutil.ignore_patterns("__pycache__", *FOLDERS)
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    files = {
        path.relative_to(copy).as_posix()
        for folder in FOLDERS
        for path in (copy / folder).rglob("*")
        if path.is_file()
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation"], cwd=copy, check=True, capture_output=True
    )
    return next((copy / "dist").glob("*.whl")), files


def test_the_wheel_holds_every_file(wheel):
    path, files = wheel
    assert {f"jitterscope/{name}" for name in files} - set(zipfile.ZipFile(path).namelist()) == set()


def test_the_wheel_analyses_a_table_away_from_the_checkout(wheel, tmp_path):
    zipfile.ZipFile(wheel[0]).extractall(tmp_path / "site")
    (tmp_path / "k.csv").write_text("name,start_ns,duration_ns\ngemm,1000,50\n")
    program = "import jitterscope.cli.app as app; print(app.__file__); app.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "analyze", "k.csv"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.startswith(str(tmp_path)), "gemm" in done.stdout) == (0, True, True)


def test_python_started_in_a_clone_without_the_links_finds_the_folders(tmp_path):
    shutil.copytree(ROOT / "jitterscope", tmp_path / "jitterscope", ignore=shutil.ignore_patterns(*FOLDERS))
    shutil.copytree(ROOT / "events", tmp_path / "events")
    program = "import jitterscope.events.errors as errors; print(errors.__file__)"
    done = subprocess.run([sys.executable, "-S", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"{tmp_path}/events/errors.py\n", done.stderr
