"""Which ranks do the same work."""

from collections.abc import Sequence

import numpy as np

from jitterscope.events.table import Ints
from jitterscope.processors.baseline.profile import Profile
from jitterscope.processors.measure.shapes import NAME_SHIFT
from jitterscope.processors.measure.stretches import stretch_starts
from jitterscope.processors.summary import StepField
from jitterscope.processors.thresholds import THRESHOLDS

_MOST_MIXES = 64


def peer_groups(labels: Sequence[str], profile: Profile) -> Ints:
    """A number for each source, shared by peers: those with one label, or with none and the same mix and stage."""
    groups = np.unique(labels, return_inverse=True)[1].astype(np.int64)
    left = np.flatnonzero([not label for label in labels])
    if len(left) > 1:
        mix = np.add.reduceat(profile.shape_count, stretch_starts(profile.shape >> NAME_SHIFT), axis=1)
        mix /= np.maximum(mix.sum(1, keepdims=True), 1)
        fields = [StepField.SENDS, StepField.KERNELS, StepField.BEFORE_SENDS]
        sends, kernels, early = (profile.sums[:, fields] / np.maximum(profile.known[:, fields], 1)).T
        for _ in range(_MOST_MIXES):
            if len(left):
                alike = np.minimum(mix[left], mix[left[0]]).sum(1) >= THRESHOLDS.peer_likeness
                if sends[first := left[0]]:
                    # Stages may run the same names. They differ in how many, and in when they send and receive.
                    alike &= np.abs(sends[left] / sends[first] - 1) < THRESHOLDS.least_change
                    alike &= np.abs(kernels[left] / max(kernels[first], 1) - 1) < THRESHOLDS.stage_likeness
                    alike &= (
                        2 * np.abs(early[left] - early[first]) <= np.maximum(early[left], early[first]) + 2
                    )
                alike[0] = True
                groups[left[alike]], left = groups.max() + 1, left[~alike]
        groups[left] = groups.max() + 1 + np.arange(len(left))
    return groups
