"""One real Apache Kafka node on loopback, for trials and tests. It needs Java 17, and Maven once.

`python -m jitterscope.daemon.kafka.broker` runs it in the foreground at KAFKA_PORT.
"""

import ctypes
import fcntl
import hashlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from jitterscope.events.errors import InputError, explaining_os_error
from jitterscope.events.text import printable

_POM = Path(__file__).with_name("pom.xml")
_JAVA_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)
_CLUSTER_ID = "jitterscope-localhostA"  # the same for all, so that nodes can be made to join each other
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # Maven writes some even in batch mode
_START_S = 180.0
_PR_SET_PDEATHSIG = 1


class Broker:
    """Runs from `start` to `kill`, or within a `with`. Each start takes up the data in `folder`.

    On Linux it dies with the thread that started it.
    """

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        *,
        listeners: Sequence[str] = (),
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        """Port 0 takes a free one. `listeners` are further ones, by their protocol, such as SASL_SSL."""
        self._folder = folder
        self._format_options = format_options
        self._process: subprocess.Popen[bytes] | None = None
        with ExitStack() as stack:
            self._ports: dict[str, int] = {
                name: stack.enter_context(_bind(port if name == "PLAINTEXT" else 0)).getsockname()[1]
                for name in ("PLAINTEXT", *listeners, "CONTROLLER")
            }
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in self._ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(
                f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in self.addresses
            ),
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2**24,
            "log.index.size.max.bytes": 2**20,
            # After a kill, the node cannot register again until its old session has run out.
            "broker.heartbeat.interval.ms": 1000,
            "broker.session.timeout.ms": 6000,
            "log.dirs": "data",
            **(properties or {}),
        }

    def start(self) -> None:
        """Returns once the broker answers. Raises InputError."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Java classes in the subfolder `plugins` can be named in the properties."""
        java = [_program("java"), *_JAVA_OPTIONS, "-cp", f"{jars()}/*:plugins"]
        self._folder.mkdir(parents=True, exist_ok=True)
        lines = (f"{name}={value}\n" for name, value in self.properties.items())
        (self._folder / "server.properties").write_text("".join(lines))
        if not (self._folder / "data/meta.properties").exists():
            options = ["-t", _CLUSTER_ID, "-c", "server.properties", *self._format_options]
            if self._spawn([*java, "kafka.tools.StorageTool", "format", *options]).wait():
                raise self.failure()
        self._process = self._spawn([*java, "kafka.Kafka", "server.properties"])

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_S
        try:
            while not self._answers():
                if not self.running() or time.monotonic() > deadline:
                    raise self.failure()
                time.sleep(0.1)
        except BaseException:
            self.kill()
            raise

    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def failure(self) -> InputError:
        lines = (self._folder / "broker.log").read_text(errors="replace").splitlines()
        last = " ".join([line for line in lines if not line.startswith("\t")][-3:])
        return InputError(f"the local broker failed (it needs Java 17 or later): {last}")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _spawn(self, command: list[str]) -> subprocess.Popen[bytes]:
        prctl = getattr(ctypes.CDLL(None), "prctl", lambda *_: 0)
        with (self._folder / "broker.log").open("ab") as log:
            return subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for our caller, who may still have things to save
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)),
            )

    def _answers(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._ports["PLAINTEXT"]), 5) as link:
            link.sendall(bytes.fromhex("0000000a 0012 0000 00000001 ffff"))  # ApiVersions
            return bool(link.recv(4096))
        return False


def jars() -> Path:
    """The folder of Kafka's jars in the user's cache. Maven fills it the first time."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jitterscope").absolute()
    folder = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if folder.is_dir():
        return folder
    with explaining_os_error(f"cannot keep Kafka in {cache}", "set XDG_CACHE_HOME"):
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                _fetch(folder)
    return folder


def _fetch(folder: Path) -> None:
    command = [_program("mvn"), "--batch-mode", "--quiet", "dependency:copy-dependencies"]
    # Java takes the home from the passwd file, not from HOME, and that one may be missing or read-only.
    settings = Path(os.environ.get("HOME", "/"), ".m2/settings.xml").absolute()
    if os.access(settings, os.R_OK):
        command += ["--settings", str(settings)]
    print(f"Fetching Apache Kafka (45 MB) with Maven into {folder}", file=sys.stderr)
    with TemporaryDirectory(dir=folder.parent) as work:
        shutil.copy(_POM, work)
        command.append(f"-Dmaven.repo.local={work}/repository")
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, errors="replace")
        if done.returncode:
            first = _COLOUR.sub("", done.stdout + done.stderr).strip().partition("\n")[0]
            raise InputError(f"Maven could not fetch Kafka: {first}")
        Path(work, "target/dependency").rename(folder)


def _program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise InputError(
        f"the local broker needs {name}; on Debian or Ubuntu: apt install default-jre-headless maven"
    )


def _bind(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on 127.0.0.1:{port}: {cause}; set another KAFKA_PORT") from None


def _main() -> None:
    port = os.environ.get("KAFKA_PORT", "").strip() or "9092"
    if not (port.isdecimal() and len(port) < 6 and int(port) < 2**16):
        raise InputError(f"KAFKA_PORT {port!r} is no port; write it like 9092")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    kept = os.environ.get("KAFKA_DIR")
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory(prefix="jitterscope-kafka-") as temporary,
        Broker(Path(kept or temporary), int(port)) as broker,
    ):
        fate = f"is in {kept}" if kept else "goes when it stops"
        print(f"Kafka is ready on {broker.address}. Its data {fate}. Press Ctrl-C to stop.", flush=True)
        while broker.running():
            time.sleep(0.2)
        raise broker.failure()


if __name__ == "__main__":
    try:
        _main()
    except InputError as error:
        print(f"jitterscope: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
