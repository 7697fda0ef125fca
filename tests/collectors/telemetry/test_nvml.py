"""The real nvidia-ml-py, over a double of NVIDIA's library."""

import ctypes
from pathlib import Path

import pynvml
import pytest

from jitterscope.collectors.telemetry.nvml import Nvml, sees_host_processes
from tests.collectors.telemetry.double import build_nvml, uuid

USUAL = {
    "sm_mhz": 1903,
    "mem_mhz": 2603,
    "temperature_c": 83,
    "power_w": 650,
    "clock_reasons": 0x20,
    "processes": 2,
}


@pytest.fixture(
    params=[f"-DLAST_LINK={pynvml.NVML_NVLINK_MAX_LINKS - 1}", "-DOLD_DRIVER"], ids=["new", "old"]
)
def set_switch(request, tmp_path, monkeypatch):
    library = ctypes.CDLL(build_nvml(tmp_path, request.param))
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr("jitterscope.collectors.telemetry.nvml.sees_host_processes", lambda: True)
    return lambda switch, value: setattr(ctypes.c_uint.in_dll(library, switch), "value", value)


def test_a_gpu_is_found_by_its_uuid(set_switch):
    nvml = Nvml()
    assert dict(nvml.read(uuid(3))) == USUAL
    assert dict(nvml.read("MIG-ff")) == USUAL | {"sm_mhz": 1907, "mem_mhz": 2607, "processes": 1}
    assert nvml.read("3") == [] and nvml.gpus() == [uuid(index) for index in range(8)]


def test_processes_are_not_counted_where_the_hosts_are_hidden(set_switch, monkeypatch):
    monkeypatch.setattr("jitterscope.collectors.telemetry.nvml.sees_host_processes", lambda: False)
    assert dict(Nvml().read(uuid(3))).keys() == USUAL.keys() - {"processes"}


def test_the_hosts_processes_are_seen_where_kernel_threads_are():
    """Only the host's PID namespace has kernel threads, and their parent is its process 2."""
    parent = Path("/proc/2/comm")
    assert sees_host_processes() == (parent.exists() and parent.read_text() == "kthreadd\n")


@pytest.mark.parametrize("switch", ["lost", "unsupported"])
def test_a_gpu_that_stops_answering_gives_nothing_until_it_is_back(set_switch, switch):
    nvml = Nvml()
    nvml.read(uuid(3))
    set_switch(switch, 1)
    assert not any(nvml.read(uuid(3)) for _ in range(12))
    set_switch(switch, 0)
    assert all(dict(nvml.read(uuid(3))) == USUAL for _ in range(12))


def test_only_new_faults_are_reported_and_once(set_switch):
    nvml = Nvml()
    nvml.read(uuid(3))
    set_switch("errors", 4)
    set_switch("xid", 79)
    assert "xid" not in dict(nvml.read(uuid(5)))
    faults = [reading for _ in range(25) for reading in nvml.read(uuid(3)) if reading[0] not in USUAL]
    assert faults == [("xid", 79), ("ecc_errors", 4), ("link_errors", 44)]
    nvml.forget(uuid(3))
    set_switch("errors", 9)
    assert dict(nvml.read(uuid(3))) == USUAL


@pytest.mark.parametrize(
    ("gpu_instance", "compute_instance", "ours"),
    [(5, 0, True), (5, -1, True), (-1, -1, True), (6, 0, False), (5, 1, False)],
)
def test_a_mig_instance_is_not_blamed_for_its_neighbours_xid(
    set_switch, gpu_instance, compute_instance, ours
):
    nvml = Nvml()
    nvml.read("MIG-ff")
    set_switch("xid_gpu_instance", gpu_instance)
    set_switch("xid_compute_instance", compute_instance)
    set_switch("xid", 31)
    assert (("xid", 31) in nvml.read("MIG-ff")) == ours


def test_a_gpu_that_falls_off_the_bus_is_logged_once_each_time_and_no_other_is(set_switch, caplog):
    nvml = Nvml()
    for times in (1, 2):
        set_switch("fallen", -1)
        assert dict(nvml.read(uuid(5)))["sm_mhz"] == 1905
        set_switch("fallen", 5)
        for _ in range(12):
            assert (nvml.read(uuid(5)), dict(nvml.read(uuid(3)))) == ([], USUAL)
        assert [f"lost {uuid(5)}:" in line for line in caplog.messages] == [True] * times


def test_the_loss_of_a_gpu_that_no_job_uses_is_logged_once_and_names_none(set_switch, caplog):
    nvml = Nvml()
    set_switch("fallen", 5)
    assert all(dict(nvml.read(uuid(3))) == USUAL for _ in range(12))
    (line,) = caplog.messages
    assert "does not say which" in line and "GPU-" not in line
