"""Downloads what the check needs beyond a usual GPU machine's packages. It uses only Python's own library."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / ".tools" / "gpu-wheels"
MOST_BYTES = 40 * 10**6
ASSUMED = {"numpy", "pyarrow", "pandas", "aiohttp", "scipy"}  # JAX brings scipy
KAFKA_ONLY = {"aiokafka", "crc32c", "faust-streaming", "kafka-python"}
BUILD_TOOLS = {"pip", "setuptools"}


def package(text: str) -> str:
    """The name in a requirement, or in a wheel's file name."""
    return re.match(r"[\w-]+?(?=-\d|[^\w-]|$)", text)[0].lower().replace("_", "-")


def requirements() -> list[str]:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["nvml"]]
    wanted += [*settings["build-system"]["requires"], "pip"]
    return [one for one in wanted if package(one) not in ASSUMED | KAFKA_ONLY]


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-wheels", description=__doc__)
    parser.add_argument("--python", default="3.12", help="the GPU machine's version of Python")
    parser.add_argument("--arch", default="x86_64", choices=["x86_64", "aarch64"], help="and its processor")
    options = parser.parse_args()
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29))]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    command += [f"--python-version={options.python}", *(f"--platform={tag}_{options.arch}" for tag in tags)]
    with tempfile.TemporaryDirectory() as folder:
        command += ["--constraint", str(ROOT / "constraints.txt"), "--dest", folder, *requirements()]
        if subprocess.run(command).returncode:
            return 2
        shutil.rmtree(WHEELS, ignore_errors=True)
        WHEELS.mkdir(parents=True)
        for wheel in Path(folder).iterdir():
            if package(wheel.name) not in ASSUMED:
                shutil.move(wheel, WHEELS)
    sizes = [wheel.stat().st_size for wheel in WHEELS.iterdir()]
    print(
        f"{len(sizes)} wheels of {sum(sizes) / 1e6:.1f} MB are in {WHEELS}; the limit is {MOST_BYTES // 10**6}"
    )
    return int(sum(sizes) > MOST_BYTES)


if __name__ == "__main__":
    sys.exit(main())
