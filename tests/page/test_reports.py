"""The reports of `analyze` and `compare`."""

import json

import pytest

from jitterscope.collectors.simulator.scenario import Fault
from tests.browser import emulate
from tests.collectors.readers.samples import host, kernel, kineto, launch
from tests.command import jitterscope
from tests.jobs import simulate, write_table
from tests.page.jobs import renamed
from tests.page.reader import MARKUP

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def write_trace(path, start_us, steps=5):
    """Each step of 100 ms: 40 waiting for the loader, 10 of copying, 30 of compute and 20 of communication."""
    work = [
        ("user_annotation", LOADER, 0, 40),
        ("gpu_memcpy", "Memcpy HtoD", 40, 10),
        ("kernel", "gemm", 50, 30),
        ("kernel", "ncclDevKernel_AllReduce_Sum_f32", 80, 20),
    ]
    events = [
        {"ph": "X", "cat": kind, "name": name, "ts": start_us + 1000 * (100 * step + at_ms), "dur": 1000 * ms}
        | {"pid": 0, "tid": 7, "args": {"device": 0, "stream": 7}}
        for step in range(steps)
        for kind, name, at_ms, ms in work
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, "distributedInfo": {"rank": 0}, "traceEvents": events}))
    return path


def test_analyze_writes_the_live_views_to_one_file(page, tmp_path):
    whole = f"void flash<{'cutlass::Operand, ' * 30}{MARKUP}>"
    _, captures = simulate(Fault("device", (2,), 0.6, start=70))
    folder, report = (
        write_table(renamed(captures, "flash", whole), tmp_path / "job"),
        tmp_path / "report.html",
    )
    done = jitterscope("analyze", folder, "--job", MARKUP, "--html", report, "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    page.open(report)
    assert page.title() == MARKUP and finding["summary"] in page.text(".card")
    assert page.hottest(page.plot("Ranks"))[1] == pytest.approx(2.5 / 4, abs=0.05)
    assert page.rows("Ranks")[0][0] == "2" and len(page.rows("Ranks")) == 4
    assert (page.all("img"), page.loaded()) == ([], set())
    assert "Permission is hereby granted" in report.read_text()

    emulate(page.driver, 390)
    page.open(report)
    assert page.flaws_on_a_phone() == []
    name = next(one for one in page.all("td details") if "flash" in one.text)
    name.find_element("tag name", "summary").click()
    name.find_element("tag name", "button").click()
    assert page.run("return `${getSelection()}`").startswith(whole) and name.text.endswith("Copied")


def test_the_timeline_shows_each_capture_with_what_lay_under_its_gaps(page, tmp_path):
    for number, start_s in enumerate((1_750_000_000, 1_750_000_540)):
        write_trace(tmp_path / "job" / f"worker.{number}.pt.trace.json", start_s * 10**6)
    jitterscope("analyze", tmp_path / "job", "--html", tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    first, second = (page.plot(f"GPU activity, capture {number} of 2") for number in (1, 2))
    said = [page.point(first, ms / 460).splitlines()[-1] for ms in (5, 25, 50, 80)]
    assert said == [
        "copy 100%",
        "compute 100%",
        "comm 100%",
        f"a gap of 40 ms, with the host in {LOADER}, until Memcpy HtoD",
    ]
    page.drag(second, 112 / 460, 138 / 460)
    assert {page.point(second, across).splitlines()[-1] for across in (0.02, 0.98)} == {"compute 100%"}
    assert [row[2:4] for row in page.rows("Longest gaps")] == [["40 ms", LOADER]] * 8
    assert "lost" not in page.text(".tiles")


def test_the_report_explains_bottlenecks_in_the_words_of_the_terminal(page, tmp_path):
    """Of 20 ms, a copy of 100 MB takes 5, a product of 2 TFLOP 5, and a logger 10."""
    (tmp_path / "trace.json").write_text(
        kineto(
            *(
                launch(1, 1),
                kernel("Memcpy HtoD (Pageable -> Device)", 10, 5000, 1, "gpu_memcpy", bytes=10**8),
            ),
            host(MARKUP[:50], 5010, 9900, "user_annotation"),
            host("my/metrics.py(41): flush", 5020, 9800, "python_function"),
            host("aten::mm", 14_990, 15, **{"Input Dims": [[10_000, 10_000], [10_000, 10_000]]}),
            *(launch(15_000, 2), kernel("gemm_" + "with_a_long_name_" * 3, 15_010, 5000, 2)),
        )
    )
    done = jitterscope("analyze", "trace.json", "--html", "report.html", cwd=tmp_path)
    page.open(tmp_path / "report.html")
    assert page.texts(".badge") == ["IDLE", "COMPUTE", "COPY"]
    assert "to move 100.0 MB at 20 GB/s" in page.text(".summary") and "Pin the host" in page.text(".advice")
    assert all(text in " ".join(done.stdout.split()) for text in page.texts(".summary, .advice"))
    assert page.rows("Gaps of") == [[MARKUP[:50], "my/metrics.py:41 flush", "50.0%", "10 ms", "1", "10 ms"]]
    assert page.rows("Copies")[0][1:] == ["25.0%", "5 ms", "1", "100.0 MB", "20.0"]
    assert page.rows("Heaviest operators") == [["aten::mm", "100.0%", "5 ms", "1", "400"]]
    assert "Copies" in done.stdout and page.all("img") == []

    emulate(page.driver, 390)
    page.open(tmp_path / "report.html")
    assert page.flaws_on_a_phone() == []
    assert max(cell.rect["x"] + cell.rect["width"] for cell in page.all("td:not(.text)")) < 390


def test_one_iteration_of_a_real_server_has_its_bottleneck(page, corpus, tmp_path):
    jitterscope("analyze", corpus / "kineto/vllm-mixed", "--html", tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    assert page.texts(".badge") == ["COMPUTE"] and "_swiglu, has 53% of compute" in page.text(".summary")
    assert "too short to learn" in page.text(".summary") and len(page.all("zoom-chart")) == 1
    assert "Longest gaps" not in page.text(), "none is as long as 20 µs"


def test_the_minutes_between_two_real_captures_are_not_drawn_as_steps(page, corpus, tmp_path):
    jitterscope("analyze", corpus / "kineto/resnet50-loader-0-workers", "--html", tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    assert page.text(".mark-label").endswith("min later") and len(page.all("zoom-chart")) == 3
    assert page.one(".mark").rect["x"] == pytest.approx(640, abs=50)
    assert {row[3] for row in page.rows("Longest gaps")} == {
        f"{LOADER}, at resnet50_profiler_api.py:42 <module>"
    }


def test_compare_names_its_sides_and_shows_both_against_the_base(page, tmp_path):
    for name, faults in (("monday", ()), ("tuesday", (Fault("device", (1,), 0.6),))):
        write_table(simulate(*faults, steps=30)[1], tmp_path / name)
    assert jitterscope("compare", "monday", "tuesday", "--html", "report.html", cwd=tmp_path).returncode == 1
    page.open(tmp_path / "report.html")
    assert "Base is monday, and new is tuesday." in page.text(".heading")
    assert "held back by rank 1" in page.text(".card") and "sm90_gemm" in page.text("table")
    assert page.hottest(page.all(".plot")[3])[1] == pytest.approx(1.5 / 4, abs=0.05)
    emulate(page.driver, 390)
    page.open(tmp_path / "report.html")
    assert page.flaws_on_a_phone() == []

    jitterscope("compare", "tuesday", "monday", "--html", "report.html", cwd=tmp_path)
    page.open(tmp_path / "report.html")
    assert page.texts(".badge")[0] == "IMPROVEMENT" and "DEVICE" in page.texts(".badge")


def test_compare_gives_the_gpu_times_of_a_paced_job(page, tmp_path):
    for name, compute_ns in (("base", 10e6), ("new", 14e6)):
        write_table(simulate(steps=40, ranks=1, compute_ns=compute_ns, period_ns=50e6)[1], tmp_path / name)
    jitterscope("compare", "base", "new", "--html", "report.html", cwd=tmp_path)
    page.open(tmp_path / "report.html")
    base_ms, new_ms, percent = (float(text.split()[0].rstrip("%")) for text in page.texts(".tile b"))
    assert percent > 30 and new_ms / base_ms == pytest.approx(1 + percent / 100, abs=0.01)
    assert page.texts(".tile")[0].splitlines()[::2] == ["Base GPU time", "every 50 ms"]


def test_compare_draws_no_breaks_between_the_steps_that_it_drew_from_a_long_run(page, corpus, tmp_path):
    sides = (corpus / "tables" / name for name in ("jetson-quiet", "jetson-memory-hogs"))
    jitterscope("compare", *sides, "--html", tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    assert "stands for all 99,999" in page.text() and page.all(".mark") == []


def test_compare_says_that_an_input_was_cut_off(page, tmp_path):
    base, new = (write_trace(tmp_path / name, 10**9, steps=40) for name in ("base.json", "new.json"))
    new.write_text(new.read_text()[:-3000])
    done = jitterscope("compare", base, new, "--html", tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    assert "cut off" in done.stderr and f"New: {done.stderr.strip().removeprefix('warning: ')}" in page.texts(
        ".summary"
    )
