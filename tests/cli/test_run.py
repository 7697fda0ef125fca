"""`run`, with the library that was installed."""

import json
import os
import pty
import shlex
import signal
import socket
import subprocess
import sys

import pytest

from jitterscope.collectors.cupti.library import library
from jitterscope.collectors.files import load
from jitterscope.events.errors import InputError
from jitterscope.events.kinds import Kind
from tests.collectors.cupti.fixtures import built
from tests.collectors.cupti.recording import script
from tests.collectors.telemetry.double import build_nvml
from tests.command import COMMAND, jitterscope
from tests.daemon.serving import embedded, total, until
from tests.needs import missing

WORK = "init\nname k\nburst 500\n"


@pytest.fixture
def double(tmp_path_factory):
    return built(tmp_path_factory)


@pytest.fixture
def run(tmp_path):
    try:
        library()
    except InputError as error:
        missing(str(error))
    return ["run", "--ring-dir", tmp_path / "rings"]


def test_a_recorded_trace_analyzes_like_the_recording_that_was_replayed(run, double, corpus, tmp_path):
    original, trace = (
        corpus / "kineto/resnet50-loader-0-workers/worker0.1623143089861.pt.trace.json.gz",
        tmp_path / "t.parquet",
    )
    lines = "\n".join(script(load([original]).captures[0].events))
    done = jitterscope(
        *run, "-o", trace, "--launches", "--", *double.command, input=lines, env=double.environment()
    )
    assert (done.returncode, done.stdout) == (0, "") and f"jitterscope analyze {trace}`" in done.stderr
    live, recorded = (
        json.loads(jitterscope("analyze", path, "--json", "--job", "j").stdout) for path in (trace, original)
    )
    assert live["sources"][0]["host"] == os.uname().nodename
    live["sources"][0] |= {part: recorded["sources"][0][part] for part in ("host", "gpu")}
    for part in ("sources", "kernels", "bottleneck", "skipped"):
        assert live[part] == recorded[part]
    assert not list((tmp_path / "rings").iterdir())


def test_nccls_kernels_are_recorded_with_their_communicator(run, double, tmp_path):
    nccl, trace = double.nccl(), tmp_path / "t.parquet"
    lines = [
        "at 1000",
        "init",
        f"{nccl} create 0 0xab 2 0 0",
        f"{nccl} group 0 inline 1000 2000 AllReduce,8,ncclInt32",
    ]
    command = [*run, "-o", trace, "--nccl", "--", *double.command]
    assert (
        jitterscope(*command, input="\n".join([*lines, "at 2000"]), env=double.environment()).returncode == 0
    )
    events = load([trace]).captures[0].events
    assert (events.names[events.communicator[0]], events.value.tolist()) == ("00000000000000ab", [32])


def test_telemetry_is_recorded_beside_the_trace(run, double, tmp_path):
    build_nvml(tmp_path)
    environment = double.environment()
    environment["LD_LIBRARY_PATH"] = f"{tmp_path}:{environment.get('LD_LIBRARY_PATH', '/lib')}"
    (tmp_path / "out").mkdir()
    lines = WORK + "sleep 2500\nburst 1"
    done = jitterscope(*run, "-o", tmp_path / "out/t.parquet", *double.command, input=lines, env=environment)
    assert "recorded 501 kernels" in done.stderr and "t.telemetry.parquet" in done.stderr
    events = load([tmp_path / "out"]).captures[0].events
    samples = events[events.kind == Kind.SAMPLE]
    assert set(samples.value[samples.name == samples.names.index("sm_mhz")]) == {1900}


def test_it_ships_by_itself_or_says_how_to_send_the_rest(run, double, tmp_path):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{spare.getsockname()[1]}"
        command = [*run, "--to", address, "--job", "j", "--retry-for", "200ms", "--comm", "^k$"]
        command += double.command
        done = jitterscope(*command, input=WORK + "exit 7", env=double.environment())
    assert done.returncode == 7
    with embedded(tmp_path / "data", listen=address) as daemon:
        later = shlex.split(done.stderr.split("Send the rest with `")[1].split("`")[0])
        assert "--comm=^k$" in later
        assert jitterscope(*later[1:]).stdout.startswith("Sent 500 kernels")
        assert jitterscope(*command, input=WORK, env=double.environment()).returncode == 0
        until(lambda: total(daemon.url, job_name="j") == 1000)


def test_with_no_destination_it_leaves_a_ring_for_the_agent(run, double, tmp_path):
    done = jitterscope(*run, *double.command, input=WORK + "exit 3", env=double.environment())
    assert done.returncode == 3 and "no agent reads" in done.stderr
    assert len(list(tmp_path.glob("rings/*.ring"))) == 1


@pytest.mark.parametrize("options", [[], ["-o", "t.parquet"]])
def test_the_program_finds_its_surroundings_unchanged(run, tmp_path, options):
    # The first 28 signals: glibc keeps some of the rest for itself.
    signals = r"sed -nE 's/^(SigBlk|SigIgn).*(.{7})$/\1 \2/p' /proc/self/status"
    show = ["bash", "-c", f'env; echo "$@"; exec {signals}', "bash", "--to", "-h"]
    start = {
        "env": {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
        "cwd": tmp_path,
    }
    alone = set(subprocess.run(show, capture_output=True, text=True, **start).stdout.splitlines())
    within = set(jitterscope(*run, *options, *show, **start).stdout.splitlines())
    assert alone < within and all(
        line.startswith(("JITTERSCOPE_", "CUDA_INJ", "NVTX_INJ")) for line in within - alone
    )


@pytest.mark.parametrize("variable", ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"])
def test_another_tool_that_is_injected_keeps_its_place(run, variable):
    environment = os.environ | {variable: "/opt/theirs.so"}
    ran = jitterscope(*run, "printenv", variable, env=environment)
    lines = jitterscope("doctor", "--env", env=environment)
    assert ran.stdout == "/opt/theirs.so\n" and variable not in lines.stdout
    assert all(f"{variable} already names another tool" in done.stderr for done in (ran, lines))


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["true"], 0, "no GPU work was seen"),
        (["sh", "-c", "kill -KILL $$"], -9, ""),
        (["no-such-program"], 127, "cannot run 'no-such-program'"),
        (["/dev/null"], 126, "Permission denied"),
        (["-o", "/no/where/t.parquet", "true"], 2, "/no/where/t.parquet: it cannot be written"),
        (["-o", ".", "true"], 2, "it is a folder"),
        (["--to", "127.0.0.1:1", "true"], 2, "only one of"),
    ],
)
def test_exit_status(run, tmp_path, command, status, said):
    done = jitterscope(*run, "-o", tmp_path / "t.parquet", *command)
    assert done.returncode == status and said in done.stderr
    assert not list(tmp_path.glob("*.parquet"))


def test_no_file_is_left_by_a_program_that_starts_cuda_and_runs_nothing(run, double, tmp_path):
    trace = tmp_path / "t.parquet"
    jitterscope(*run, "-o", trace, *double.command, input=WORK, env=double.environment())
    assert trace.exists()
    done = jitterscope(*run, "-o", trace, *double.command, input="sleep 300", env=double.environment())
    assert (done.returncode, "no trace was written" in done.stderr, trace.exists()) == (0, True, False)


def test_a_full_disk_is_reported_after_the_program_has_run(run, double, tmp_path):
    (tmp_path / "t.parquet").symlink_to("/dev/full")
    done = jitterscope(
        *run, "-o", tmp_path / "t.parquet", *double.command, input=WORK, env=double.environment()
    )
    assert done.returncode == 2 and "No space left" in done.stderr and "recorded" not in done.stderr


def test_each_signal_reaches_the_program_once(run, tmp_path):
    program = (
        "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [2, 10]); print(0, flush=True)\n"
        "while True: print(int(s.sigwait([2, 10])), flush=True)"
    )
    keyboard, terminal = pty.openpty()
    command = [
        "setsid",
        "--ctty",
        *COMMAND,
        *run,
        "-o",
        tmp_path / "t.parquet",
        sys.executable,
        "-c",
        program,
    ]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as process:
        try:
            heard = [int(process.stdout.readline())]
            for act in (
                lambda: os.write(keyboard, b"\x03"),
                *[lambda: process.send_signal(signal.SIGUSR1)] * 2,
                lambda: process.send_signal(signal.SIGINT),
            ):
                act()
                heard.append(int(process.stdout.readline()))
        finally:
            process.terminate()
        assert (heard, process.stdout.read(), process.wait()) == ([0, 2, 10, 10, 2], b"", -signal.SIGTERM)
    os.close(keyboard)
    os.close(terminal)


def test_giving_way_to_a_profiler_is_said_once(run, double, tmp_path):
    environment = double.environment(DOUBLE_UNDER_NSIGHT=1)
    done = jitterscope(*run, "-o", tmp_path / "t.parquet", "--", *double.command, input=WORK, env=environment)
    (line,) = [line for line in done.stderr.splitlines() if "no telemetry" not in line]
    assert done.returncode == 0 and "not collecting" in line
