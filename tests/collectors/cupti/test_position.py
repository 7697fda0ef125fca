"""What heartbeats say of the running kernel, the last one and their step."""

import pytest

from tests.collectors.cupti.double import MEMCPY, REAL_CUPTI, SECOND, T0, until, work
from tests.collectors.cupti.fixtures import built
from tests.collectors.cupti.rings import batches_of, live_ring

NAMES = ["early", "_Z4gemmv", "stuck" + "k" * 300, "queued"]
EARLY, GEMM, STUCK, QUEUED, UNREADABLE = range(5)
CUT = NAMES[STUCK][:256]
NEVER = T0 + 999 * SECOND
UNKNOWN = ("", "", -1)
HANG = [
    work(T0, T0 + 9, name=GEMM),
    *("push step 5", "pop"),
    work(T0 + 9, NEVER, name=STUCK),
    *("push step 6", "pop"),
    work(NEVER, NEVER + 1, name=QUEUED),
]


def position(double, folder, script, **variables):
    """Once the script's work has stood still for some heartbeats."""
    with double.start(folder, **variables) as job:
        job.do(f"at {T0}", "lookup", "init", *(f"name {name}" for name in NAMES), "unreadable")
        job.do("push step 4", "pop", work(T0 - 5, T0, name=EARLY))
        with live_ring(folder) as ring:
            job.do(*script)
            for now_ns in range(T0 + SECOND, T0 + 5 * SECOND, SECOND):
                job.do(f"at {now_ns}")
                until(lambda now_ns=now_ns: ring.state().time_ns == now_ns)
            beat = batches_of(ring)[-1].heartbeat
        job.process.kill()  # no flush may meet the unreadable name
    return beat.running, beat.last_kernel, beat.step


def test_a_hang_names_its_kernel_and_the_undelivered_one_before(sanitized, tmp_path):
    assert position(sanitized, tmp_path, HANG, DOUBLE_TIMED="at-end") == (CUT, "gemm()", 5)


@pytest.mark.parametrize("cuda", [12, 13])
def test_so_it_does_when_nvidias_library_walks_the_buffer(cuda, tmp_path, tmp_path_factory):
    variables = {"DOUBLE_TIMED": "at-end", "DOUBLE_UNFINISHED": "all-ones", "REAL_CUPTI": REAL_CUPTI[cuda]}
    assert position(built(tmp_path_factory, cuda), tmp_path, HANG, **variables) == (CUT, "gemm()", 5)


CASES = {
    "idle": ([], "", ("", "early", 4)),
    "one record without times": ([work(T0, NEVER, name=STUCK)], "", (CUT, "early", 4)),
    "finished records may lack times": (HANG, "", UNKNOWN),
    "one that has begun": (
        [work(NEVER, NEVER + 1, name=QUEUED, stream=8), *HANG],
        "at-start",
        (CUT, "gemm()", 5),
    ),
    "behind a copy": (
        [HANG[0], work(T0 + 9, NEVER, kind=MEMCPY), HANG[-1]],
        "at-end",
        ("", "gemm()", 4),
    ),
    "on another GPU": ([work(T0, NEVER, name=STUCK, device=1)], "", ("", "early", 4)),
    "overtaken on its stream": ([work(T0, NEVER, name=QUEUED), *HANG], "at-end", UNKNOWN),
    "an unreadable name": ([work(T0, NEVER, name=UNREADABLE)], "", ("", "early", 4)),
}


@pytest.mark.parametrize(("script", "timed", "due"), CASES.values(), ids=CASES)
def test_only_what_the_records_show_is_said(double, tmp_path, script, timed, due):
    assert position(double, tmp_path, script, **({"DOUBLE_TIMED": timed} if timed else {})) == due


@pytest.mark.parametrize("form", ["no-kind", "launch-time", "absent"])
def test_an_unfinished_record_of_another_form_gives_nothing(double, tmp_path, form):
    assert position(double, tmp_path, HANG, DOUBLE_TIMED="at-end", DOUBLE_UNFINISHED=form) == UNKNOWN
