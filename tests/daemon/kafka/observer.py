"""Scrapes all workers in turn, as Prometheus would, and notes whatever a handover must never show."""

import json
import threading
from contextlib import suppress
from http.client import HTTPException
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

_DIRECT = build_opener(ProxyHandler({}))
_OF_ONE_PROCESS = tuple(
    f"jitterscope_{name}" for name in ("writes", "watched", "history", "traces", "webhook")
)
_PAUSE_S = 0.2


def get(url):
    """None if there is no good answer soon."""
    with suppress(OSError, HTTPException), _DIRECT.open(url, timeout=3) as response:
        return response.read().decode()
    return None


def counters(url):
    """By name and labels, those that belong to a partition and move with it."""
    lines = (get(f"{url}/metrics") or "").splitlines()
    kept = (
        line for line in lines if line.startswith("jitterscope_") and not line.startswith(_OF_ONE_PROCESS)
    )
    pairs = (line.rsplit(" ", 1) for line in kept if line.partition("{")[0].endswith("_total"))
    return {series: float(value) for series, value in pairs}


def labelled(scraped, name):
    """The labels and value of each series of one metric."""
    lines = [
        f"{series} {value}" for series, value in scraped.items() if series.startswith(f"jitterscope_{name}{{")
    ]
    families = text_string_to_metric_families("\n".join(lines))
    return [(sample.labels, sample.value) for family in families for sample in family.samples]


class Observer(threading.Thread):
    def __init__(self, urls):
        """`urls()` gives the workers that can answer now."""
        super().__init__(daemon=True)
        self._urls, self._done = urls, threading.Event()
        self.offences, self.scrapes = [], 0
        self._highest, self._revisions = {}, {}

    def run(self):
        before = {}  # the latest scrape of each worker, the oldest first
        while not self._done.wait(_PAUSE_S):
            for url in self._urls():
                now, earlier = counters(url), before.get(url, {})
                between = list(before.values())[list(before).index(url) + 1 :] if url in before else []
                before.pop(url, None)
                # Seen here, there and here again: both had it at once.
                for other in between:
                    self.offences += [
                        f"counted twice: {one}" for one in now.keys() & earlier.keys() & other.keys()
                    ]
                before[url] = now
                self._rises(self._highest, now)
                findings = json.loads(get(f"{url}/api/v1/findings") or '{"findings": []}')["findings"]
                self._rises(self._revisions, {(url, one["id"]): one["revision"] for one in findings})
                self.scrapes += bool(now)
            before = {url: seen for url, seen in before.items() if url in self._urls()}

    def stop(self):
        self._done.set()
        self.join()

    def _rises(self, highest, now):
        for series, value in now.items():
            if value < highest.get(series, 0):
                self.offences.append(f"stepped back from {highest[series]} to {value}: {series}")
            highest[series] = value
