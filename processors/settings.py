"""What a user can set in the core, and its fixed limits."""

from typing import Literal

import msgspec

SECOND = 10**9
StepsChoice = Literal["auto", "marks", "sequence", "windows"]
KindChoice = Literal["auto", "training", "server"]
Pacing = Literal["auto", "paced", "flat-out"]


class Settings(msgspec.Struct, frozen=True):
    window_ns: int = SECOND
    gate: float = 0.10
    """The least slowdown that is worth a finding."""
    steps: StepsChoice = "auto"
    period: int = 0
    """Kernels in a step on the busiest stream, for steps found from the sequence; 0 finds it."""
    pacing: Pacing = "auto"
    adopt_ns: int = 86_400 * SECOND
    """A finding that has been open for this long becomes the new normal."""
    settle_ns: int = 30 * SECOND
    """How long a run waits for more of its sources to appear."""
    silent_ns: int = 120 * SECOND
    """A source that says nothing for this long is no longer waited for."""
    forget_ns: int = 900 * SECOND
    """A source that says nothing for this long has ended, and its metrics go."""
    max_jobs: int = 1_000
    max_sources: int = 20_000
    max_waiting_bytes: int = 256 * 2**20
    """When a run holds this much of steps that wait for a source, it stops waiting for it."""
    summary_names: int = 16
    """How many of a source's heaviest kernel names a summary holds apart; the rest become one."""
    kind: KindChoice = "auto"
    """What every job is. With "auto", a source that says so is believed, and else its kernels tell."""
