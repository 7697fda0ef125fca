"""Installs jitterscope and the wheels into a temporary folder, with no network, and runs the check from there.

It uses only Python's own library, and changes neither the clone nor the machine's packages.
"""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
from pathlib import Path

from benchmarks.gpu_check.wheels import BUILD_TOOLS, ROOT, WHEELS, package


def install(folder: Path, environment: dict[str, str]) -> bool:
    """Into folder/site. It builds from a copy, as setuptools would reuse what an earlier build left."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    source, ignored = folder / "source", shutil.ignore_patterns("__pycache__", "*.so")
    packages = list(settings["tool"]["setuptools"]["package-dir"].values())
    for name in packages:
        links = shutil.ignore_patterns("__pycache__", *packages)
        shutil.copytree(ROOT / name, source / name, ignore=links if name == "jitterscope" else ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)

    # pip and setuptools run from their wheels: the machine's may be absent or too old.
    tools = [str(wheel) for wheel in WHEELS.glob("*.whl") if package(wheel.name) == "pip"]
    wheels = [str(wheel) for wheel in WHEELS.glob("*.whl") if package(wheel.name) not in BUILD_TOOLS]
    command = [sys.executable, "-m", "pip", "--isolated", "install", "--quiet", "--no-index", "--no-deps"]
    command += ["--no-compile", "--no-cache-dir", "--disable-pip-version-check", "--root-user-action=ignore"]
    command += ["--find-links", str(WHEELS), "--target", str(folder / "site"), *wheels, str(source)]
    plain = {name: value for name, value in environment.items() if not name.startswith("PIP_")}
    plain |= {"PYTHONPATH": os.pathsep.join(tools), "PIP_CONFIG_FILE": os.devnull}
    if not shutil.which(sysconfig.get_config_var("CC").split()[0]):  # the compiler that built this Python
        plain.setdefault("CC", "gcc")
    done = subprocess.run(command, env=plain, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    return not done.returncode


def bytecode_is_cached() -> bool:
    """With none, in a folder that is read-only, each of some twenty workloads would compile PyTorch anew."""
    torch = importlib.util.find_spec("torch")
    return not torch or Path(torch.cached).exists() or os.access(Path(torch.origin).parent, os.W_OK)


def main() -> int:
    begin_s = time.monotonic()
    if not any(WHEELS.glob("pip-*.whl")):
        print(f"gpu-check needs {WHEELS}; run `make gpu-wheels` where there is a network", file=sys.stderr)
        return 2
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as name:
        folder = Path(name)
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        if not bytecode_is_cached():
            environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        # A first import reads gigabytes from a cold disk. Here it overlaps the build, and no part's time limit.
        imports = [
            subprocess.Popen(
                [sys.executable, "-c", f"import {module}"], env=environment, stderr=subprocess.DEVNULL
            )
            for module in ("torch", "cupy", "jax", "pandas, pyarrow, scipy.stats")
        ]
        installed = install(folder, environment)
        for process in imports:
            try:
                process.wait(max(begin_s + 60 - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                process.kill()
        if not installed:
            print(
                "gpu-check could not install itself. If the wheels are for another Python, run "
                f"`make gpu-wheels ARGS=--python={sys.version_info[0]}.{sys.version_info[1]}`",
                file=sys.stderr,
            )
            return 2
        path = [str(folder / "site"), str(ROOT), *filter(None, [environment.get("PYTHONPATH")])]
        command = [sys.executable, "-P", "-m", __package__, f"--spent={time.monotonic() - begin_s:.0f}"]
        environment["PYTHONPATH"] = os.pathsep.join(path)
        with subprocess.Popen([*command, *sys.argv[1:]], env=environment) as check:
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: check.terminate())
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the check too
            return check.wait()


if __name__ == "__main__":
    sys.exit(main())
