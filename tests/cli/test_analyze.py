import json
import re
from pathlib import Path

import pytest

from jitterscope.collectors.simulator.scenario import Fault
from tests.command import jitterscope
from tests.jobs import simulate, write_table


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("jobs")
    jobs = {"healthy": [], "straggling": [Fault("device", (2,), 0.3, 30)], "slow": [Fault("kernel", (), 0.3)]}
    return {
        name: write_table(simulate(*faults, steps=60, seed=seed)[1], root / name)
        for seed, (name, faults) in enumerate(jobs.items())
    }


def test_the_report_leads_with_the_answer_then_the_time_then_the_kernels(folders):
    done = jitterscope("analyze", folders["straggling"])
    assert (done.returncode, done.stderr) == (0, "")
    assert re.match(r"Rank 2 made each step (2[6-9]|3[0-2])% slower", done.stdout)
    assert 0 < done.stdout.index("Where the time goes") < done.stdout.index("Heaviest kernels")
    assert jitterscope("analyze", folders["healthy"]).stdout.startswith("No slowdown or straggler was found.")


def test_the_json_has_its_documented_fields(folders):
    result = json.loads(jitterscope("analyze", folders["straggling"], "--json", "--job", "named").stdout)
    assert (result["schema"], result["skipped"]) == (1, {})
    assert [(source["job"], source["rank"], source["steps"]["count"]) for source in result["sources"]] == [
        ("named", rank, 59) for rank in range(4)
    ]
    assert set(result["kernels"][0]) >= {"name", "count", "total_ns", "min_ns", "p50_ns", "p99_ns", "max_ns"}
    fields = (
        "id job run state revision kind cause ranks hosts gpus kernel start_ns detected_ns end_ns slowdown"
    )
    assert set(result["findings"][0]) >= {
        *fields.split(),
        "lost_ns",
        "ledger",
        "summary",
        "evidence",
        "advice",
    }


def test_names_stay_text_in_the_terminal(tmp_path):
    (tmp_path / "k.csv").write_text('name,start_ns,duration_ns\n"[bold]a[/oops]\x1b[2J:smile:",1000,50\n')
    done = jitterscope("analyze", tmp_path, "--job", "[/x]\x07")
    assert "[bold]a[/oops]\\x1b[2J:smile:" in done.stdout and "[/x]\\x07" in done.stdout


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "trace.json"),
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "format"),
        (
            b'{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "a", "ts": 1, "dur": 1}]}',
            "no GPU kernels",
        ),
    ],
)
def test_bad_input_gives_one_message_that_names_the_file(tmp_path, content, says):
    if content is not None:
        (tmp_path / "trace.json").write_bytes(content)
    done = jitterscope("analyze", tmp_path / "trace.json")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "trace.json" in done.stderr and says in done.stderr


@pytest.mark.parametrize(
    "option", [("--window", "0s"), ("--window", "fast"), ("--gate", "10"), ("--comm", "(")]
)
def test_a_bad_option_is_named(folders, option):
    done = jitterscope("analyze", folders["healthy"], *option)
    assert (done.returncode, option[0] in done.stderr) == (2, True)


def test_compare_exits_1_on_a_regression_and_names_the_kernel(folders):
    done = jitterscope("compare", folders["healthy"], folders["slow"], "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["cause"]) == (1, "regression", "kernel")
    assert result["interval"][0] < result["slowdown"] == pytest.approx(0.3, abs=0.03)
    assert result["kernels"][0]["name"] == "flash_attention_backward"


def test_compare_exits_0_on_the_same_an_improvement_or_a_slowdown_within_the_gate(folders):
    for base, new, gate, verdict in [
        ("healthy", "healthy", "10%", "Same."),
        ("slow", "healthy", "10%", "Improvement."),
        ("healthy", "slow", "50%", "Same."),
    ]:
        done = jitterscope("compare", folders[base], folders[new], "--gate", gate)
        assert (done.returncode, done.stdout.split()[0]) == (0, verdict)


def test_compare_names_the_rank_that_holds_the_new_run_back(folders, tmp_path):
    slow = write_table(simulate(Fault("device", (1,), 0.4), steps=30)[1], tmp_path)
    result = json.loads(jitterscope("compare", folders["healthy"], slow, "--json").stdout)
    assert (result["cause"], result["ranks"]) == ("device", [1])


def test_compare_is_inconclusive_on_too_few_steps(folders, tmp_path):
    done = jitterscope("compare", folders["healthy"], write_table(simulate(steps=2)[1], tmp_path))
    assert (done.returncode, done.stdout.startswith("Inconclusive: NEW has fewer than 2")) == (0, True)


def test_an_empty_name_is_not_taken_for_the_current_folder(folders):
    done = jitterscope("analyze", "")
    assert (done.returncode, "the name is empty" in done.stderr) == (2, True)
    done = jitterscope("compare", "", folders["healthy"])
    assert (done.returncode, done.stderr) == (2, "jitterscope: BASE is an empty name\n")


def test_compare_does_not_call_a_run_with_new_stalls_the_same(folders, tmp_path):
    stalling = write_table(simulate(Fault("pause", (1,), 0.4), steps=60)[1], tmp_path)
    result = json.loads(jitterscope("compare", folders["healthy"], stalling, "--json").stdout)
    assert (result["verdict"], "the mean is up by" in result["summary"]) == ("inconclusive", True)


def test_one_of_a_thing_is_not_a_plural(tmp_path):
    folder = write_table(simulate(steps=2, ranks=1)[1], tmp_path / "job")
    said = jitterscope("analyze", folder, "--html", tmp_path / "page.html").stdout
    said += jitterscope("compare", folder, folder).stdout + (tmp_path / "page.html").read_text()
    assert "1 marked step," in said and "1 step by marks" in said
    assert not re.search(r"(?<![\d.,])1 (marked )?(step|rank|kernel|window)s", said)


def test_evidence_is_labelled_in_words_and_keeps_its_keys_in_json():
    traces = Path(__file__).parents[2] / "docs/examples/traces"
    said = jitterscope("analyze", traces).stdout
    assert re.search(r"SM clock, MHz +1980 → 1500\n +temperature, °C +61 → 89", re.sub(r" +\n", "\n", said))
    (finding,) = json.loads(jitterscope("analyze", traces, "--json").stdout)["findings"]
    assert (finding["evidence"]["sm_mhz"], finding["evidence"]["temperature_c"]) == (1500, 89)
