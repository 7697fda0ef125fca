"""Runs the parts in turn, each within its time, and goes on after one fails."""

import time
import traceback
from collections.abc import Iterable

from benchmarks.gpu_check.job import WorkloadError
from benchmarks.gpu_check.part import Part, Verdict, expect, note
from benchmarks.gpu_check.report import Report
from benchmarks.gpu_check.session import Session
from jitterscope import __version__
from jitterscope.collectors.cupti.library import library

_LEAST_S = 10


def describe_machine(session: Session, report: Report) -> bool:
    """Sets `session.machine`, and says whether the check can run."""
    report.heading(f"jitterscope {__version__}, {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}")
    library()
    session.deadline_s = time.monotonic() + 60
    try:
        session.machine = machine = session.run("machine.describe", traced=False).result
    except WorkloadError as error:
        report.add(expect(False, f"gpu-check cannot run here: {error}"))
        return False
    finally:
        report.save("machine", session.end_jobs())
    report.add(note(f"{machine['system']}; {machine['cores']} cores"))
    report.add(note(", ".join(f"{name} {version}" for name, version in machine["packages"].items())))
    for gpu in machine["gpus"]:
        report.add(note(f"{gpu['model']}, {gpu['uuid']}, with a driver for CUDA {machine['cuda']}"))
    if not machine["gpus"]:
        report.add(expect(False, f"gpu-check cannot run here: {machine['error']}"))
    return bool(machine["gpus"])


def run_parts(parts: Iterable[Part], session: Session, report: Report, deadline_s: float) -> None:
    for part in parts:
        report.heading(f"{part.title} [{part.name}]")
        begin_s = time.monotonic()
        session.deadline_s = min(begin_s + part.limit_s, deadline_s)
        if absent := [module for module in part.needs if module not in session.machine["modules"]]:
            report.add(Verdict("skipped", f"it needs {' and '.join(absent)}"))
        elif deadline_s - begin_s < _LEAST_S:
            report.add(expect(False, f"no time was left; run it with --only {part.name}"))
        else:
            _run(part, session, report)
            report.add(note(f"took {time.monotonic() - begin_s:.0f} s"))
    report.summarize()


def _run(part: Part, session: Session, report: Report) -> None:
    files = {}
    try:
        for verdict in part.run(session):
            report.add(verdict)
    except WorkloadError as error:
        report.add(expect(False, str(error)))
    except Exception as error:  # a fault in one part must not cost the results of the others
        report.add(expect(False, f"the check itself failed: {error!r}"))
        files["traceback.txt"] = traceback.format_exc().encode()
    finally:
        report.save(part.name, files | session.end_jobs())
