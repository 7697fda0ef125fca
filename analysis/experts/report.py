"""The terminal report of `experts`."""

from rich.console import Group, RenderableType
from rich.text import Text

from jitterscope.analysis.experts import wording
from jitterscope.analysis.experts.study import Dispatch, Run, Study
from jitterscope.analysis.terminal import section
from jitterscope.analysis.text import Table

_COLOURS = {"resilient": "green", "intermediate": "yellow", "concentrated": "red"}
_MOST_ROWS = 8


def report(study: Study) -> RenderableType:
    parts: list[RenderableType] = []
    for run in study.runs:
        parts += [
            Text.assemble((wording.title(run), "bold"), (f"  {wording.extent(run)}", "dim")),
            Text(wording.verdict(run), f"bold {_COLOURS[run.band]}"),
            Text(wording.remedy(run)),
            "",
        ]
    tables = [wording.runs_table(study), *(_details(study.runs[0]) if len(study.runs) == 1 else [])]
    for each in tables:
        parts += section(each) if each.rows else []
    return Group(*parts, *(Text(wording.mock_verdict(one), "bold") for one in study.mock_over_real))


def _details(run: Run) -> list[Table]:
    worst = sorted(run.layers, key=lambda layer: -layer.expert_gini)[:_MOST_ROWS]
    tables = [
        wording.scan_table(run),
        wording.layers_table("Most uneven layers", worst),
        wording.hottest_table(run),
    ]
    if run.steps > 1:
        tables.append(wording.time_table(run, _MOST_ROWS))
    return [*tables, _dispatch(run.dispatch)] if run.dispatch else tables


def _dispatch(dispatch: Dispatch) -> Table:
    sent = dict(zip(dispatch.senders, dispatch.tokens, strict=True))
    if max(len(sent), len(dispatch.tokens[0])) <= _MOST_ROWS:
        columns = ["from rank", *(f"to {rank}" for rank in range(len(dispatch.tokens[0])))]
        rows = [[str(sender), *(f"{n:,}" for n in row)] for sender, row in sent.items()]
        return Table("Dispatch, in tokens", columns, rows)
    pairs = sorted((-n, sender, rank) for sender, row in sent.items() for rank, n in enumerate(row))
    rows = [[str(sender), str(rank), f"{-n:,}"] for n, sender, rank in pairs[:_MOST_ROWS]]
    return Table("Busiest pairs of the dispatch", ["from rank", "to rank", "tokens"], rows)
