import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys

class Interrupts:
    def find_spec(self, name, *_):
        if name == MODULE:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if name == "numpy":  # as a compiled module may
                    raise ImportError from None
                raise

MODULE, sys.argv[1:] = sys.argv[1], ["analyze", "."]
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupts())
from jitterscope.cli.app import main
main()
"""


@pytest.mark.parametrize("module", ["click", "jitterscope.cli.commands.analyze", "numpy"])
def test_ctrl_c_during_an_import_ends_quietly(module):
    done = subprocess.run([sys.executable, "-c", PROGRAM, module], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)
