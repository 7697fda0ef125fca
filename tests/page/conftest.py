"""One browser for all these tests, and one daemon for those whose jobs have names of their own."""

import pytest

from tests.browser import chromium, emulate
from tests.daemon.serving import embedded
from tests.page.reader import Reader

_HARMLESS = ("network", "rendering", "recommendation")


@pytest.fixture(scope="package")
def driver():
    with chromium() as driver:
        yield driver


@pytest.fixture
def page(driver):
    emulate(driver)
    yield Reader(driver)
    driver.execute_script("try { localStorage.clear() } catch {}")
    driver.get("about:blank")
    assert [line for line in driver.get_log("browser") if line["source"] not in _HARMLESS] == []


@pytest.fixture(scope="package")
def url(tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("data")) as daemon:
        yield daemon.url


@pytest.fixture
def empty_url(tmp_path):
    with embedded(tmp_path / "data") as daemon:
        yield daemon.url
