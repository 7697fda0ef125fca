"""The clock law, evaluated with a model's parameters."""

from dataclasses import dataclass

import numpy as np

from jitterscope.analysis.frequency.axes import CONTEXT, CPU, GPU, MEM
from jitterscope.events.table import Floats
from jitterscope.processors.attribute.clock_law import gpu_time, queue

# A layer's parameters. Times are in ms at the reference setting; a slice is a polynomial in the context.
HOST_FIXED, GPU_FIXED, OVERLAP, LOG_SHARPNESS = range(4)
HOST, CORE, MEMORY = slice(4, 7), slice(7, 10), slice(10, 13)
PARAMETERS = 13
_CELLS = 2**20


def factors(settings: Floats, reference: Floats) -> Floats:
    """The multiplier of each layer parameter: a row for each parameter, a column for each setting."""
    context = np.nan_to_num(settings[:, CONTEXT] / np.maximum(reference[CONTEXT], 1), nan=1)
    found = np.ones((PARAMETERS, len(settings)))
    for terms, clock in ((HOST, CPU), (CORE, GPU), (MEMORY, MEM)):
        found[terms] = (
            np.nan_to_num(reference[clock] / settings[:, clock], nan=1) * np.vander(context, 3, True).T
        )
    return found


def parts(layers: Floats, scale: Floats) -> tuple[Floats, Floats, Floats]:
    """Host time, GPU time and overlap: a row for each layer, a column for each column of `factors`."""
    host, core, memory = (layers[:, terms] @ scale[terms] for terms in (HOST, CORE, MEMORY))
    gpu = gpu_time(layers[:, [GPU_FIXED]], core, memory, np.exp(layers[:, [LOG_SHARPNESS]]))
    return layers[:, [HOST_FIXED]] + host, gpu, layers[:, [OVERLAP]]


def alone(host: Floats, gpu: Floats, overlap: Floats) -> Floats:
    """The latency of each layer if it ran by itself."""
    return queue(host[None], gpu[None], overlap[None])[0]


@dataclass(frozen=True)
class Law:
    reference: Floats
    layers: Floats
    rest_ms: float
    """The time of an inference outside its layers."""

    def times_ms(self, settings: Floats) -> Floats:
        """For each setting the latency, the host's and the GPU's time, and the GPU's waits for the host."""
        found = []
        for some in np.array_split(settings, 1 + len(settings) * len(self.layers) // _CELLS):
            host, gpu, overlap = parts(self.layers, factors(some, self.reference))
            latency, bubbles = queue(host, gpu, overlap)
            found.append([np.maximum(latency + self.rest_ms, 1e-9), host.sum(0), gpu.sum(0), bubbles.sum(0)])
        return np.concatenate(found, axis=1).T
