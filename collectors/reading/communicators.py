"""Makes ranks, peers and communicators' names mean the same in every process of a job."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from jitterscope.collectors.reading.process import Process
from jitterscope.collectors.reading.skips import Losses
from jitterscope.collectors.reading.table import Table
from jitterscope.collectors.reading.timeline import Rows
from jitterscope.collectors.reading.vocabulary import Vocabulary


def number_over_replicas(processes: Sequence[Process], losses: Losses) -> None:
    """Where each replica counts its ranks from 0, gives each replica a run of numbers of its own."""
    replicas: dict[int, set[str]] = defaultdict(set)
    for process in processes:
        if process.about.replica:
            replicas[process.rank].add(process.about.replica)
    if all(len(names) == 1 for names in replicas.values()):
        return
    working = [process for process in processes if not process.only_telemetry]
    in_turn = sorted({process.about.replica for process in working}, key=lambda name: (len(name), name))
    width = max(process.rank for process in working) + 1
    first_ranks = {name: place * width for place, name in enumerate(in_turn)}
    for process in working:
        about, first = process.about, first_ranks[process.about.replica]
        process.rank += first
        if "peer" in process.work.outline.columns:
            process.work = process.work.changed(partial(_shift_peers, first))
        used = communicators_in(process.work, process.vocabulary)
        _rename(process, {name: f"{about.replica}/{name}" for name in used})
    for process in processes:
        if process.only_telemetry and process.rank >= 0:
            losses.skip_records(process.path, "unjoined_telemetry", len(np.unique(process.gauges.start_ns)))
            process.gauges = process.gauges[:0]
    losses.warn(
        working[0].path,
        f"its ranks repeat in each replica; they are numbered over the whole job, {width} to a replica",
    )


def _shift_peers(first: int, rows: Rows) -> Rows:
    rows.set(peer=np.where(rows.peer < 0, -1, rows.peer + first))
    return rows


def number_peers(processes: Sequence[Process]) -> None:
    """Turns places within a communicator into ranks. A peer whose recording is not there becomes unknown."""
    ranks: dict[str, dict[int, int]] = defaultdict(dict)
    for process in processes:
        for name, place in (process.about.places or {}).items():
            ranks[name][place.rank] = process.rank
    members = {name: sorted(set(found.values())) for name, found in ranks.items()}
    for process in processes:
        if (places := process.about.places) is None:
            continue
        process.about.members = {
            name: members[name] for name in places if len(members[name]) == places[name].size
        }
        _change_labelled(process, partial(_peers_as_ranks, process.vocabulary, ranks))


def _peers_as_ranks(vocabulary: Vocabulary, ranks: dict[str, dict[int, int]], rows: Rows) -> Rows:
    if len(own := np.flatnonzero((rows.communicator >= 0) & (rows.peer >= 0))):
        pairs = zip(rows.communicator[own].tolist(), rows.peer[own].tolist(), strict=True)
        peer = rows.peer.copy()
        peer[own] = [ranks[vocabulary.texts[code]].get(place, -1) for code, place in pairs]
        rows.set(peer=peer)
    return rows


def tell_apart(processes: Sequence[Process]) -> None:
    """The parts of a split process group may share its name. Each gets its lowest rank added."""
    lowest: dict[str, set[int]] = defaultdict(set)
    for process in processes:
        for name, members in process.about.members.items():
            lowest[name].add(min(members))
    shared = {name for name, ranks in lowest.items() if len(ranks) > 1}
    for process in processes if shared else ():
        own = {name: f"{name}@{min(r)}" for name, r in process.about.members.items() if name in shared}
        _rename(process, own)


def communicators_in(table: Table, vocabulary: Vocabulary) -> list[str]:
    pieces = table if "communicator" in table.outline.columns else Table()
    codes = {code for rows in pieces for code in np.unique(rows.communicator).tolist()}
    return [vocabulary.texts[code] for code in sorted(codes) if code >= 0]


def _rename(process: Process, renamed: dict[str, str]) -> None:
    about = process.about
    about.members = {renamed.get(name, name): ranks for name, ranks in about.members.items()}
    _change_labelled(process, partial(_recode, process.vocabulary, renamed))


def _change_labelled(process: Process, change: Callable[[Rows], Rows]) -> None:
    process.work, process.host = (
        table.changed(change) if "communicator" in table.outline.columns else table
        for table in (process.work, process.host)
    )


def _recode(vocabulary: Vocabulary, renamed: dict[str, str], rows: Rows) -> Rows:
    if "communicator" in rows.given:
        codes, places = np.unique(rows.communicator, return_inverse=True)
        for place, code in enumerate(codes.tolist()):
            if code >= 0 and vocabulary.texts[code] in renamed:
                codes[place] = vocabulary.code(renamed[vocabulary.texts[code]])
        rows.set(communicator=codes[places])
    return rows
