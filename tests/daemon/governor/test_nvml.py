"""The real nvidia-ml-py, over a double of NVIDIA's library."""

import ctypes
from pathlib import Path

import pynvml
import pytest

from jitterscope.daemon.governor.device import candidates, find, nearest
from jitterscope.daemon.governor.restorer import ClockRestorer
from jitterscope.events.errors import InputError
from tests.collectors.cupti.double import cc, includes
from tests.collectors.telemetry.double import uuid

BOTH = {"gpu_mhz": 612.0, "mem_mhz": 665.0}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("nvml") / "libnvidia-ml-with-clocks.so"
    cc("-shared", "-fPIC", *includes(), Path(__file__).with_name("clocks.c"), "-o", path)
    return ctypes.CDLL(path)


@pytest.fixture
def locks(library, tmp_path, monkeypatch):
    """Gives the locks that are in force, by GPU and clock."""
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setenv("NVML_LOG", str(log := tmp_path / "log"))
    log.touch()

    def in_force():
        last = {tuple(words[:2]): words[2:] for words in map(str.split, log.read_text().splitlines())}
        return {" ".join(clock): ends for clock, ends in last.items() if ends != ["0", "0"]}

    return in_force


def restorer(tmp_path, choice="3"):
    gpu = find(choice, tmp_path)
    return gpu, ClockRestorer(gpu, tmp_path, [].append)


def test_only_clocks_that_go_together_are_chosen(locks, tmp_path):
    gpu = find(uuid(3), tmp_path)
    found, (warning,) = candidates(
        {"cpu_mhz": [1, 2], "gpu_mhz": [500, 1020], "mem_mhz": [665, 3199]}, {}, gpu
    )
    assert [tuple(each.values()) for each in found] == [(612, 665), (612, 3199), (816, 3199), (1020, 3199)]
    assert "no cpu_mhz" in warning and nearest(gpu, {"gpu_mhz": 1020, "mem_mhz": 665}) == BOTH
    assert gpu.current() == {"gpu_mhz": 1903, "mem_mhz": 2603} and gpu.power_w() == 649.7


def test_power_is_that_of_the_moment_where_the_driver_has_it(locks, library, tmp_path, monkeypatch):
    monkeypatch.setattr(ctypes.c_uint.in_dll(library, "instant_milliwatts"), "value", 120_500)
    assert find("3", tmp_path).power_w() == 120.5


@pytest.mark.parametrize(("choice", "message"), [("auto", "8 GPUs; choose one"), ("GPU-x", "no GPU GPU-x")])
def test_it_never_guesses_which_gpu(locks, tmp_path, choice, message):
    with pytest.raises(InputError, match=message):
        find(choice, tmp_path)


def test_clocks_are_locked_and_unlocked_on_that_gpu_alone(locks, tmp_path):
    gpu, held = restorer(tmp_path)
    with held:
        held.save(list(BOTH))
        gpu.set(BOTH)
        assert locks() == {"3 gpu": ["612", "612"], "3 memory": ["665", "665"]}
    assert not locks() and not held.outstanding


@pytest.mark.parametrize("refused", ["Gpu", "Locked"])
def test_a_refused_lock_undoes_the_other(locks, tmp_path, monkeypatch, refused):
    monkeypatch.setenv("NVML_REFUSE", refused)
    gpu, held = restorer(tmp_path)
    with (
        pytest.raises(InputError, match=r"refused Set\w+LockedClocks: Insufficient Permissions; run as root"),
        held,
    ):
        held.save(list(BOTH))
        gpu.set(BOTH)
    assert not locks() and not held.outstanding


def test_locks_that_were_left_are_undone_at_the_next_start_however_the_gpu_is_named(
    locks, tmp_path, monkeypatch
):
    monkeypatch.setenv("NVML_REFUSE", "ResetGpu")
    gpu, held = restorer(tmp_path)
    with pytest.raises(InputError, match="not restored"), held:
        held.save(list(BOTH))
        gpu.set(BOTH)
    with pytest.raises(InputError, match="not restored"), restorer(tmp_path)[1]:
        pass
    assert list(locks()) == ["3 gpu"]
    monkeypatch.delenv("NVML_REFUSE")
    with restorer(tmp_path, uuid(3))[1]:
        assert not locks()
