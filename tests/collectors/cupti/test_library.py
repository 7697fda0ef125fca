"""The library as an install builds it."""

import graphlib
import re
import subprocess

from jitterscope.collectors.cupti.library import library
from tests.collectors.cupti.double import NATIVE, cc
from tests.needs import program


def output(name, *arguments):
    return subprocess.run([program(name), *arguments], capture_output=True, text=True, check=True).stdout


def test_it_needs_nothing_newer_than_glibc_2_28():
    headers = output("objdump", "-p", library())
    needs = headers.partition("Version References:")[2]
    versions = re.findall(r"^\s+0x\w+ 0x\w+ \d+ (\S+)$", needs, re.MULTILINE)
    assert versions and all(re.fullmatch(r"GLIBC_2(\.\d+)+", version) for version in versions)
    assert max(int(version.split(".")[1]) for version in versions) <= 28
    needed = {name for name in re.findall(r"NEEDED\s+(\S+)", headers) if not name.startswith("ld-linux")}
    assert needed == {"libc.so.6", "libdl.so.2", "libpthread.so.0"}


def test_no_two_of_its_files_depend_on_each_other(tmp_path):
    defined, used = {}, {}
    for source in NATIVE.glob("*.c"):
        cc("-c", source, "-o", tmp_path / "part.o")
        symbols = [line.split()[:2] for line in output("nm", "-gP", tmp_path / "part.o").splitlines()]
        defined |= {name: source.name for name, kind in symbols if kind != "U"}
        used[source.name] = [name for name, kind in symbols if kind == "U"]
    graph = {file: {defined[name] for name in names if name in defined} for file, names in used.items()}
    assert next(iter(graphlib.TopologicalSorter(graph).static_order())) == "process.c"
