"""The reports of `variability` and `experts`."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.analysis.variability.tables import linear
from tests.browser import emulate
from tests.command import jitterscope
from tests.jobs import simulate, write_table
from tests.page.jobs import renamed

MARKUP = "</script><img src=x>[bold]\x1b[2J"


def drag(browser, figure, axis, start, end):
    """Between two heights on an axis, each from 0 to 1."""
    grip = figure.find_element("css selector", f'[data-axis="{axis}"]')
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", grip)
    length = grip.rect["height"] - 24
    actions = ActionChains(browser, duration=0).move_to_element_with_offset(
        grip, 0, round((0.5 - start) * length)
    )
    actions.click_and_hold().move_by_offset(0, round((start - end) * length)).release().perform()


def test_tables_lie_side_by_side_and_brushing_selects_their_rows(page, tmp_path):
    table = linear(200).assign(a=np.arange(200) // 50, b=np.arange(200) % 2)
    table = table.assign(
        perf=table.perf / 10 + 10 * table.a + 3 * table.b, gpu=np.where(table.a == 3, MARKUP, "cool")
    )
    table.assign(**{MARKUP: np.arange(200) % 3}).to_csv(tmp_path / "one.csv", index=False)
    table.to_csv(tmp_path / "two.csv", index=False)
    done = jitterscope(
        "variability", tmp_path / "one.csv", tmp_path / "two.csv", "--html", tmp_path / "report.html"
    )
    assert "[bold]\\x1b[2J" in done.stdout
    assert "Side by side" in done.stdout

    browser = page.driver
    browser.get((tmp_path / "report.html").as_uri())
    one, two = browser.find_elements("css selector", "figure")

    def caption(figure=one):
        return figure.find_element("tag name", "output").text

    def picture():
        return browser.execute_script("return arguments[0].querySelector('canvas').toDataURL()", one)

    WebDriverWait(browser, 30).until(lambda _: caption() and caption(two))
    assert one.rect["y"] == two.rect["y"]
    assert one.rect["x"] < two.rect["x"]
    assert caption() == "200 lines, 10 coloured"
    whole = picture()
    drag(browser, one, "a", 0.85, 1.02)
    assert caption().startswith("50 of 200 lines, with 10 of the 10 coloured: a 2.")
    assert one.find_element("tag name", "li").text.startswith("</script><img src=x>")
    assert picture() != whole
    drag(browser, one, "b", 0.4, -0.02)
    assert caption().startswith("25 of 200 lines, with 0 of the 10 coloured")
    drag(browser, one, "a", 0.5, 0.5)
    assert caption().startswith("100 of 200 lines")
    one.find_element("tag name", "button").click()
    assert caption() == caption(two) == "200 lines, 10 coloured"
    assert len(browser.find_elements("css selector", ".graph")) == 3
    assert not browser.find_elements("tag name", "img")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_a_brush_lists_all_that_it_picks_and_works_by_keys(page, tmp_path):
    table = linear(400).assign(gpu=[f"GPU-{row % 100}" for row in range(400)], a=np.arange(400) % 100)
    table = table.assign(b=0.98 + np.arange(400) % 7 / 2000)
    table.assign(perf=table.perf + table.a + 9000 * table.b).to_csv(tmp_path / "runs.csv", index=False)
    jitterscope("variability", tmp_path / "runs.csv", "--html", tmp_path / "report.html")
    emulate(page.driver, 390)
    page.open(tmp_path / "report.html")
    assert page.texts(".axis:has([data-axis=b]) .tick") == ["0.98", "0.9808", "0.9815", "0.9822", "0.983"]
    grip = page.one("[data-axis=a]")
    for keys, picked in ((Keys.UP, range(75, 100)), (Keys.DOWN, range(70, 95)), (Keys.ESCAPE, [])):
        grip.send_keys(keys)
        assert sorted(page.texts("figure li")) == [f"GPU-{number}: 4 lines" for number in picked]
    assert page.flaws_on_a_phone() == []


def test_variability_gives_whole_kernel_names(page, tmp_path):
    whole = f"void flash<{'cutlass::Operand, ' * 30}float>"
    folder = write_table(renamed(simulate(steps=30)[1], "flash", whole), tmp_path / "job")
    jitterscope("variability", folder, "--html", tmp_path / "report.html")
    emulate(page.driver, 390)
    page.open(tmp_path / "report.html")
    assert page.flaws_on_a_phone() == [] and "distance: " in page.tap(page.one(".plot"), 0.5)
    assert max(cell.rect["x"] + cell.rect["width"] for cell in page.all(".shapes td, .target")) < 390
    name = next(one for one in page.all("td details") if "flash" in one.text)
    name.click()
    assert whole in name.text and name.text.endswith("Copy")


def test_variability_tells_apart_kernels_that_differ_only_in_their_templates(page, tmp_path):
    captures = renamed(simulate(steps=30)[1], "flash_attention_backward", "void scan<float, 4>(int)")
    folder = write_table(
        renamed(captures, "sm90_gemm_bf16_256x128", "void scan<float, 8>(int)"), tmp_path / "job"
    )
    done = jitterscope("variability", folder, "--html", tmp_path / "report.html")
    page.open(tmp_path / "report.html")
    page.one("[data-axis=deviation]").send_keys(Keys.UP, *[Keys.DOWN] * 8)
    for text in (done.stdout, page.text("td summary"), page.text("figure li")):
        assert "scan (4)" in text and "scan (8)" in text


def test_experts_labels_each_layer_and_lists_the_most_uneven_first(page, tmp_path):
    tokens = {10: [400, 0, 0, 0], 2: [100, 100, 100, 100], 9: [200, 100, 100, 0]}
    rows = [
        f"{step},model.layers.{layer}.mlp.router.gate,{expert},{count},<img src=x>\n"
        for step in range(2)
        for layer, counts in tokens.items()
        for expert, count in enumerate(counts)
    ]
    (tmp_path / "routing.csv").write_text("step,layer,expert,tokens,model\n" + "".join(rows))
    jitterscope("experts", tmp_path / "routing.csv", "--html", tmp_path / "report.html")
    emulate(page.driver, 390)
    page.open(tmp_path / "report.html")
    assert page.title().startswith("<img src=x>") and page.texts(".row-label") == ["2", "9", "10"]
    assert [row[0].split(".")[2] for row in page.rows("Layers")] == ["10", "9", "2"]
    heat = page.plot("Tokens")
    assert page.hottest(heat) == pytest.approx([1 / 8, 5 / 6], abs=0.03)
    assert page.tap(heat, 1 / 8, 5 / 6).splitlines() == [
        "expert 0",
        "layer model.layers.10.mlp.router.gate: +300% on the layer's mean",
        "800 tokens",
    ]
    assert page.flaws_on_a_phone() == []
