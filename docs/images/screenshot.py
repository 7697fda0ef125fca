"""Takes the screenshots of the live page, from simulated jobs: python -m docs.images.screenshot"""

from pathlib import Path
from tempfile import TemporaryDirectory

from jitterscope.collectors.simulator.scenario import Fault
from tests.browser import chromium, emulate
from tests.daemon.serving import embedded
from tests.page.jobs import Running, Serving
from tests.page.reader import Reader

FAULTS = (Fault("input", (3,), 0.22, 70, 105), Fault("thermal", (10,), 0.35, 158, ramp=8))


def requests_per_s(second):
    return 9 if 15 < second < 30 else 3


if __name__ == "__main__":
    with TemporaryDirectory() as folder, embedded(Path(folder)) as daemon, chromium() as browser:
        url = daemon.url
        training = Running(url, "llm/pretrain", *FAULTS, run="4817", ranks=16, layers=8).run(115)
        Running(url, "llm/finetune", run="4822", ranks=8, compute_ns=180e6).run(30)
        Running(url, "vision/detector", run="4805", ranks=8, compute_ns=310e6).run(30)
        slow = Fault("thermal", (5,), 0.28, 40)
        server = Serving(url, "chat/serve", slow, replicas=4, gpus=2, requests_per_s=requests_per_s).run(60)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        for job, name, dark in ((server, "server-dark.png", True), (training, "live-light.png", False)):
            emulate(browser, 1360, 1068, dark=dark, scale=1.5)
            Reader(browser).open(job.address)
            browser.save_screenshot(Path(__file__).with_name(name))
