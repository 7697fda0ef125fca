"""The sentences and tables that the terminal and the page share. Users' text is made printable here."""

from collections.abc import Sequence

from jitterscope.analysis.experts.study import Figures, Layer, MockOverReal, Run, Study
from jitterscope.analysis.text import Table, counted
from jitterscope.events.text import listed, printable

_FIGURES = ["expert Gini", "expert max/mean", "rank Gini", "rank max/mean"]
_WORTH_MOVING, _MISLEADING = 0.03, 1.2


def title(run: Run) -> str:
    return printable(" on ".join(filter(None, [run.model, run.data])) or "routing")


def extent(run: Run) -> str:
    sizes = {"layer": len(run.layers), "expert": run.experts, "step": run.steps, "routed token": run.tokens}
    return ", ".join(counted(count, noun) for noun, count in sizes.items())


def verdict(run: Run) -> str:
    sentence = f"Routing is {run.band}: Gini {run.expert_gini:.3f}."
    if run.ep > 1:
        sentence += f" On {run.ep} ranks, a layer's busiest gets {run.rank_max_mean:.2f} times the mean load."
    return sentence


def remedy(run: Run) -> str:
    size = run.placement
    if run.ep == 1:
        return "Give --ep to see the loads of ranks."
    if size.gain is None:
        return (
            f"Placed in hindsight, that would be {size.hindsight_max_mean:.2f}; a fair score needs two steps."
        )
    scores = (
        f"placed by the earlier steps, the later ones go from {size.later_max_mean:.2f} "
        f"to {size.placed_max_mean:.2f}"
    )
    if size.gain < _WORTH_MOVING:
        return f"Moving experts would not help: {scores}."
    return f"Moving experts would lighten the busiest rank by {size.gain:.0%}: {scores}."


def mock_verdict(one: MockOverReal) -> str:
    name = printable(f"{one.mock} data in {one.model}" if one.model else f"{one.mock} data")
    ginis = f"Gini {one.mock_gini:.3f}, against {one.real_gini:.3f} on {printable(listed(one.real))}"
    if one.ratio is None:
        return f"The {name} gives {ginis}."
    how = "overstates" if one.ratio > 1 else "understates"
    if 1 / _MISLEADING <= one.ratio <= _MISLEADING:
        how = "is near"
    return f"The {name} {how} the real imbalance: {one.ratio:.2f} times ({ginis})."


def runs_table(study: Study) -> Table:
    rows = [
        [title(run) + " (mock)" * run.mock, run.band, str(run.ep), *_figures(run), f"{run.chance_gini:.3f}"]
        for run in study.runs
    ]
    return Table("Runs", ["run", "band", "EP", *_FIGURES, "Gini by chance"], rows)


def scan_table(run: Run) -> Table:
    rows = []
    for size in run.scan:
        later = ["-"] * 3
        if size.gain is not None:
            later = [f"{size.later_max_mean:.2f}", f"{size.placed_max_mean:.2f}", f"{size.gain:.0%}"]
        rows.append([str(size.ep), f"{size.rank_max_mean:.2f}", f"{size.hindsight_max_mean:.2f}", *later])
    columns = ["ranks", "as laid out", "in hindsight", "later steps", "placed by earlier", "gain"]
    return Table("Rank max/mean by expert-parallel size", columns, rows)


def hottest_table(run: Run) -> Table:
    rows = [
        [printable(str(hot.layer)), str(hot.expert), str(hot.rank), f"{hot.tokens:,}", f"{hot.over_mean:.2f}"]
        for hot in run.hottest
    ]
    return Table("Hottest experts", ["layer", "expert", "rank", "tokens", "over the mean"], rows)


def layers_table(heading: str, layers: Sequence[Layer]) -> Table:
    rows = [
        [printable(str(one.layer)), *_figures(one), str(one.busiest_rank), str(one.unused_experts)]
        for one in layers
    ]
    return Table(heading, ["layer", *_FIGURES, "busiest rank", "unused experts"], rows)


def time_table(run: Run, most: int) -> Table:
    last = len(run.over_time) - 1
    spans = [run.over_time[i] for i in sorted({round(last * index / (most - 1)) for index in range(most)})]
    rows = [[steps(s.first_step, s.last_step), *_figures(s), f"{s.chance_gini:.3f}"] for s in spans]
    return Table("Over time", ["steps", *_FIGURES, "Gini by chance"], rows)


def steps(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _figures(one: Figures) -> list[str]:
    return [f"{x:.3f}" for x in (one.expert_gini, one.expert_max_mean, one.rank_gini, one.rank_max_mean)]
