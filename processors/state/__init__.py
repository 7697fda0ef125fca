"""Saves, loads and migrates state and summaries."""

from jitterscope.processors.state.codec import VERSION, dump, load

__all__ = ["VERSION", "dump", "load"]
