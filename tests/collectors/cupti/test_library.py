"""The library as an install builds it."""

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


def test_a_file_calls_only_those_that_the_header_lists_before_it(tmp_path):
    defined, used = {}, {}
    for source in NATIVE.glob("*.c"):
        cc("-c", source, "-o", tmp_path / "part.o")
        symbols = [line.split()[:2] for line in output("nm", "-gP", tmp_path / "part.o").splitlines()]
        defined |= {name: source.name for name, kind in symbols if kind != "U"}
        used[source.name] = [name for name, kind in symbols if kind == "U"]
    order = list(dict.fromkeys(re.findall(r"\b\w+\.c\b", (NATIVE / "collector.h").read_text())))
    assert sorted(order) == sorted(used)
    calls = [(file, defined[name], name) for file, names in used.items() for name in names if name in defined]
    assert calls and [call for call in calls if order.index(call[0]) < order.index(call[1])] == []
