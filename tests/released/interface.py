"""Runs jitterscope, and lists what its users may rely on, one fact on each line.

For a release, `python -m tests.released.interface` writes VERSION.txt with the lines that no earlier list has.
It needs Java and Maven, for a Kafka worker's metrics. 0.1.0.txt came from this file in a checkout of that release.
"""

import inspect
import json
import pkgutil
import re
import subprocess
from contextlib import chdir, contextmanager, suppress
from enum import Enum
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import click
import msgspec
import pandas as pd
import yaml
from aiohttp import web
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

import jitterscope
from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.scenario import CAUSES, Fault
from jitterscope.daemon.kafka.broker import Broker
from jitterscope.events.capture import batches
from tests.cli import lines
from tests.command import COMMAND
from tests.daemon.serving import api, call, embedded, send, serve_process, until
from tests.jobs import findings, simulate

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
EXAMPLES = ROOT / "docs/examples"
MODULES = ["jitterscope", "jitterscope.causes", "jitterscope.hooks", "jitterscope.readers"]
LONG_PATHS = {
    "jitterscope.collectors.hooks.experts": ["RoutingRecorder", "probe"],
    "jitterscope.collectors.reading.file": ["TraceFile"],
    "jitterscope.collectors.reading.timeline": ["Category", "Names", "Rows", "Timeline"],
    "jitterscope.events.errors": ["InputError"],
    "jitterscope.processors.models.change": ["Cause", "Change", "Claim"],
}
"""As the docs of 0.1.0 gave them."""
MADE_BY_US = {"Change", "Trace", "TraceFile"}
"""Users are handed these, so their constructors are ours to change."""
FOR_READERS = {
    "Names": ["code"],
    "Rows": ["of_tuples"],
    "Timeline": [],
    "TraceFile": ["chunks", "content", "skip"],
}
"""The other methods of these classes serve our own reading of files."""
LEFT_OUT = r"/api/v1/runs/sample|Timeline\(\) takes tables|_unjudged has "
"""Two things that are no API, and the labels of series that are there only for a moment."""
KEYED_BY_DATA = {"ledger", "lost_gpu_ns", "skipped"}
PRINTING_JSON = [
    "analyze traces --json",
    "analyze training --json",
    "compare old new --json",
    "variability runs.csv --target perf --drivers temp,pwr,freq --json",
    "variability traces --workers 1 --json",
    "experts routing --ep 8 --json",
    "frequency plan --gpu-mhz 306,612,1020 --json",
    "frequency plan {model} --deadline 8ms --json",
    "doctor --json",
]


def python():
    names = dict(LONG_PATHS)
    for module in MODULES:
        with suppress(AttributeError, ImportError):  # an earlier release has fewer
            names[module] = pkgutil.resolve_name(module).__all__
    for module, own in names.items():
        for name in own:
            yield from _described(f"{module}.{name}", pkgutil.resolve_name(f"{module}:{name}"))
    trace = jitterscope.read(EXAMPLES / "training")
    yield from (f"Trace.events has the column {column}" for column in trace.events)
    for name, method in inspect.getmembers(trace, inspect.ismethod):
        if not name.startswith(("_", "plot")) and not _needed(method):
            with suppress(Exception):  # some need what this trace lacks
                if isinstance(table := method(), pd.DataFrame):
                    yield from (f"Trace.{name}() has the column {column}" for column in table)


def _described(path, thing):
    yield path
    if inspect.isfunction(thing) or inspect.ismethod(thing) or _made_by_users(thing):
        yield f"{path}() needs {', '.join(_needed(thing)) or 'nothing'}"
        for place, one in enumerate(inspect.signature(thing).parameters.values()):
            by_place = f" as argument {place}" if one.kind <= one.VAR_POSITIONAL else ""
            plain = isinstance(one.default, bool | int | float | str | None)
            yield f"{path}() takes {one.name}{by_place}" + f", by default {one.default!r}" * plain
    if inspect.isclass(thing):
        for name in FOR_READERS.get(thing.__name__, [*vars(thing), *getattr(thing, "__members__", ())]):
            if not name.startswith("_"):
                yield from _described(f"{path}.{name}", getattr(thing, name))


def _made_by_users(kind):
    if not inspect.isclass(kind) or issubclass(kind, Exception | Enum):
        return False
    return kind.__name__ not in MADE_BY_US


def _needed(function):
    given = inspect.signature(function).parameters.values()
    many = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [one.name for one in given if one.default is one.empty and one.kind not in many]


def flags():
    for context in lines.contexts():
        yield (command := context.command_path)
        for one in context.command.params:
            if isinstance(one, click.Option):
                plain = isinstance(one.default, int | str) and one.default is not False
                facts = [f"by default {one.default}"] * plain + [f"or {one.envvar}"] * bool(one.envvar)
                facts += [f"takes {choice}" for choice in getattr(one.type, "choices", ())]
                yield from (f"{command} {flag}" for flag in [*one.opts, *one.secondary_opts])
                yield from (f"{command} {one.opts[-1]} {fact}" for fact in facts)


def fields():
    with TemporaryDirectory() as folder, chdir(EXAMPLES):
        model = f"{folder}/model.json"
        _printed(f"frequency fit sweep.csv -o {model}")
        for line in PRINTING_JSON:
            command = re.match(r"frequency plan|\w+", line)[0]
            yield from _paths(f"{command} ", json.loads(_printed(line.format(model=model))))
    for cause in CAUSES:
        ranks = () if cause in ("network", "overlap") else (1,)
        for finding in findings(simulate(Fault(cause, ranks, 0.4, 40), steps=100)[1]):
            yield from _paths(f"the evidence of {cause} ", msgspec.to_builtins(finding.evidence))


def _printed(line):
    return CliRunner().invoke(lines.jitterscope, line.split(), catch_exceptions=False).stdout


def _paths(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _paths(f"{path}.{key}", None if key in KEYED_BY_DATA else inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths(f"{path}[]", inner)


def _feed(url):
    """Jobs that have not ended: two with an open finding each, and a server."""
    for cause in ("thermal", "experts"):
        captures = simulate(Fault(cause, (1,), 0.4, 40), steps=100, job=cause)[1]
        send(url, [batch for batch in batches(captures, 500) if not batch.ends_source])
    with suppress(ImportError):  # 0.1.0 knew no servers
        from jitterscope.collectors.simulator.server import Fleet, ServerScenario

        fleet = Fleet(ServerScenario("served", replicas=2, declared=True))
        send(url, [batch for _, some in islice(live(fleet, 1e9), 20) for batch in some])
        until(lambda: b"jitterscope_replica_cost_ratio{" in call(f"{url}/metrics")[2])
    until(lambda: len(api(url, "findings")) == 2)


def _metrics(url):
    for family in text_string_to_metric_families(call(f"{url}/metrics")[2].decode()):
        if family.name.startswith("jitterscope_"):
            yield f"metric {family.name} is a {family.type}"
            yield from (f"metric {one.name} has {label}" for one in family.samples for label in one.labels)


def daemon():
    freeze = mock.patch.object(web.Application, "freeze", autospec=True, side_effect=web.Application.freeze)
    with TemporaryDirectory() as folder, freeze as frozen, embedded(Path(folder)) as running:
        _feed(running.url)
        yield from _metrics(running.url)
        finding = api(running.url, "findings")[0]
        for route in frozen.call_args[0][0].router.routes():
            yield f"route {route.method} {(path := route.resource.canonical)}"
            if (
                path.startswith("/api/")
                and route.method != "HEAD"
                and not path.endswith(("batches", "trace"))
            ):
                asked = path.format(id=finding["id"]) + "?job=thermal" * path.endswith("runs")
                status, _, body = call(running.url + asked, method=route.method)
                yield from _paths(f"answer of {path} ", json.loads(body) if status == 200 else None)


@contextmanager
def _agent(folder, url):
    words = ["agent", "--to", url, "--ring-dir", folder, "--listen", "127.0.0.1:0", "--no-telemetry"]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[1] for line in process.stderr if (found := re.search(r"on (\S+)/metrics", line)))
        finally:
            process.kill()


def agent():
    with (
        TemporaryDirectory() as folder,
        embedded(Path(folder, "data")) as running,
        _agent(folder, running.url) as url,
    ):
        yield from _metrics(url)
        yield from (f"route GET {path}" for path in ("/metrics", "/healthz") if call(url + path)[0] == 200)


def worker(brokers, prefix):
    words = ["--kafka", brokers, "--kafka-prefix", prefix, "--kafka-partitions", "1"]
    with TemporaryDirectory() as folder, serve_process(Path(folder, "data"), *words) as process:
        until(lambda: call(f"{process.url}/readyz")[0] == 200)
        _feed(process.url)
        until(lambda: b"jitterscope_finding_open{" in call(f"{process.url}/metrics")[2])
        yield from _metrics(process.url)


def chart():
    yield from _paths("", yaml.safe_load((ROOT / "helm/values.yaml").read_text()))
    rules = yaml.safe_load((ROOT / "helm/rules/jitterscope.yaml").read_text())
    yield from (
        f"alert {one['alert']}" for group in rules["groups"] for one in group["rules"] if "alert" in one
    )


WITHOUT_KAFKA = [python, flags, fields, daemon, agent, chart]


def facts(part, *arguments):
    return {f"{part.__name__}: {fact}" for fact in part(*arguments) if not re.search(LEFT_OUT, fact)}


def released(but=None):
    return {line for path in HERE.glob("*.txt") if path != but for line in path.read_text().splitlines()}


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, Broker(Path(scratch)) as broker:
        today = facts(worker, broker.address, "jitterscope").union(*map(facts, WITHOUT_KAFKA))
    target = HERE / f"{jitterscope.__version__}.txt"
    target.write_text("".join(f"{line}\n" for line in sorted(today - released(but=target))))
