"""The paths under which 0.1.0 documented causes. They are now in `jitterscope.processors.attribute`."""

import sys

from jitterscope.processors.attribute import causes, change

__all__ = ["causes", "change"]
sys.modules[f"{__name__}.causes"], sys.modules[f"{__name__}.change"] = causes, change
