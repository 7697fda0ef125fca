"""The check goes on after a failure, keeps to its time, and leaves a folder that can be sent."""

import os
import subprocess
import sys
import time
import tomllib
import zipfile
from contextlib import closing

import pytest

from benchmarks.gpu_check import wheels
from benchmarks.gpu_check.part import Part, expect
from benchmarks.gpu_check.parts import PARTS
from benchmarks.gpu_check.report import ARCHIVE_BYTES, MOST_ARCHIVES, Report
from benchmarks.gpu_check.runner import run_parts


def test_it_goes_on_after_a_crash_a_hang_and_a_fault_of_its_own(on_doubles, tmp_path):
    session, jobs = on_doubles("replayed"), []

    def misbehaving(how):
        def run(session):
            jobs.append(job := session.start("any.misbehave", how=how))
            job.wait_for(lambda: "last words" in job.output)
            job.deadline_s = 0 if how == "hang" else job.deadline_s
            yield expect(job.finish(), "unreached")

        return Part(how, how, run)

    parts = [
        misbehaving("crash"),
        misbehaving("hang"),
        Part("typo", "typo", lambda session: session.absent),
        Part("needy", "needy", None, needs=("absent",)),
        Part("good", "good", lambda session: [expect(True, "reached \x1b[2J")]),
    ]
    with closing(Report(tmp_path / "out")) as report:
        run_parts(parts, session, report, time.monotonic() + 600)
        run_parts(parts[-1:], session, report, time.monotonic())
    text = (tmp_path / "out/report.txt").read_text()
    for line in (
        "FAILED  any.misbehave ended with status -6: last words",
        "FAILED  any.misbehave ran out of time: last words",
        "FAILED  the check itself failed: AttributeError",
        "skipped it needs absent",
        r"ok      reached \x1b[2J",
        "1 ok, 3 failed, 1 skipped",
        "FAILED  no time was left; run it with --only good",
    ):
        assert line in text
    assert not any(job.running for job in jobs)
    assert zipfile.ZipFile(tmp_path / "out/recordings-1.zip").namelist() == [
        "crash/1-any.misbehave.log",
        "hang/1-any.misbehave.log",
        "typo/traceback.txt",
    ]


def test_the_archives_are_bounded_and_what_is_left_out_is_named(tmp_path):
    noise = os.urandom(ARCHIVE_BYTES * 2 // 3)
    with closing(Report(tmp_path)) as report:
        report.save("part", {f"{number}": noise for number in range(MOST_ARCHIVES + 1)} | {"small": b"x"})
    assert [path.stat().st_size < ARCHIVE_BYTES for path in tmp_path.glob("*.zip")] == [True] * MOST_ARCHIVES
    assert (
        tmp_path / "report.txt"
    ).read_text().split() == f"the archives have no room for {MOST_ARCHIVES}".split()


@pytest.mark.parametrize(("out", "message"), [("out", "cannot run here"), ("file/out", "cannot write in")])
def test_with_no_gpu_or_no_folder_it_exits_2(tmp_path, out, message):
    (tmp_path / "file").touch()
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--out", tmp_path / out]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, cwd=wheels.ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_the_manual_names_every_part():
    manual = (wheels.ROOT / "docs/gpu-check.md").read_text()
    assert [part.name for part in PARTS if f"`{part.name}`" not in manual] == []


def test_the_wheels_leave_out_only_what_is_assumed_or_for_kafka():
    assert wheels.package("nvidia_ml_py-13.620.70-py3-none-any.whl") == wheels.package("nvidia-ml-py>=12")
    needed = tomllib.loads((wheels.ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    left_out = {wheels.package(one) for one in needed if one not in wheels.requirements()}
    assert left_out == wheels.ASSUMED | wheels.KAFKA_ONLY
    absent = "import sys; sys.modules.update(dict.fromkeys(['aiokafka', 'crc32c', 'faust', 'kafka']))"
    used = (
        "import jitterscope.cli.commands.run, jitterscope.cli.commands.serve, jitterscope.daemon.web.server"
    )
    subprocess.run([sys.executable, "-c", f"{absent}; {used}, benchmarks.gpu_check.parts"], check=True)
