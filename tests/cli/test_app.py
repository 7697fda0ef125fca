"""What all commands have in common."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jitterscope.cli.app import main
from jitterscope.processors.settings import Settings
from tests.cli.lines import parse
from tests.command import COMMAND, jitterscope
from tests.daemon.serving import embedded

EXAMPLE = Path(__file__).parents[2] / "docs/examples/training"


def imported_by(*arguments):
    program = (
        "import atexit, sys; from jitterscope.cli.app import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


@pytest.mark.parametrize("command", [[], ["frequency"]])
def test_help_imports_nothing_heavy(command):
    heavy = {"numpy", "pandas", "pyarrow", "river", "aiohttp", "faust", "kafka", "rich"}
    assert not heavy & imported_by(*command, "--help")


def test_analyze_imports_no_other_command_and_nothing_that_it_does_not_use():
    loaded = imported_by("analyze", EXAMPLE, "--json")
    assert {name for name in loaded if ".cli.commands." in name} == {"jitterscope.cli.commands.analyze"}
    assert not {"jitterscope.daemon", "pandas", "scipy", "river", "rich", "aiohttp", "pydantic"} & loaded


def test_the_defaults_that_help_shows_are_the_cores():
    given, core = parse(["serve"]).params, Settings()
    names = {"by": "steps", "jobs": "max_jobs", "sources": "max_sources"}
    for name in ("window_ns", "gate", "period", "pacing", "kind", "adopt_ns", *names):
        assert given[name] == getattr(core, names.get(name, name))


def test_an_option_overrules_its_variable_and_an_empty_variable_is_unset(monkeypatch):
    for name, value in {"GATE": "5%", "WINDOW": "2s", "PERIOD": "", "DEADLINE": "a=1ms b=2s"}.items():
        monkeypatch.setenv(f"JITTERSCOPE_{name}", value)
    given = parse(["serve", "--window=250ms"]).params
    assert [given[name] for name in ("gate", "window_ns", "period")] == [0.05, 250_000_000, 0]
    assert given["deadlines_ns"] == {"a": 1_000_000, "b": 2_000_000_000}


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        ("analyse x", {}, "Did you mean 'analyze'?"),
        ("analyze x --jsno", {}, "--json"),
        ("analyze x", {"JITTERSCOPE_GATE": "ten"}, "JITTERSCOPE_GATE 'ten' is no share"),
        ("analyze x", {"JITTERSCOPE_STEPS": "some"}, "JITTERSCOPE_STEPS"),
        ("serve --max-jobs 1k", {}, "--max-jobs '1k' is not a valid integer."),
        ("analyze x --period some", {}, "--period 'some' is not a valid integer."),
        ("serve --kafka-session-timeout 1h", {}, "the most is 30m"),
        ("frequency plan --miss-budget 60%", {}, "the most is 50%"),
        ("convert x", {}, "--output"),
    ],
)
def test_a_slip_is_named_and_exits_2(monkeypatch, words, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = jitterscope(*words.split())
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_ctrl_c_does_not_pass_for_a_regression(monkeypatch):
    monkeypatch.setattr("jitterscope.cli.loading.load", lambda *_: signal.default_int_handler(2, None))
    monkeypatch.setattr(sys, "argv", ["jitterscope", "compare", "a", "b"])
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == 130


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_stdout_that_takes_nothing_does_not_pass_for_a_regression(options, unbuffered):
    def compare(stdout):
        command = [*COMMAND, "compare", EXAMPLE, EXAMPLE, *options]
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment)
        os.close(stdout)
        return done.returncode, done.stderr

    reader, writer = os.pipe()
    os.close(reader)
    assert compare(writer) == (128 + signal.SIGPIPE, "")
    full = os.open("/dev/full", os.O_WRONLY)
    assert compare(full) == (2, "jitterscope: cannot write to stdout: No space left on device\n")


def test_a_name_that_stdout_cannot_encode_is_still_shown(tmp_path):
    with embedded(tmp_path) as daemon:
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        done = jitterscope("send", EXAMPLE, "--job", "café", "--to", daemon.url, env=environment)
    assert done.returncode == 0 and "job caf?" in done.stdout


@pytest.mark.parametrize(
    "words",
    [
        "analyze {0} --html {0}",
        "compare {1} {0} --html {0}",
        "experts {0} --html {0}",
        "frequency fit {0} -o {0}",
    ],
)
def test_no_command_writes_over_its_input(tmp_path, words):
    (table := tmp_path / "k.csv").write_text(text := "name,start_ns,duration_ns\ngemm,1000,50\n")
    done = jitterscope(*words.format(table, EXAMPLE).split())
    assert (done.returncode, table.read_text()) == (2, text) and "one of the inputs" in done.stderr


@pytest.mark.parametrize("words", ["variability {0}", "variability {1} --html {0}", "frequency fit {0} -o m"])
def test_a_path_that_cannot_be_looked_at_is_named(words):
    done = jitterscope(*words.format(name := "x" * 300, EXAMPLE).split())
    assert done.returncode == 2 and done.stderr.startswith(f"jitterscope: {name}: it cannot be ")
