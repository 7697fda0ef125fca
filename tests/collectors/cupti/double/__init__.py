"""Builds the real collector, and doubles of the driver and of CUPTI on NVIDIA's real headers."""

import os
import subprocess
import sysconfig
import time
from collections.abc import Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.needs import missing, program

HERE = Path(__file__).parent
NATIVE = HERE.parents[3] / "collectors" / "cupti" / "native"
NVIDIA = Path(sysconfig.get_path("purelib"), "nvidia")
REAL_CUPTI = {12: NVIDIA / "cuda_cupti/lib/libcupti.so.12", 13: NVIDIA / "cu13/lib/libcupti.so.13"}
KERNEL, MEMCPY, MEMSET, PEER_COPY, GRAPH = 10, 1, 2, 22, 51
SECOND = 10**9
T0 = 1_800_000_000 * SECOND


def includes(cuda=13):
    """CUDA 12's wheels have no crt/ or nvtx3/, which come last from 13's."""
    folders = [*(["cuda_cupti", "cuda_runtime"] if cuda == 12 else []), "cu13"]
    if not REAL_CUPTI[cuda].exists():
        missing("NVIDIA's headers are not installed; pip install -e '.[dev]' brings them on Linux")
    return [f"-isystem{NVIDIA / folder / 'include'}" for folder in folders]


def cc(*arguments, compiler="gcc"):
    done = subprocess.run([program(compiler), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def until(condition, patience_s=60):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def work(start, end, *detail, kind=KERNEL, name=0, device=0, stream=7):
    return f"work {kind} {device} {stream} {start} {end} {name} {' '.join(map(str, detail or [1] * 6))}"


@dataclass
class Double:
    folder: Path
    sanitizer: str = ""
    flags: Sequence[str] = ()

    @classmethod
    def build(cls, folder, cuda=13, sanitizer=""):
        flags = ["-std=gnu11", "-g", "-pthread", "-fPIC"]
        flags += ["-O1", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"] if sanitizer else ["-O2"]
        cc(
            *flags,
            "-Wall",
            "-Wextra",
            "-Werror",
            "-shared",
            *NATIVE.glob("*.c"),
            "-o",
            folder / "libjitterscope.so",
            "-ldl",
        )
        flags += [*includes(cuda), "-Wno-address-of-packed-member", f"-Wl,-rpath,{folder}"]
        driver = folder / "libcuda.so.1"
        cc(*flags, "-shared", HERE / "driver.c", "-o", driver, "-Wl,-soname,libcuda.so.1", "-ldl")
        cc(
            *flags,
            "-shared",
            HERE / "cupti.c",
            driver,
            "-o",
            folder / "libcupti.so",
            "-Wl,-soname,libcupti.so",
        )
        cc(*flags, HERE / "replay.c", driver, "-o", folder / "replay", "-ldl")
        return cls(folder, sanitizer, flags)

    def library(self, name, source, *flags):
        """Builds another double, once. A script loads it, or calls into it, with `call`."""
        if not (path := self.folder / name).exists():
            cc(*self.flags, "-shared", HERE / source, *flags, "-o", path, "-ldl")
        return path

    def nccl(self):
        """The start of a script's line that calls the double of NCCL."""
        return f"call {self.library('libnccl.so.2', 'nccl.c', self.folder / 'libcuda.so.1')}"

    @property
    def command(self):
        # ThreadSanitizer cannot lay out its memory under the wider address randomisation of new kernels.
        return [*([program("setarch"), "-R"] if self.sanitizer else []), str(self.folder / "replay")]

    def environment(self, rings=None, **variables):
        """With no `rings` nothing is injected, which `jitterscope run` then does."""
        kept = {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ}
        library = self.folder / "libjitterscope.so"
        injected = {
            "CUDA_INJECTION64_PATH": library,
            "NVTX_INJECTION64_PATH": library,
            "JITTERSCOPE_RING_DIR": rings,
        }
        ours = {
            "JITTERSCOPE_CUPTI": self.folder / "libcupti.so",
            "JITTERSCOPE_RING_MB": 8,
            "TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0",
            "ASAN_OPTIONS": "detect_leaks=0",  # what the library allocates lives as long as the process
        }
        return kept | {
            name: str(value) for name, value in (ours | (injected if rings else {}) | variables).items()
        }

    def run(self, rings, script, status=0, **variables):
        """Returns what the program wrote to stderr."""
        done = subprocess.run(
            self.command,
            input="".join(f"{line}\n" for line in script),
            env=self.environment(rings, **variables),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    @contextmanager
    def start(self, rings, **variables):
        pipe = subprocess.PIPE
        environment = self.environment(rings, **variables)
        with subprocess.Popen(self.command, stdin=pipe, stdout=pipe, env=environment, text=True) as process:
            try:
                yield Job(process)
            except BaseException:
                process.kill()
                raise
        assert process.returncode in (0, -9)


@dataclass
class Job:
    process: subprocess.Popen

    def do(self, *script):
        """Returns once it is done, with the CPU time that the collector's buffer callbacks have taken."""
        self.process.stdin.write("".join(f"{line}\n" for line in [*script, "report"]))
        self.process.stdin.flush()
        return int(self.process.stdout.readline())
