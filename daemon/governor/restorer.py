"""Saves a device's clocks, and restores them: on exit, on a signal, or at the next start after a crash."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from jitterscope.collectors.telemetry import sysfs
from jitterscope.daemon import durable
from jitterscope.daemon.governor.device import Device
from jitterscope.daemon.governor.signals import signals_held
from jitterscope.events.errors import FutureVersionError, InputError, explaining_os_error

VERSION = 1


class _Version(msgspec.Struct):
    version: int


class _SavedClocks(_Version):
    device: str
    boot: str
    saved: dict[str, Annotated[str, msgspec.Meta(pattern="^([0-9]{1,15}|unlocked)$")]]


class ClockRestorer:
    """While it is entered, no other jitterscope with this state folder sets the device's clocks."""

    def __init__(self, device: Device, folder: Path, tell: Callable[[str], None]) -> None:
        self._device, self._tell = device, tell
        name = hashlib.sha256(device.name.encode(errors="replace")).hexdigest()[:16]
        self._file = folder / f"clocks-{name}.json"
        self._saved: dict[str, str] | None = None

    @property
    def outstanding(self) -> bool:
        """Whether a run has set the clocks and not yet restored them."""
        return os.path.exists(self._file)  # noqa: PTH110, as Path.exists raises where it may not look

    def __enter__(self) -> "ClockRestorer":
        with self._using_the_folder():
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = self._file.with_suffix(".lock").open("ab")
        try:
            with self._using_the_folder(), signals_held():
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self.outstanding:
                    self._recover()
        except BaseException:
            self._lock.close()
            raise
        return self

    def save(self, axes: list[str]) -> None:
        """Call it before these clocks are first set: their old values are on disk when it returns."""
        saved = self._device.save(axes)
        with self._using_the_folder(), signals_held():
            durable.replace(
                self._file, msgspec.json.encode(_SavedClocks(VERSION, self._device.name, _boot(), saved))
            )
            self._saved = saved

    def __exit__(self, *_: object) -> None:
        with signals_held(), self._lock:
            if self._saved is not None:
                self._restore(self._saved)

    def _recover(self) -> None:
        try:
            data = self._file.read_bytes()
            if (version := msgspec.json.decode(data, type=_Version).version) > VERSION:
                raise FutureVersionError(str(self._file), version, VERSION)
            earlier = msgspec.json.decode(data, type=_SavedClocks)
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(
                f"{self._file} should hold the clocks from before an earlier run, but is damaged ({error}); "
                "reboot or reset the clocks yourself, and delete it"
            ) from None
        if earlier.boot == _boot():
            self._restore(earlier.saved)
            self._tell(f"restored the clocks of {self._device.name}, which an earlier run had left set")
        else:
            self._file.unlink()  # the reboot reset them, and the power mode may have changed since

    def _restore(self, saved: dict[str, str]) -> None:
        try:
            self._device.restore(saved)
        except InputError as error:
            raise InputError(
                f"the clocks are not restored: {error}; `jitterscope frequency restore` tries again"
            ) from None
        with self._using_the_folder():
            self._file.unlink(missing_ok=True)

    @contextmanager
    def _using_the_folder(self) -> Iterator[None]:
        with explaining_os_error(
            f"cannot keep the old clocks in {self._file.parent}", "give another --state-dir"
        ):
            try:
                yield
            except BlockingIOError:
                raise InputError(
                    f"another jitterscope is setting the clocks of {self._device.name}; stop it first"
                ) from None


def _boot() -> str:
    return sysfs.text(Path("/proc/sys/kernel/random/boot_id"))
