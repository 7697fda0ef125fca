"""Steps by marks, from the kernel sequence, and windows where there is no period."""

import numpy as np
import pytest

from jitterscope.analysis.analyze import analyze
from jitterscope.collectors.files import Recording, load
from jitterscope.collectors.simulator.scenario import Fault
from jitterscope.events.capture import Capture
from jitterscope.events.kinds import Kind
from jitterscope.processors.settings import Settings
from tests.jobs import MS, back_to_back, capture, edited, findings, simulate, verdicts

LAYER = [("norm", MS), ("gemm", 4 * MS), ("attention", 3 * MS), ("gemm", 2 * MS)]
STEP = [("embed", MS), *LAYER * 6, ("loss", MS), ("adam", 2 * MS)]
STEP_NS = 64 * MS + 2000 * len(STEP)


def steps_of(captures, **settings):
    source = captures[0].source
    steps = (
        analyze(Recording(source.job, source.run, captures, {}, [], {}), Settings(**settings))
        .sources[0]
        .steps
    )
    return steps.by, steps.count, steps.p50_ns


def marked(labels):
    return back_to_back([(name, ns, {"step": label}) for label in labels for name, ns in STEP])


def test_a_marked_step_runs_from_its_first_work_to_the_next_steps_and_the_last_is_left_out():
    assert steps_of([capture(marked(range(5, 15)))]) == ("marks", 9, STEP_NS)


def test_marks_may_start_over_with_each_epoch():
    assert steps_of([capture(marked([*range(10)] * 3))]) == ("marks", 29, STEP_NS)


def test_the_step_is_found_and_not_the_layer():
    assert steps_of([capture(back_to_back([*STEP, (None, MS)] * 20))]) == (
        "sequence",
        19,
        STEP_NS + MS + 2000,
    )


def test_warm_up_does_not_hide_the_step():
    tuning = [(f"candidate_{index}", MS) for index in range(150)]
    by, count, p50_ns = steps_of([capture(back_to_back(tuning + STEP * 30))])
    assert (by, p50_ns) == ("sequence", STEP_NS)
    assert count >= 28


def test_equal_kernels_between_collectives_make_one_step():
    step = [("gemm", MS)] * 20 + [("all_reduce", 3 * MS, {"kind": Kind.COLLECTIVE, "stream": 9})]
    assert steps_of([capture(back_to_back(step * 40, 0))])[::2] == ("sequence", 23 * MS)


def test_the_user_may_set_the_period_or_the_method():
    captures = [capture(marked(range(40)))]
    assert steps_of(captures, period=2 * len(STEP)) == ("sequence", 19, 2 * STEP_NS)
    assert steps_of(captures, steps="sequence")[::2] == ("sequence", STEP_NS)
    assert steps_of(captures, steps="windows")[:2] == ("windows", 2)


def test_a_long_evaluation_raises_nothing_and_the_steps_after_it_are_still_judged():
    evaluation = [("embed", MS), ("norm", MS), ("gemm_inference", 9 * MS), ("argmax", MS)] * 400
    slow = [(name, ns * 1.4) for name, ns in STEP]
    found = findings([capture(back_to_back(STEP * 400 + evaluation + STEP * 60 + slow * 30))])
    assert verdicts(found) == [("regression", "device", [], "ended")]


def test_marked_steps_of_other_work_are_not_judged():
    evaluation = [("embed", MS), ("gemm_inference", 200 * MS), ("argmax", MS)]
    steps = [STEP] * 60 + [evaluation] * 20 + [STEP] * 30
    rows = back_to_back(
        [(name, ns, {"step": label}) for label, step in enumerate(steps) for name, ns in step]
    )
    assert findings([capture(rows)]) == []


def test_more_kernels_in_a_found_step_are_more_work():
    longer = [*STEP[:-2], *LAYER * 3, *STEP[-2:]]
    found = findings([capture(back_to_back(STEP * 400 + longer * 40))])
    assert verdicts(found) == [("regression", "workload", [], "ended")]
    assert found[0].slowdown == pytest.approx(30 / 64, rel=0.05)


def server(seconds, slowness, large_share):
    """Requests of two sizes with no order, whose times are not in proportion to their grids."""
    rng, rows, now = np.random.default_rng(0), [], 0
    while now < seconds * 1e9:
        kernel, large = int(rng.integers(8)), rng.random() < large_share(now)
        duration_ns = (1 + kernel) * (0.1 * MS + large * MS) * rng.lognormal(0, 0.03) * slowness(now)
        rows.append(
            {"name": f"k{kernel}", "start_ns": now, "duration_ns": duration_ns, "grid": 64 + 64 * large}
        )
        now += duration_ns + rng.exponential(5 * MS)
    return [capture(rows)]


def test_kernels_with_no_period_are_judged_by_windows():
    captures = server(90, lambda now: 1.3 if now > 60e9 else 1, lambda now: 0.3)
    (finding,) = findings(captures)
    assert steps_of(captures)[0] == finding.evidence["steps_by"] == "windows"
    assert (finding.cause, finding.slowdown) == ("device", pytest.approx(0.3, abs=0.02))


def test_a_server_whose_requests_grow_is_well():
    assert findings(server(90, lambda now: 1, lambda now: 0.9 if now > 50e9 else 0.1)) == []


@pytest.mark.parametrize("arrivals", ["fixed", "random"])
def test_a_server_with_fewer_requests_is_well(arrivals):
    rng, rows, now = np.random.default_rng(0), [], 0
    for request in range(600):
        kernels = back_to_back([(name, ns * rng.lognormal(0, 0.02)) for name, ns in STEP])
        rows += [row | {"start_ns": now + row["start_ns"]} for row in kernels]
        idle_ns = 40 * MS if request < 300 else 300 * MS
        now += 66 * MS + (idle_ns if arrivals == "fixed" else rng.exponential(idle_ns))
    assert findings([capture(rows)]) == []


@pytest.mark.parametrize("late_steps", [2, 30])
def test_found_steps_are_paired_by_their_lengths_when_a_rank_was_recorded_late(late_steps):
    cluster, captures = simulate(Fault("device", (2,), 0.3, 110), steps=150, marks=False, skew_ns=60 * 10**9)
    late = captures[2]
    began_ns = cluster.origin_ns[2] + int(cluster.ends_ns[late_steps] + 9 * MS)
    captures[2] = Capture.of(late.source, late.id, late.events[late.events.start_ns > began_ns])
    assert verdicts(findings(captures)) == [("straggler", "device", [2], "ended")]


@pytest.mark.parametrize(
    "name",
    [
        "kineto/resnet50-loader-0-workers",
        "kineto/resnet50-loader-4-workers",
        "kineto/diff-control",
        "kineto/cuda-graphs",
        "kineto/nanosecond-clock",
        "kineto/nccl-metadata",
        "tables/pipeline-slow-worker",
        "tables/pipeline-uneven-sequences",
    ],
)
def test_real_steps_are_found_with_their_marks_taken_away(corpus, name):
    captures = load([corpus / name]).captures
    _, marked_count, marked_ns = steps_of(captures)
    by, count, p50_ns = steps_of(edited(captures, step=-1))
    assert (by, count, p50_ns) == (
        "sequence",
        pytest.approx(marked_count, abs=2),
        pytest.approx(marked_ns, rel=0.08),
    )


@pytest.mark.parametrize(
    "name",
    [
        "kineto/qwen-h100",
        "kineto/qwen-mi300",
        "kineto/vllm-decode",
        "kineto/vllm-mixed",
        "nsys/megatron-2-gpus",
    ],
)
def test_the_layers_of_one_real_pass_are_no_steps(corpus, name):
    by, count, _ = steps_of(edited(load([corpus / name]).captures, step=-1))
    assert by == "windows" or count == 0


@pytest.mark.parametrize(("name", "count"), [("nsys/transformer-nvtx", 3), ("nsys/cloverleaf", 4)])
def test_real_steps_that_never_had_marks_are_found(corpus, name, count):
    assert steps_of(load([corpus / name]).captures)[:2] == ("sequence", pytest.approx(count, abs=1))


BLOCK = [
    (name, MS)
    for name in [
        "norm",
        "gemm_qkv",
        "rope",
        "flash_fwd",
        "gemm_out",
        "add",
        "norm",
        "gemm_up",
        "silu",
        "gemm_down",
    ]
]
READ_BACK = ("Memcpy DtoH", MS, {"kind": Kind.COPY})


@pytest.mark.parametrize(
    ("cycle", "by"),
    [
        (BLOCK, "windows"),
        ([*BLOCK, ("adam", MS)], "sequence"),
        ([*BLOCK, READ_BACK], "sequence"),
        ([("head", MS), *BLOCK * 3], "sequence"),
    ],
)
def test_a_transformers_block_is_a_step_only_if_it_updates_weights_or_returns_a_result(cycle, by):
    assert steps_of([capture(back_to_back([("embed", MS), *cycle * 30]))])[0] == by


@pytest.mark.parametrize(
    ("processes", "launched_early", "cause"),
    [(2, True, "contention"), (2, None, "contention"), (1, True, "unexplained"), (1, False, "pause")],
)
def test_a_gap_before_a_queued_kernel_is_not_the_hosts_fault(processes, launched_early, cause):
    rng, kernels = np.random.default_rng(0), []
    for step in range(80):
        kernels.append(("processes", 0, {"kind": Kind.SAMPLE, "value": processes if step >= 40 else 1}))
        work = [(name, ns, {"step": step}) for name, ns in STEP]
        work.insert(rng.integers(2, len(work)), (None, 20 * MS * (step >= 40)))
        kernels += work
    recorded = capture(back_to_back(kernels))
    if launched_early is not None:
        recorded.events.launch_ns[:] = recorded.events.start_ns - (30 * MS if launched_early else 5000)
    assert verdicts(findings([recorded])) == [("regression", cause, [], "ended")]


@pytest.mark.parametrize("onset", [25, 60, 95])
def test_a_new_kernel_early_in_an_unmarked_job_does_not_become_the_baseline(onset):
    longer = [*STEP[:-1], ("new_operator", 20 * MS), STEP[-1]]
    (finding,) = findings([capture(back_to_back(STEP * onset + longer * (120 - onset)))])
    assert (finding.cause, finding.kernel, finding.slowdown) == (
        "workload",
        "new_operator",
        pytest.approx(20 / 64, abs=0.01),
    )


@pytest.mark.parametrize(
    "evaluation", [[("gemm_inference", 5 * MS)] * len(STEP), STEP + LAYER * 6], ids=["own", "added"]
)
def test_some_marked_steps_of_evaluation_now_and_then_raise_nothing(evaluation):
    steps = ([STEP] * 44 + [evaluation] * 6) * 5
    rows = back_to_back(
        [(name, ns, {"step": label}) for label, step in enumerate(steps) for name, ns in step]
    )
    assert findings([capture(rows)]) == []


def test_training_with_an_uneven_loader_is_not_taken_for_a_server():
    rng, kernels = np.random.default_rng(0), []
    for step in range(120):
        kernels.append((None, rng.exponential(12 * MS) + 80 * MS * (step >= 60)))
        kernels += [(name, ns, {"step": step}) for name, ns in STEP]
    assert verdicts(findings([capture(back_to_back(kernels))])) == [("regression", "input", [], "ended")]
