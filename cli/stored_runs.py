"""A daemon's stored runs as the sides of a comparison."""

from collections.abc import Sequence

from jitterscope.analysis.comparison.sample import Sample
from jitterscope.cli import output
from jitterscope.cli.remote import Api
from jitterscope.daemon.history.entries import RunSummary, run_key
from jitterscope.daemon.history.sampling import StepSample
from jitterscope.daemon.sending.client import RefusedError
from jitterscope.events.errors import InputError
from jitterscope.events.text import ranks_phrase
from jitterscope.processors.settings import Settings
from jitterscope.processors.summary import Summary


def fetch_samples(
    api: Api, job: str, names: Sequence[str], settings: Settings
) -> tuple[list[Sample], list[list[str]]]:
    """With each one's warnings, which have been shown."""
    runs = api.call("GET", "/api/v1/runs", dict[str, list[RunSummary]], job=job)[1].get("runs", [])
    if not job or not runs:
        raise InputError(f"{api.url} knows no run of a job named {job!r}")
    chosen = [_find(runs, name) for name in names]
    sides = [_summaries(api, run) for run in chosen]
    # Runs of one size must be compared on the same ranks, as ranks may differ in their work.
    if chosen[0].gpus == chosen[1].gpus:
        sides = [side[: min(map(len, sides))] for side in sides]
    warnings = list(map(_warnings, chosen, sides))
    output.warn(*(text for own in warnings for text in own))
    return [_sample(run, side, settings) for run, side in zip(chosen, sides, strict=True)], warnings


def _warnings(run: RunSummary, summaries: list[Summary]) -> list[str]:
    if len(summaries) >= run.gpus:
        return []
    ranks = ranks_phrase([summary.source.rank for summary in summaries])
    return [f"run {run.run} has {run.gpus:,} GPUs, and only the steps of {ranks} are compared"]


def _find(runs: list[RunSummary], name: str) -> RunSummary:
    """The latest with that name, or else with that label. One with steps goes before any without."""
    name = name.strip()
    found = [run for run in runs if run.run == name] or [run for run in runs if name and run.label == name]
    if not found:
        raise InputError(
            f"job {runs[0].job} has no run with the name or label {name!r}; `jitterscope runs` lists them"
        )
    return max(found, key=lambda run: (run.steps > 0, run.received_ns))


def _summaries(api: Api, run: RunSummary) -> list[Summary]:
    try:
        return StepSample.unpack(api.request("GET", "/api/v1/runs/sample", key=run_key(run))).summaries()
    except RefusedError as error:
        if error.status != 404:
            raise
    raise InputError(
        f"no steps of run {run.run} are kept: it has had none, release 0.1.0 saw it, "
        "or newer runs have taken their room (--max-evidence)"
    )


def _sample(run: RunSummary, summaries: list[Summary], settings: Settings) -> Sample:
    models = ", ".join(sorted({summary.source.model for summary in summaries} - {""}))
    setup = {"ranks": str(run.ranks), "gpu_model": models, "label": run.label}
    known = {name: value for name, value in setup.items() if value}
    title = f"{run.job}, run {run.run}"
    return Sample.of_kept_steps(title, known, summaries, run.ranks, run.steps_by, run.steps, settings)
