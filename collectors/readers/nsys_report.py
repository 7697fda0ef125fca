"""Nsight Systems' own report. The format is closed, so `nsys` must export it."""

import shlex
import shutil
import subprocess

from jitterscope.collectors.readers import nsys_sqlite
from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.scratch import scratch_folder
from jitterscope.collectors.reading.timeline import Timeline
from jitterscope.events.errors import InputError

LAST = True
EXPORT_TIMEOUT_S = 3600


def recognises(file: TraceFile) -> bool:
    return file.head.startswith(b"NVIDIA Tegra Profiler Report") or file.path.suffix in nsys_sqlite.REPORTS


def read(file: TraceFile) -> list[Timeline]:
    if not (nsys := shutil.which("nsys")):
        command = shlex.join(["nsys", "export", "--type", "sqlite", str(file.path)])
        raise InputError(
            f"only nsys can open this report, and it is not installed; where it is, run: {command}"
        )
    with scratch_folder() as folder, file.unzipped() as report:
        export = TraceFile(folder / "report.sqlite", detail=file.detail)
        export.spool = file.spool
        arguments = [nsys, "export", "--type", "sqlite", "--output", str(export.path), str(report.absolute())]
        try:
            done = subprocess.run(
                arguments, stdin=subprocess.DEVNULL, capture_output=True, timeout=EXPORT_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"nsys export took over {EXPORT_TIMEOUT_S} s; export it by hand") from None
        if done.returncode or not export.path.exists():
            said = (done.stderr or done.stdout).decode(errors="replace").strip()[-300:]
            raise InputError(f"nsys export failed: {said or f'exit status {done.returncode}'}")
        timelines = list(nsys_sqlite.read(export))
    file.cut_off |= export.cut_off
    return timelines
