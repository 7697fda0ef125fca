"""The report of `experts` as one file of HTML."""

from pathlib import Path

import numpy as np

from jitterscope.analysis.experts import charts, wording
from jitterscope.analysis.experts.study import Run, Study
from jitterscope.analysis.page import cards, document
from jitterscope.analysis.page.content import Block, Card, Content, Heading, Table, Tile, Tone
from jitterscope.events.table import Ints

_TONES: dict[str, Tone] = {"resilient": "good", "intermediate": "calm", "concentrated": "bad"}


def write(study: Study, path: Path) -> None:
    blocks: list[Block] = [*cards.of_warnings(study.losses.warnings)]
    blocks += [
        Card("", "calm", ["mock over real"], wording.mock_verdict(one)) for one in study.mock_over_real
    ]
    if len(study.runs) > 1:
        blocks.append(Table.of(wording.runs_table(study)))
    for run, tokens in zip(study.runs, study.loads, strict=True):
        blocks += _run(run, tokens)
    document.write(Content(f"Experts of {wording.title(study.runs[0])}", blocks), path)


def _run(run: Run, tokens: Ints) -> list[Block]:
    figures = {
        "Expert Gini": run.expert_gini,
        "Expert max/mean": run.expert_max_mean,
        "Rank Gini": run.rank_gini,
        "Rank max/mean": run.rank_max_mean,
    }
    tiles = [Tile(label, f"{value:.3f}") for label, value in figures.items()]
    layers = [layer.layer for layer in run.layers]
    placed = f"the {run.ep} ranks hold them in order" if run.ep > 1 else ""
    tables = wording.scan_table(run), wording.hottest_table(run)
    blocks: list[Block] = [
        Heading(wording.title(run), wording.extent(run), tiles),
        Card("", _TONES[run.band], [run.band], wording.verdict(run), wording.remedy(run)),
        charts.heat_map("Tokens by layer and expert", placed, tokens, layers, "layer", "expert", run.ep),
        *(charts.over_time(run.over_time) if run.steps > 1 else []),
        *(Table.of(one, half=True) for one in tables if one.rows),
    ]
    if run.dispatch:
        sent = np.array(run.dispatch.tokens)
        blocks.append(
            charts.heat_map("Dispatch", "from rank to rank", sent, run.dispatch.senders, "sender", "receiver")
        )
    uneven_first = sorted(run.layers, key=lambda layer: -layer.expert_gini)
    return [*blocks, Table.of(wording.layers_table("Layers, the most uneven first", uneven_first))]
