"""`jitterscope findings`, `findings accept` and `findings trace`"""

import shutil
import textwrap
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from jitterscope.cli import options, output, remote
from jitterscope.cli.declare import argument, command, group, option
from jitterscope.cli.paths import CONVERTED, check_paths
from jitterscope.events.text import printable

if TYPE_CHECKING:
    from jitterscope.processors.finding import Finding

_filter = partial(option, heading="Filters")
Id = Annotated[str, argument("ID", "The finding, as `jitterscope findings` lists it.")]


@dataclass(frozen=True)
class Filters:
    """Each field is a parameter of the route."""

    job: Annotated[str | None, _filter("--job", "NAME", "Only this job's.")]
    host: Annotated[str | None, _filter("--host", "NAME", "Only those that blame this host.")]
    cause: Annotated[str | None, _filter("--cause", "CAUSE", "Only those with this cause, such as thermal.")]
    state: Annotated[str | None, _filter("--state", "STATE", "Only open, recovered, accepted or ended ones.")]
    since: remote.Since
    limit: remote.Limit
    after: Annotated[str | None, option("--after", "NEXT", "Go on where an answer with --limit ended.")]
    order: Annotated[
        str | None,
        option("--order", "ORDER", "By job and then time, or newest first: job or newest.", unset="job"),
    ]


@group
def findings(filters: Filters, json: options.Json, api: remote.Api) -> None:
    """List a daemon's findings, the open ones first.

    Examples:
      jitterscope findings --from http://127.0.0.1:9470
      jitterscope findings --host node-7 --since 30d
      jitterscope findings --order newest --limit 20
    """
    import msgspec

    from jitterscope.processors.finding import Finding

    class Answer(msgspec.Struct):
        findings: list[Finding]
        next: str | None = None

    body, answer = api.call("GET", "/api/v1/findings", Answer, **asdict(filters))
    if json:
        return remote.write_json(body)
    found = sorted(answer.findings, key=lambda one: one.state != "open")
    print("\n\n".join(map(_describe, found)) or "No findings.")
    if answer.next:
        output.tell(f"There are more: add --after {answer.next}")
    return None


@command
def accept(id: Id, api: remote.Api, json: options.Json) -> None:
    """Take an open finding as the new normal, ending its alert.

    Example:
      jitterscope findings accept 60e23910fca87f27
    """
    from jitterscope.processors.finding import Finding

    body, finding = api.call("POST", _route(id, "accept"), Finding)
    if json:
        remote.write_json(body)
    else:
        print(printable(f"Accepted {finding.id} as the new normal of job {finding.job}."))


@command
def trace(
    id: Id,
    path: Annotated[
        Path, option("-o --output", "FILE", "It is zipped if its name ends in .gz.", type=Path, required=True)
    ],
    api: remote.Api,
) -> None:
    """Save the steps around a finding's onset as a trace.

    Perfetto opens it, and `analyze` reads it.

    Example:
      jitterscope findings trace 60e23910fca87f27 -o finding.json
    """
    import gzip
    import zlib

    from jitterscope.analysis.output import replacing

    check_paths([], (path, CONVERTED))
    answer = api.request("GET", _route(id, "trace"))
    try:
        text = gzip.decompress(answer)
    except (OSError, EOFError, zlib.error):
        raise api.not_understood() from None
    with replacing(path) as out:
        out.write(text)
    output.tell(f"Wrote {path}; open it at ui.perfetto.dev")


findings.add_command(accept)
findings.add_command(trace)
findings.subcommand_metavar = "[accept ID | trace ID]"


def _route(finding_id: str, action: str) -> str:
    return f"/api/v1/findings/{quote(finding_id.strip(), safe='', errors='replace') or '-'}/{action}"


def _describe(finding: "Finding") -> str:
    head = f"{finding.id}  {finding.state}  {finding.kind} ({finding.cause})  job {finding.job}"
    head += f"  {when}" if (when := remote.date(finding.start_ns)) else ""
    body = [finding.summary, *([finding.advice] if finding.state == "open" else [])]
    wrapper = textwrap.TextWrapper(
        max(40, shutil.get_terminal_size().columns),
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join([printable(head), *(wrapper.fill(printable(text)) for text in body if text)])
