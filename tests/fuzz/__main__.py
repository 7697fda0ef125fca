"""Coverage-guided fuzzing of our parsers, with Atheris: `make fuzz ARGS="csv json --seconds 600"`."""

import argparse
import importlib
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

NAMES = ("records", "frames", "rings", "json", "csv")
_TRACED = ("events", "collectors", "daemon.frames")


def fuzz(name, seconds, folder):
    """Ends the process: with status 0, or on the first failure, whose input it leaves in the folder."""
    with atheris.instrument_imports(include=[f"jitterscope.{part}" for part in _TRACED]):
        target = importlib.import_module("tests.fuzz.targets").TARGETS[name]
        importlib.import_module("jitterscope.collectors.reading.formats").readers_in_turn()
    from jitterscope.events.errors import InputError

    (corpus := folder / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    with TemporaryDirectory() as scratch:

        def one(data):
            with suppress(InputError):
                target.run(data, Path(scratch))

        options = [f"-max_total_time={seconds}", "-timeout=60", f"-artifact_prefix={folder}/{name}-"]
        atheris.Setup([name, str(corpus), "-verbosity=0", "-print_final_stats=1", *options], one)
        atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)}; by default all")
    parser.add_argument("--seconds", type=int, default=60, help="for each")
    parser.add_argument("--folder", type=Path, default=Path(".tools/fuzz"), help="keeps the inputs")
    asked = parser.parse_args()
    if unknown := set(asked.names) - set(NAMES):
        parser.error(f"there is no target {min(unknown)}")
    if len(asked.names) == 1:
        fuzz(asked.names[0], asked.seconds, asked.folder)
    command = [sys.executable, "-m", "tests.fuzz", f"--seconds={asked.seconds}", f"--folder={asked.folder}"]
    failed = [name for name in asked.names or NAMES if subprocess.run([*command, name]).returncode]
    sys.exit(f"failed: {', '.join(failed)}; the inputs are in {asked.folder}" if failed else 0)
