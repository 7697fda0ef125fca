"""Where the injected library and CUPTI are, and the variables that put them into a program."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from jitterscope.collectors.cupti.locks import in_use
from jitterscope.events.errors import InputError

DEFAULT_RING_DIR = Path("/dev/shm/jitterscope")
_HOW_TO_BUILD = "install a C compiler such as gcc, then install jitterscope again with --no-cache-dir"
_WHEELS = {13: "nvidia/cu13/lib/libcupti.so.13", 12: "nvidia/cuda_cupti/lib/libcupti.so.12"}


def library() -> Path:
    """Raises InputError if it was not built."""
    for path in (Path(__file__).parent / "native").glob("libjitterscope*.so"):
        return path.resolve()
    raise InputError(f"the collector's library was not built on this machine; {_HOW_TO_BUILD}")


def cupti_places() -> list[str]:
    """Where a program that brings no CUPTI should look for one, in turn. Older drivers refuse the newer."""
    if chosen := os.environ.get("JITTERSCOPE_CUPTI"):
        return chosen.split(":")
    toolkit = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
    places = []
    for major, wheel in _WHEELS.items():
        name = f"libcupti.so.{major}"
        files = [Path(folder, wheel) for folder in sys.path if folder]
        files += [
            Path(sys.prefix, "lib", name),
            toolkit / "lib64" / name,
            toolkit / "extras/CUPTI/lib64" / name,
        ]
        places += [*(str(file) for file in files if os.access(file, os.R_OK)), name]
    return list(dict.fromkeys(places))


def injection(environment: Mapping[str, str], warn: Callable[[str], None]) -> dict[str, str]:
    """The variables to add to `environment`. Another tool that is already injected there keeps its place."""
    if tool := _other_tool(environment, "CUDA_INJECTION64_PATH"):
        warn(f"not collecting: CUDA_INJECTION64_PATH already names another tool, {tool}")
        return {}
    variables = {"CUDA_INJECTION64_PATH": str(library()), "JITTERSCOPE_CUPTI": ":".join(cupti_places())}
    if tool := _other_tool(environment, "NVTX_INJECTION64_PATH"):
        warn(f"not recording NVTX ranges: NVTX_INJECTION64_PATH already names another tool, {tool}")
        return variables
    return variables | {"NVTX_INJECTION64_PATH": str(library())}


def _other_tool(environment: Mapping[str, str], variable: str) -> str:
    path = environment.get(variable, "")
    return "" if "libjitterscope" in Path(path).name else path


def switched_off() -> bool:
    return os.environ.get("JITTERSCOPE_DISABLE", "").lower() not in ("", "0", "false", "no", "off")


def has_agent(folder: Path) -> bool:
    try:
        return in_use(folder)
    except OSError:
        return False
