"""Looks at a page, and handles it, as its reader would."""

import re

from selenium.webdriver import ActionChains

from tests.daemon.serving import until

MARKUP = '</script><img src=x onerror="document.title=1"><b>&amp;{data}'

# Where a plot is at its hottest, as shares of its width and height.
_HOT = """
const canvas = arguments[0].querySelector("canvas"), over = arguments[0].querySelector(".u-over");
const [left, top, width, height] = [over.offsetLeft, over.offsetTop, over.offsetWidth, over.offsetHeight];
const pixels = canvas.getContext("2d").getImageData(left, top, width, height).data, xs = [], ys = [];
for (let y = 0; y < height; y++) for (let x = 0; x < width; x++) {
  const [red, green] = pixels.subarray(4 * (y * width + x));
  if (red > 200 && green < 100) xs.push(x / width), ys.push(y / height);
}
const middle = (values) => values.sort((a, b) => a - b)[values.length >> 1];
return xs.length ? [middle(xs), middle(ys)] : null;
"""
# What would trouble a reader on a phone. Only a word that is over half as wide as the screen may break.
_FLAWS = """
const flaws = document.documentElement.scrollWidth > 390 ? ["the page is too wide"] : [];
const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
while (texts.nextNode()) {
  const node = texts.currentNode, box = node.parentElement, style = getComputedStyle(box);
  if (!node.data.trim() || !box.checkVisibility()) continue;
  const size = parseFloat(style.fontSize) * (box.getScreenCTM?.()?.a ?? 1);
  if (size < 10) flaws.push(`${node.data} is ${size} px high`);
  if (style.overflowX === "hidden" && box.scrollWidth > box.clientWidth) flaws.push(`${node.data} is cut`);
  for (const { 0: word, index } of node.data.matchAll(/\\w{2,}/g)) {
    range.setStart(node, index), range.setEnd(node, index + word.length);
    const pieces = [...range.getClientRects()], width = pieces.reduce((sum, piece) => sum + piece.width, 0);
    if (pieces.length > 1 && width < 200) flaws.push(`${word} is broken`);
  }
}
return flaws;
"""


def number(pattern, text):
    """The one that stands for the # in the pattern."""
    return float(re.search(pattern.replace("#", r"([-+\d,.]+)"), text)[1].replace(",", ""))


class Reader:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, address):
        """A report's path, or an address of the live page."""
        self.driver.get(address if isinstance(address, str) else address.as_uri())
        until(lambda: self.title())

    def refresh(self):
        """What the live page does every two seconds."""
        self.driver.execute_async_script("refresh().then(arguments[0])")

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)

    def text(self, selector="body"):
        return "\n".join(self.texts(selector))

    def title(self):
        return next(iter(self.texts("h1")), "")

    def rows(self, title):
        """The cells of the table with that title."""
        script = "return [...arguments[0].rows].map(row => [...row.cells].map(cell => cell.innerText.trim()))"
        return self.run(
            script, self.driver.find_element("xpath", f"//section[starts-with(h2, '{title}')]//tbody")
        )

    def press(self, label):
        """The first button or link that begins so."""
        self.driver.find_element("xpath", f"(//button | //a)[starts-with(., '{label}')]").click()

    def plot(self, title):
        return self.driver.find_element(
            "xpath", f"//zoom-chart/h2[starts-with(., '{title}')]/following-sibling::div"
        )

    def hottest(self, plot):
        return self.run(_HOT, plot)

    def readout(self, plot):
        return plot.find_element("tag name", "output").text

    def _place(self, plot, across, down):
        over = plot.find_element("css selector", ".u-over")
        script = "arguments[0].scrollIntoView({block: 'center'}); return arguments[0].getBoundingClientRect()"
        box = self.run(script, over)
        return round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"])

    def point(self, plot, across, down=0.5):
        """Moves the mouse to shares of the plot's width and height, and reads what it says there."""
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*self._place(plot, across, down))
        actions.perform()
        return self.readout(plot)

    def tap(self, plot, across, down=0.5):
        x, y = self._place(plot, across, down)
        for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return until(lambda: self.readout(plot))

    def drag(self, plot, start, end):
        actions = ActionChains(self.driver, duration=0)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(*self._place(plot, start, 0.5)).pointer_down()
        pointer.move_to_location(*self._place(plot, end, 0.5)).pointer_up()
        actions.perform()

    def flaws_on_a_phone(self):
        return self.run(_FLAWS)

    def loaded(self):
        names = self.run("return performance.getEntriesByType('resource').map(e => e.name)")
        return {name.partition("?")[0] for name in names}
