"""Takes MODULE.FUNCTION and its arguments as JSON, calls it, and prints what it returns."""

import faulthandler
import importlib
import json
import sys

from benchmarks.gpu_check.workloads import answer

faulthandler.enable()  # a crash in a library then shows which call made it
module, function = sys.argv[1].split(".")
answer(getattr(importlib.import_module(f"{__package__}.{module}"), function)(**json.loads(sys.argv[2])))
