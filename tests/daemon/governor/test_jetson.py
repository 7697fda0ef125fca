import errno
import json
import os
import signal
from pathlib import Path

import pytest

from jitterscope.daemon.governor.device import candidates
from jitterscope.daemon.governor.jetson import JetsonClocks
from jitterscope.daemon.governor.restorer import ClockRestorer
from jitterscope.daemon.governor.signals import Stopped, stopping_on_signals
from jitterscope.events.errors import FutureVersionError, InputError
from tests.daemon.governor.board import BPMP, CPUS, EMC, GPU, Board

LOW = {"cpu_mhz": 729.6, "gpu_mhz": 306.0, "mem_mhz": 665.6}
HIGH = {"cpu_mhz": 1497.6, "gpu_mhz": 918.0, "mem_mhz": 2133.0}


@pytest.fixture
def board(tmp_path, monkeypatch):
    """It refuses writes to the files in `refusing`, and fails if a least clock ever passes its most."""
    board, real_open, real_close = Board(tmp_path), os.open, os.close
    board.refusing = set()

    def guarded_open(path, *arguments):
        if Path(path) in {board.root / name for name in board.refusing}:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *arguments)

    def checked_close(descriptor):
        real_close(descriptor)
        for least in board.root.glob("**/*min_freq"):
            assert int(least.read_text()) <= int(
                least.with_name(least.name.replace("min", "max")).read_text()
            )

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", guarded_open)
        patch.setattr(os, "close", checked_close)
        yield board


def restorer(board, told=None):
    jetson = JetsonClocks(board.root)
    return jetson, ClockRestorer(jetson, board.state, [].append if told is None else told.append)


def crash(board):
    """Leaves the clocks set and the lock free, as a killed process does."""
    jetson, held = restorer(board)
    held.__enter__().save(list(LOW))
    jetson.set(LOW)
    held._lock.close()
    return next(board.state.glob("*.json"))


def test_it_offers_the_clocks_that_the_power_mode_allows_and_reads_the_modules_power(board):
    jetson = JetsonClocks(board.root)
    assert jetson.levels() == {
        "cpu_mhz": [729.6, 1036.8, 1497.6],
        "gpu_mhz": list(range(306, 1021, 102)),
        "mem_mhz": [204, 665.6, 2133, 3199],
    }
    assert jetson.current() == {"cpu_mhz": 1036.8, "gpu_mhz": 1020, "mem_mhz": 3199}
    assert jetson.power_w() == 7.25


@pytest.mark.parametrize(
    ("rails", "watts"),
    [
        (["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0", "VDDQ_VDD2_1V8AO"], 35),
        (["VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"], 35),
        (["VDD_UNKNOWN", "VIN_SYS_5V0"], None),
    ],
)
def test_the_modules_power_is_all_its_rails_or_unknown(board, rails, watts):
    for channel, rail in enumerate(rails, 1):
        files = {
            f"in{channel}_label": rail,
            f"in{channel}_input": 5000,
            f"curr{channel}_input": 500 << channel,
        }
        for name, value in files.items():
            (board.root / "class/hwmon/hwmon1" / name).write_text(f"{value}\n")
    assert JetsonClocks(board.root).power_w() == watts


def test_it_chooses_among_its_own_clocks_within_the_models_range(board):
    jetson, measured = (
        JetsonClocks(board.root),
        {"gpu_mhz": [408, 612], "mem_mhz": [665, 2133], "context": [1, 9]},
    )
    found, _ = candidates(measured, {}, jetson)
    assert [(each["gpu_mhz"], each["mem_mhz"]) for each in found] == [
        (gpu, memory) for gpu in (408, 510, 612) for memory in (665.6, 2133)
    ]
    with pytest.raises(InputError, match="no gpu_mhz of 500; it has 306, 408"):
        candidates(measured, {"gpu_mhz": [500]}, jetson)
    with pytest.raises(InputError, match="profile it here"):
        candidates({"gpu_mhz": [1400, 1900]}, {}, jetson)


def test_clocks_are_pinned_up_and_down_and_then_restored(board):
    jetson, held = restorer(board)
    with held:
        held.save(list(LOW))
        for setting in (HIGH, LOW, HIGH, LOW):
            jetson.set(setting)
        assert board.changed() == {
            **{f"{cpu}/scaling_max_freq": "729600" for cpu in CPUS},
            f"{GPU}/min_freq": "306000000",
            f"{GPU}/max_freq": "306000000",
            f"{EMC}/rate": "665600000",
            f"{EMC}/mrq_rate_locked": "1",
            f"{BPMP}/bwmgr/bwmgr_halt": "1",
        }
    assert not board.changed() and not held.outstanding


@pytest.mark.parametrize("name", [f"{CPUS[0]}/scaling_min_freq", f"{GPU}/max_freq", f"{EMC}/rate"])
def test_a_refused_write_names_the_file_and_undoes_the_others(board, name):
    board.refusing = {name}
    jetson, held = restorer(board)
    with pytest.raises(InputError, match=f"{name} refused the value .*run as root"), held:
        held.save(list(HIGH))
        jetson.set(HIGH)
    assert not board.changed() and not held.outstanding


def test_a_refused_restore_restores_the_rest_and_is_tried_again(board):
    jetson, held = restorer(board)
    with pytest.raises(InputError, match="the clocks are not restored"), held:
        held.save(list(HIGH))
        jetson.set(HIGH)
        board.refusing = {f"{GPU}/max_freq"}
    assert list(board.changed()) == [f"{GPU}/max_freq"]
    board.refusing, told = set(), []
    with restorer(board, told)[1]:
        assert not board.changed() and "an earlier run had left set" in told[0]


def test_a_signal_during_the_restoring_waits_for_its_end(board, monkeypatch):
    jetson, held = restorer(board)
    restore = jetson.restore
    monkeypatch.setattr(
        jetson, "restore", lambda saved: (signal.raise_signal(signal.SIGTERM), restore(saved))
    )
    with pytest.raises(Stopped), stopping_on_signals(), held:
        held.save(list(LOW))
        jetson.set(LOW)
    assert not board.changed()


def test_a_second_run_is_refused_and_leaves_the_first_ones_clocks(board):
    jetson, held = restorer(board)
    with held:
        held.save(["gpu_mhz"])
        jetson.set({"gpu_mhz": 612})
        with pytest.raises(InputError, match="another jitterscope"), restorer(board)[1]:
            pass
        assert board.changed() and held.outstanding


def test_clocks_from_before_a_reboot_are_not_put_back(board):
    receipt = crash(board)
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"boot": "an earlier one"}))
    with restorer(board)[1]:
        assert board.changed() and not receipt.exists()


@pytest.mark.parametrize(("text", "error"), [('{"version": 2}', FutureVersionError), ("{", InputError)])
def test_a_later_or_damaged_record_of_the_old_clocks_is_left_untouched(board, text, error):
    (receipt := crash(board)).write_text(text)
    with pytest.raises(error, match=receipt.name), restorer(board)[1]:
        pass
    assert receipt.read_text() == text
