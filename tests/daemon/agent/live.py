"""The real `agent` command, and the checks that must hold over every transport."""

import json
import re
import subprocess
import time
from contextlib import ExitStack, contextmanager

from jitterscope.collectors.files import load
from tests.collectors.cupti.double import SECOND, T0, work
from tests.collectors.cupti.recording import script
from tests.command import COMMAND, jitterscope
from tests.daemon.serving import api, total, until


@contextmanager
def agent_process(rings, *arguments, **options):
    """The process has a `url`, and `messages()` gives its stderr so far."""
    log = rings.with_name(f"agent-{time.monotonic_ns()}.stderr")
    command = [*COMMAND, "agent", "--listen", "127.0.0.1:0", "--ring-dir", rings, "--host", "n1", *arguments]
    with log.open("w") as stderr:
        process = subprocess.Popen(list(map(str, command)), stderr=stderr, **options)
    try:
        process.messages = log.read_text
        until(lambda: "metrics on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        process.url = re.search(r"metrics on (\S+)/metrics", log.read_text())[1]
        yield process
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log.read_text()


def run_of(url, job):
    return next((one["runs"][-1] for one in api(url, "jobs") if one["job"] == job and one["runs"]), None)


def check_replay_equals_analyze(double, rings, url, recording):
    """An agent must be shipping `rings` to the daemon at `url`."""
    job, captures = recording.name, load([recording]).captures
    for capture in captures:
        identity = {"JITTERSCOPE_JOB": job, "JITTERSCOPE_RUN": "r", "RANK": capture.source.rank}
        said = double.run(
            rings,
            script(capture.events),
            **identity,
            WORLD_SIZE=len(captures),
            JITTERSCOPE_LAUNCHES=1,
            JITTERSCOPE_WHOLE_GRAPHS=1,
        )
        assert said == ""
    expected = json.loads(jitterscope("analyze", recording, "--json").stdout)

    def finished():
        sources = (run_of(url, job) or {}).get("sources", [])
        return [source["state"] for source in sources] == ["ended"] * len(captures) and sources

    for live, recorded in zip(until(finished), expected["sources"], strict=True):
        for figure in ("rank", "kernels", "breakdown"):
            assert live[figure] == recorded[figure], (live, recorded)
        until(lambda one=recorded: total(url, job_name=job, rank=str(one["rank"])) == one["kernels"])
    assert run_of(url, job)["steps_by"] == expected["sources"][0]["steps"]["by"]
    [view] = [one for one in api(url, "jobs") if one["job"] == job]
    assert sum(kernel["total_ns"] for kernel in view["kernels"]) == sum(
        one["kernel_ns"] for one in expected["sources"]
    )
    assert not total(url, "job_skipped_total", job_name=job, reason="late")


def replayed_hang(double, rings, url, name, *, in_kernel=False):
    """Four ranks train for 20 steps. Then rank 2 stops, and the others wait for it in an all-reduce.

    With `in_kernel`, the kernels of the last step stay in a buffer that CUPTI keeps.
    """
    variables = {"JITTERSCOPE_JOB": name, "JITTERSCOPE_RUN": "r", "WORLD_SIZE": 4, "DOUBLE_TIMED": "at-end"}
    step_ns = SECOND // 10
    with ExitStack() as stack:
        jobs = [stack.enter_context(double.start(rings, RANK=rank, **variables)) for rank in range(4)]
        for rank, job in enumerate(jobs):
            job.do(f"at {T0}", "init", "name gemm", "name ncclDevKernel_AllReduce_Sum_f32", "name norm")
            for step in range(20):
                begin = T0 + step * step_ns
                job.do(
                    f"at {begin}", f"push step {step}", "pop", work(begin, begin + step_ns // 2, device=rank)
                )
                job.do(work(begin + step_ns // 2, begin + step_ns, name=1, device=rank))
            job.do(f"at {T0 + 2 * SECOND}")
        until(lambda: total(url, job_name=name) == 160)
        begin, never = T0 + 2 * SECOND, T0 + 9999 * SECOND
        for rank, job in enumerate(jobs):
            reached = never if rank == 2 else begin + 9
            if in_kernel:
                job.do("push step 20", "pop", work(begin, begin + 5, name=2, device=rank))
                job.do(work(begin + 5, reached, device=rank))
            if in_kernel or rank != 2:
                job.do(work(reached, never + 1, name=1, device=rank))
        seconds = iter(range(4, 9999, 2))

        def found():
            now = next(seconds)
            for job in jobs:
                job.do(f"at {T0 + now * SECOND}")
            time.sleep(0.08)
            findings = [finding for finding in api(url, "findings") if finding["job"] == name]
            assert now >= 60 or not findings
            return findings

        [finding] = until(found)
    return finding


def check_replayed_hang(double, rings, url):
    finding = replayed_hang(double, rings, url, "stuck")
    assert finding["cause"] == "host"
    assert (finding["kind"], finding["state"], finding["ranks"]) == ("hang", "open", [2])
    assert (finding["hosts"], finding["gpus"]) == (["n1"], ["GPU-02020202-0202-0202-0202-020202020202"])
