import pytest

from jitterscope.collectors.files import load
from tests.collectors.readers.samples import DMON, EPOCH_NS, TEGRASTATS, kernel, kineto, nsys, rows_of, write

KERNELS = f"name,start_ns,duration_ns,rank\nk,{EPOCH_NS},5,0\nk,{EPOCH_NS},5,1\n"
SMI = "timestamp, index, clocks.current.sm [MHz], power.draw [W], clocks_throttle_reasons.active\n"


def samples(recording):
    return [
        [(name, at - EPOCH_NS, value) for kind, name, at, value in own if kind == "SAMPLE"]
        for own in (rows_of(capture, "kind", "name", "start_ns", "value") for capture in recording.captures)
    ]


def test_a_table_is_joined_by_rank_and_time_and_changes_no_id(tmp_path):
    alone = load([write(tmp_path, {"kernels.csv": KERNELS})])
    lines = [
        f"{EPOCH_NS - 9},1,1410,250.6",
        f"{EPOCH_NS},0,900,",
        f"{EPOCH_NS},2,1,1",
        f"{EPOCH_NS + 10**11},0,1,1",
    ]
    joined = load([write(tmp_path, {"t.csv": "\n".join(["time_ns,rank,sm_mhz,power_w", *lines])})])
    assert samples(joined) == [[("sm_mhz", 0, 900)], [("sm_mhz", -9, 1410), ("power_w", -9, 251)]]
    assert joined.skipped == {"unjoined_telemetry": 2}
    assert (joined.run, [c.id for c in joined.captures]) == (alone.run, [c.id for c in alone.captures])


@pytest.mark.parametrize(("clock", "warning"), [("06:13", None), ("11:58", "taken as UTC+5.75")])
def test_nvidia_smi_is_joined_by_index_in_whatever_zone_it_was_written(tmp_path, clock, warning):
    log = f"{SMI}2024/06/10 {clock}:20.250, 1, 1200 MHz, [N/A], 0x0000000000000020\n"
    recording = load([write(tmp_path, {"kernels.csv": KERNELS, "smi.csv": log})])
    assert samples(recording) == [[], [("sm_mhz", 250_000_000, 1200), ("clock_reasons", 250_000_000, 32)]]
    assert not warning or warning in recording.warnings[0]


def test_a_log_that_fits_the_gpus_of_several_nodes_is_joined_to_none(tmp_path):
    files = {f"{rank}.json": kineto(kernel("k", EPOCH_NS // 1000, 5), rank=rank) for rank in (0, 8)}
    recording = load([write(tmp_path, files | {"smi.csv": f"{SMI}2024/06/10 06:13:20, 0, 1200, 90, 0x0\n"})])
    assert (samples(recording), recording.skipped) == ([[], []], {"unjoined_telemetry": 1})


def test_a_uuid_outranks_an_index(tmp_path):
    nsys(tmp_path / "report.sqlite")
    log = "timestamp, index, uuid, clocks.sm\n2024/06/10 06:13:20, 1, GPU-bb, 1200\n"
    assert samples(load([write(tmp_path, {"smi.csv": log})])) == [[("sm_mhz", 0, 1200)], []]


def test_tegrastats_lines_are_spread_over_their_second(tmp_path):
    files = {"kernels.csv": f"name,start_ns,duration_ns\nk,{EPOCH_NS},5\n", "tegra.log": TEGRASTATS}
    (found,) = samples(load([write(tmp_path, files)]))
    assert found[:4] == [
        ("sm_mhz", 0, 1020),
        ("mem_mhz", 0, 2133),
        ("temperature_c", 0, 62),
        ("power_w", 0, 2),
    ]
    assert found[::4] == [("sm_mhz", 0, 1020), ("sm_mhz", 5 * 10**8, 918), ("sm_mhz", 10**9, 306)]


@pytest.mark.parametrize(
    "log",
    [
        f"time_ns,rank,sm_mhz,power_w,temperature_c\n{EPOCH_NS},1,1.4 GHz,[N/A],60\n",
        "timestamp, index, clocks.sm, power.draw, temperature.gpu\n2024/06/10 06:13:20, 1, 1.4 GHz, [N/A], 60\n",
    ],
)
def test_a_reading_that_is_no_number_is_counted_and_an_absent_one_is_not(tmp_path, log):
    recording = load([write(tmp_path, {"kernels.csv": KERNELS, "log.csv": log})])
    assert (samples(recording), recording.skipped) == ([[], [("temperature_c", 0, 60)]], {"malformed": 1})


ONE_RANK = f"name,start_ns,duration_ns\nk,{EPOCH_NS},5\n"


def test_a_column_for_each_reason_gives_the_mask(tmp_path):
    reasons = ", ".join(f"clocks_event_reasons.{name}" for name in ("sw_power_cap", "hw_thermal_slowdown"))
    log = f"timestamp, index, {reasons}\n2024/06/10 06:13:20, 0, Not Active, [N/A]\n"
    log += "2024/06/10 06:13:20, 1, Active, Active"
    recording = load([write(tmp_path, {"kernels.csv": KERNELS, "smi.csv": log})])
    assert (samples(recording), recording.warnings) == (
        [[("clock_reasons", 0, 0)], [("clock_reasons", 0, 0x44)]],
        [],
    )


@pytest.mark.parametrize("name", ["smi.csv", "rank-0.csv"])
@pytest.mark.parametrize("column", ["pci.bus_id", "pstate"])
def test_several_gpus_with_no_index_are_not_averaged(tmp_path, column, name):
    lines = [
        f"2024/06/10 06:13:2{second}.00{gpu}, {gpu}, {1980 - 1000 * gpu}"
        for second in range(3)
        for gpu in (0, 1)
    ]
    log = "\n".join([f"timestamp, {column}, clocks.sm", *lines])
    recording = load([write(tmp_path, {"kernels.csv": ONE_RANK, name: log})])
    assert samples(recording) == [[]]
    assert "several GPUs and no index" in recording.warnings[0]


def test_one_gpu_needs_no_index(tmp_path):
    log = "timestamp, clocks.sm\n" + "".join(
        f"2024/06/10 06:13:20.{ms:03}, 900\n" for ms in range(0, 100, 20)
    )
    assert len(samples(load([write(tmp_path, {"kernels.csv": ONE_RANK, "smi.csv": log})]))[0]) == 5


def test_dmon_gives_clocks_and_violations(tmp_path):
    recording = load([write(tmp_path, {"kernels.csv": KERNELS, "dmon.log": DMON * 2})])
    healthy, hot = ({name: value for name, _, value in own} for own in samples(recording))
    assert healthy == {"sm_mhz": 1980, "mem_mhz": 2619, "power_w": 640, "clock_reasons": 0}
    assert (hot["sm_mhz"], hot["temperature_c"], hot["clock_reasons"], recording.warnings) == (
        1365,
        88,
        0x24,
        [],
    )


def test_dmon_with_no_times_says_how_to_record_them(tmp_path):
    recording = load([write(tmp_path, {"kernels.csv": KERNELS, "dmon.log": "# gpu pwr\n# Idx W\n 0 640\n"})])
    assert "-o DT" in recording.warnings[0]


def test_thor_s_clock_has_no_load_before_it(tmp_path):
    log = TEGRASTATS.replace("9%@[1020]", "@[1575,1575,1575] NVENC0_FREQ @1691 NVDEC off APE 300")
    recording = load([write(tmp_path, {"kernels.csv": ONE_RANK, "tegra.log": log})])
    assert (samples(recording)[0][0], recording.warnings) == (("sm_mhz", 0, 1575), [])


@pytest.mark.parametrize(
    ("log", "field"),
    [
        (f"time_ns,sm_mhz,gpu_temp\n{EPOCH_NS},900,80", "gpu_temp"),
        ("timestamp, clocks.sm, fan.speed [%]\n2024/06/10 06:13:20, 900, 80 %", "fan_speed"),
        (DMON.replace("mtemp", "sbecc"), "sbecc"),
        (TEGRASTATS.replace("GR3D_FREQ", "GPC_FREQ"), "GPC_FREQ"),
    ],
    ids=["table", "nvidia-smi", "dmon", "tegrastats"],
)
def test_what_is_not_understood_gets_a_warning(tmp_path, log, field):
    recording = load([write(tmp_path, {"kernels.csv": KERNELS, "log": log})])
    assert any(warning.endswith(f"is left out: {field}") for warning in recording.warnings)
