"""Reports a step's routing to the collector in this process, which sends it on with the kernels."""

from ctypes import c_char_p, c_uint32

from jitterscope.collectors.hooks.collector import exported
from jitterscope.collectors.routing.loads import gauges
from jitterscope.events.table import Ints


def report(tokens: Ints, rank: int, ranks: int) -> bool:
    """`tokens` is by layer and expert, for the whole expert-parallel group. False if there is no collector."""
    if not (sample := exported("jitterscope_sample", c_char_p, c_uint32)):
        return False
    for gauge, values in gauges(tokens, ranks).items() if tokens.any() else ():
        sample(gauge.encode(), int(values[rank]))
    return True
