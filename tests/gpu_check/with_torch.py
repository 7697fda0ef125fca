"""The check's PyTorch and JAX parts, with their real workloads on the CPU. `make test-torch` runs this.

A CPU's timings are not a GPU's, so the verdicts on findings and overhead are printed and not asserted.
"""

import json
import os
from dataclasses import replace

import pytest

from benchmarks.gpu_check.parts import faults, jax_job, overhead, profiler_counts, profiler_mid_job


@pytest.fixture
def session(on_doubles):
    return on_doubles("on_cpu", os.environ["TORCH_PYTHON"], GPU_CHECK_DEVICE="cpu", JAX_PLATFORMS="cpu")


def shown(verdicts):
    verdicts = list(verdicts)
    print(*(f"{status:8}{text}" for status, text in verdicts), sep="\n")
    return verdicts


@pytest.mark.parametrize("fault", faults.FAULTS, ids=lambda fault: fault.name)
def test_a_fault_reaches_the_daemon(session, fault):
    verdicts = shown(faults.run(session, replace(fault, healthy_s=1)))
    assert [verdict.status for verdict in verdicts[:2]] == ["ok", "ok"]
    kept = json.loads(session.end_jobs()["daemon.json"])
    assert kept["truth"]["onset_step"] >= 64
    if fault.name in ("slow-loader", "gc"):  # these slow a CPU too
        assert kept["truth"]["faulty_s"] > kept["truth"]["healthy_s"]
    assert any(finding["kind"] == "hang" for finding in kept["findings"]) == (fault.name == "stuck-kernel")


def test_the_second_process_works_once_told_to(session):
    job = session.start("faults.neighbour", seconds=0.5)
    assert job.ask("go") == "ready"
    assert job.finish().recording.kernels > 100


def test_the_fixed_program_does_the_same_work_twice(session):
    assert shown(profiler_counts.run(session))[0].status == "ok"
    counted = json.loads(session.end_jobs()["kernels.json"])["jitterscope"]
    assert counted["gelu.default"] == 6 * (10 + 3 + 10)  # layers, by steps, warm-up and replays
    assert session.run("profiled.fixed_program", trace=None).recording.kernels == sum(counted.values())


def test_the_profiler_starts_mid_job(session):
    assert shown(profiler_mid_job.run(session))[1].status == "ok"
    assert "aten::gelu" in (session.folder / "beside.json").read_text()


def test_every_job_is_timed_in_every_way(session):
    verdicts = shown(overhead.run(session, rounds=1, turn_s=0.05))
    assert len(verdicts) == 2 * len(overhead.AIMS) + 4 and "nan" not in str(verdicts)
    assert {verdict.status for verdict in verdicts[-4:]} == {"ok"}


def test_jax_trains_and_on_a_cpu_is_skipped(session):
    result = session.run("jax_steps.train").result
    assert 0 < result["last_loss"] < result["first_loss"]
    assert shown(jax_job.run(session)) == [("skipped", "this JAX runs on the cpu")]
