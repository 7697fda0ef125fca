"""Takes the pictures of the live page, from simulated jobs: python -m docs.images.screenshot"""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from jitterscope.collectors.simulator.scenario import Fault
from tests.browser import chromium, emulate
from tests.daemon.serving import embedded, until
from tests.page.jobs import Pipelined, Running, Serving
from tests.page.reader import Reader

WIDTH, SCALE = 800, 2
"""As wide as a README, so that its text keeps its size. The list of jobs is then folded."""


def requests_per_s(second):
    return 9 if 15 < second < 30 else 3


def take(page, job, name, last_plot):
    """From the finding, folded, down to that plot."""
    until(job.findings)
    page.open(job.address)
    page.one(".card summary").click()
    page.run("document.activeElement.blur()")
    card, last = page.one(".card").rect, page.plot(last_plot).rect
    box = (0, card["y"] - 8, WIDTH, last["y"] + last["height"] + 4)
    picture = Image.open(BytesIO(page.driver.get_screenshot_as_png())).crop([SCALE * edge for edge in box])
    picture.convert("RGB").quantize(dither=Image.Dither.NONE).save(
        Path(__file__).with_name(name), optimize=True
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder, embedded(Path(folder)) as daemon, chromium() as browser:
        url, page = daemon.url, Reader(browser)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        emulate(browser, WIDTH, 1400, scale=SCALE)

        faults = Fault("input", (3,), 0.22, 70, 105), Fault("thermal", (5,), 0.35, 158, ramp=8)
        training = Running(url, "llm/pretrain", *faults, run="4817", ranks=8, layers=8)
        take(page, training.run(115), "training.png", "Ranks")

        slow = Fault("thermal", (5,), 0.28, 40)
        server = Serving(url, "chat/serve", slow, replicas=4, gpus=2, requests_per_s=requests_per_s)
        take(page, server.run(60), "serving.png", "Tokens")

        hung = Pipelined(url, "llm/pipeline", Fault("hang-device", (11,), 500, 60), run="4822")
        take(page, hung.run(150), "hang.png", "Step time")
