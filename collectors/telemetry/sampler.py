"""Samples the GPUs that are in use, on a thread of its own: a faulty GPU can block NVML for minutes."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from jitterscope.collectors.telemetry.jetson import Jetson
from jitterscope.collectors.telemetry.nvml import Nvml
from jitterscope.events.errors import InputError

MOST_WAITING = 4096
_RETRY_S = 60
_log = logging.getLogger(__name__)


class Probe(Protocol):
    def read(self, uuid: str) -> list[tuple[str, int]]: ...

    def forget(self, uuid: str) -> None: ...


class Sample(NamedTuple):
    monotonic_ns: int
    gauge: str
    value: int


class Sampler:
    def __init__(
        self, interval_s: float = 1.0, makers: Sequence[Callable[[], Probe]] = (Nvml, Jetson)
    ) -> None:
        self.counts: Counter[str] = Counter(taken=0, unanswered=0, overflowed=0)
        self._interval_s, self._makers = interval_s, makers
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._watchers: dict[str, tuple[str, deque[Sample]]] = {}
        threading.Thread(target=self._run, name="telemetry", daemon=True).start()

    def watch(self, watcher: str, uuid: str) -> None:
        with self._lock:
            self._watchers[watcher] = uuid, deque(maxlen=MOST_WAITING)

    def unwatch(self, watcher: str) -> None:
        with self._lock:
            self._watchers.pop(watcher, None)

    def waiting(self, watcher: str) -> list[Sample]:
        """Oldest first."""
        with self._lock:
            return list(self._watchers[watcher][1]) if watcher in self._watchers else []

    def delivered(self, watcher: str, until_ns: int) -> None:
        with self._lock:
            _, samples = self._watchers.get(watcher, ("", deque()))
            while samples and samples[0].monotonic_ns <= until_ns:
                samples.popleft()

    def close(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        probes: list[Probe] = []
        watched: set[str] = set()
        tried_s = None
        while not self._stopped.wait(self._interval_s):
            with self._lock:
                watched, before = {uuid for uuid, _ in self._watchers.values()}, watched
            # Only once a job runs: an agent may start before the driver has loaded.
            if watched and not probes and (tried_s is None or time.monotonic() > tried_s + _RETRY_S):
                probes, tried_s = self._open(quietly=tried_s is not None), time.monotonic()
            for probe in probes:
                for uuid in before - watched:
                    probe.forget(uuid)
            for uuid in watched if probes else ():
                self._sample(uuid, probes)

    def _open(self, *, quietly: bool) -> list[Probe]:
        probes, reasons = [], []
        for make in self._makers:
            try:
                probes.append(make())
            except InputError as error:
                reasons.append(str(error))
        if not probes and reasons and not quietly:
            _log.warning("no telemetry, so findings cannot name heat, power or clocks: %s", reasons[0])
        return probes

    def _sample(self, uuid: str, probes: Sequence[Probe]) -> None:
        readings: list[tuple[str, int]] = []
        for probe in probes:
            if "sm_mhz" not in (known := dict(readings)):
                readings += [reading for reading in probe.read(uuid) if reading[0] not in known]
        now_ns = time.monotonic_ns()
        self.counts["taken" if readings else "unanswered"] += 1
        with self._lock:
            for own, samples in self._watchers.values():
                if own == uuid:
                    self.counts["overflowed"] += max(len(samples) + len(readings) - MOST_WAITING, 0)
                    samples.extend(Sample(now_ns, gauge, min(value, 2**62)) for gauge, value in readings)
