"""Files of routing as runs: one for each model and kind of data."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jitterscope.collectors.reading.file import TraceFile
from jitterscope.collectors.reading.gather import Outcome, note_losses, walk
from jitterscope.collectors.reading.ranks import rank_in_name
from jitterscope.collectors.reading.skips import Losses
from jitterscope.collectors.routing import megatron, sglang, table, vllm
from jitterscope.collectors.routing.counts import MAX_EXPERTS, MAX_SENDERS, Counts, Layer, check_size
from jitterscope.events.errors import InputError
from jitterscope.events.table import Ints

_MAX_RUNS = 256


@dataclass(frozen=True)
class Routing:
    path: Path
    """The first of its files."""
    model: str
    data: str
    steps: Ints
    layers: list[Layer]
    tokens: Ints
    """By step, layer and expert."""
    senders: Ints
    sent: Ints
    """By sender and expert. It has no rows unless every sender is known."""
    ep: int | None = None
    """The expert-parallel size that it was recorded at, where the files tell."""


Part = tuple[Path, Counts]


def read(file: TraceFile) -> list[Counts]:
    for reader in (sglang, vllm, megatron, table):
        if reader.recognises(file):
            return list(reader.read(file))
    raise InputError(
        ("the file is empty" if not file.head.strip() else "it holds no routing")
        + "; give a table with the columns step, layer, expert and tokens, or a dump of Megatron, vLLM or SGLang"
    )


def load(
    paths: Sequence[Path], ep: int | None = None, experts: int | None = None
) -> tuple[list[Routing], Losses]:
    """The runs, in the order of the paths. Raises InputError if there is none."""
    outcome, seen = Outcome(), dict[tuple[str, int | None], Path]()
    found: dict[tuple[str, str, Path | None], list[Part]] = defaultdict(list)
    for path in dict.fromkeys(path for given in paths for path in walk([given], outcome)):
        with outcome.guarding(path):
            file = TraceFile(path)
            parts = read(file)
            if (first := seen.setdefault((file.digest(), rank_in_name(path)), path)) != path:
                outcome.losses.skip_file(path, "duplicate_file", f"it holds the same routing as {first}")
                continue
            note_losses(file, outcome.losses)
            for part in parts:
                folder = None if part.data else Path(os.path.normpath(path.absolute().parent))
                found[part.model, part.data, folder].append((path, part))
    if not found:
        raise InputError(outcome.refusal())
    if len(found) > _MAX_RUNS:
        raise InputError(f"{paths[0]}: there are {len(found):,} runs, and the limit is {_MAX_RUNS}")
    folders = {folder for *_, folder in found if folder}
    runs = []
    for (_, data, folder), own in found.items():
        name = data if folder is None else _name(folder, folders)
        if folder and _overlap(own):
            prefix = f"{name}/" if len(folders) > 1 else ""
            runs += [join([one], prefix + one[0].stem, outcome.losses, ep, experts) for one in own]
        else:
            runs.append(join(own, name, outcome.losses, ep, experts))
    return runs, outcome.losses


def join(parts: Sequence[Part], data: str, losses: Losses, ep: int | None, experts: int | None) -> Routing:
    path = parts[0][0]
    try:
        return _join(path, [counts for _, counts in parts], data, losses, ep, experts)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _join(
    path: Path, parts: list[Counts], data: str, losses: Losses, ep: int | None, experts: int | None
) -> Routing:
    if len({part.numbering for part in parts}) > 1:
        raise InputError("its folder has routing of several kinds, which would count twice; give one kind")
    if parts[0].numbering == "serial":
        begins = np.cumsum([0, *(part.step.max() + 1 for part in parts)])
        parts = [replace(part, step=part.step + begin) for part, begin in zip(parts, begins, strict=False)]
    layers = sorted(
        {part.layers[code] for part in parts for code in np.unique(part.layer)}, key=_natural_order
    )
    place = {name: index for index, name in enumerate(layers)}
    layer = np.concatenate([np.array([place.get(n, -1) for n in part.layers])[part.layer] for part in parts])
    step, expert, tokens, rank = (
        np.concatenate([getattr(part, column) for part in parts])
        for column in ("step", "expert", "tokens", "rank")
    )
    if not tokens.any():
        raise InputError("every count is 0, so there is no routing to measure")
    recorded_ep = None
    if parts[0].numbering == "local":
        expert, recorded_ep = _global_experts(expert, layer, rank, ep)
        rank = np.full(len(rank), -1)
        if ep is None:
            losses.warn(path, f"taken as one expert-parallel group of size {recorded_ep}; if not, give --ep")
    elif expert.min() == 1 and expert.max() % 2 == 0 and experts in (None, expert.max()):
        expert = expert - 1
        losses.warn(
            path, "the experts seem to be numbered from 1, and are shown from 0; if not, give --experts"
        )
    size = int(expert.max()) + 1
    if experts is not None and experts < size:
        raise InputError(f"it names expert {size - 1}, so --experts {experts} is too few")
    size = experts or size
    steps, step = np.unique(step, return_inverse=True)
    check_size(len(steps) * len(layers) * size)
    dense = np.zeros((len(steps), len(layers), size), np.int64)
    np.add.at(dense.reshape(-1), (step * len(layers) + layer) * size + expert, tokens)
    senders, sender = np.unique(rank, return_inverse=True)
    if senders[0] < 0 or len(senders) > MAX_SENDERS:
        if len(senders) > 1:
            losses.warn(
                path, f"no dispatch matrix: some rows have no rank, or there are over {MAX_SENDERS:,}"
            )
        senders = senders[:0]
    sent = np.zeros((len(senders), size), np.int64)
    if len(senders):
        np.add.at(sent.reshape(-1), sender * size + expert, tokens)
    busy, used = dense.any((1, 2)), dense.any((0, 2))
    layers = [layers[index] for index in np.flatnonzero(used)]
    dense = dense if busy.all() and used.all() else dense[busy][:, used]
    return Routing(path, parts[0].model, data, steps[busy], layers, dense, senders, sent, recorded_ep)


def _global_experts(expert: Ints, layer: Ints, rank: Ints, ep: int | None) -> tuple[Ints, int]:
    """Assumes that consecutive ranks among those that hold a layer form an expert-parallel group."""
    local, position = int(expert.max()) + 1, np.zeros(len(rank), np.int64)
    for index in np.unique(layer):
        holders, position[layer == index] = np.unique(rank[layer == index], return_inverse=True)
        ep = ep or len(holders)
        if len(holders) % ep:
            raise InputError(
                f"the ranks that hold one of its layers number {len(holders)}, which makes no whole groups of {ep}; "
                "give every rank's file, and the --ep that they were recorded at"
            )
    assert ep is not None
    if ep * local > MAX_EXPERTS:
        raise InputError(f"its ranks hold over {MAX_EXPERTS:,} experts in all; give --ep")
    return position % ep * local + expert, ep


def _overlap(parts: Sequence[Part]) -> bool:
    """Whether files begin at the same step and rank, as separate runs do and the pieces of one do not."""
    if any(counts.numbering != "global" for _, counts in parts):
        return False
    places = set()
    for _, counts in parts:
        row = np.lexsort((counts.rank, counts.step))[0]
        places.add((counts.step[row], counts.rank[row], frozenset(counts.layers)))
    return len(places) < len(parts)


def _name(folder: Path, folders: set[Path]) -> str:
    unique = sum(other.name == folder.name for other in folders) == 1
    return folder.name if unique else os.path.relpath(folder, os.path.commonpath(list(folders)))


def _natural_order(layer: Layer) -> tuple[bool, int, str]:
    if isinstance(layer, int):
        return False, layer, ""
    return True, 0, re.sub(r"\d+", lambda digits: digits[0].zfill(12), layer) + layer
