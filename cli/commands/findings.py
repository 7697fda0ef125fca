"""`jitterscope findings`, `findings accept` and `findings trace`"""

import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import click

from jitterscope.cli import options, output, remote
from jitterscope.cli.groups import Group
from jitterscope.cli.paths import CONVERTED, check_paths
from jitterscope.events.text import dated, printable

if TYPE_CHECKING:
    from jitterscope.processors.finding import Finding


class _Findings(Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """An option that is given before the subcommand's name is passed on, if the subcommand has it."""
        name, command, words = super().resolve_command(ctx, args)
        shared = [str(one.name) for one in command.params] if command else []
        return name, command, [*options.as_typed(*shared), *words]


@click.group(cls=_Findings, invoke_without_command=True, subcommand_metavar="[accept ID | trace ID]")
@click.option("--job", metavar="NAME", help="Only the findings of this job.")
@click.option("--host", metavar="NAME", help="Only those that blame this host.")
@click.option("--cause", metavar="CAUSE", help="Only those with this cause, such as thermal.")
@click.option("--state", metavar="STATE", help="Only open, recovered, accepted or ended ones.")
@remote.since
@remote.limit
@click.option("--after", metavar="NEXT", help="Go on where an answer with --limit ended.")
@click.option(
    "--order",
    metavar="ORDER",
    show_default="job",
    help="By job and then time, or newest first: job or newest.",
)
@options.json
@remote.api_options
def findings(json: bool, api: remote.Api, **filters: str | int | None) -> None:
    """List a daemon's findings, the open ones first.

    \b
    Examples:
      jitterscope findings --from http://127.0.0.1:9470
      jitterscope findings --host node-7 --since 30d
      jitterscope findings --order newest --limit 20
    """
    if click.get_current_context().invoked_subcommand:
        return None
    import msgspec

    from jitterscope.processors.finding import Finding

    class Answer(msgspec.Struct):
        findings: list[Finding]
        next: str | None = None

    body, answer = api.call("GET", "/api/v1/findings", Answer, **filters)  # each is a parameter of the route
    if json:
        return remote.write_json(body)
    found = sorted(answer.findings, key=lambda one: one.state != "open")
    output.say("\n\n".join(map(_describe, found)) or "No findings.")
    if answer.next:
        output.tell(f"There are more: add --after {answer.next}")
    return None


@findings.command
@click.argument("id")
@remote.api_options
@options.json
def accept(id: str, api: remote.Api, json: bool) -> None:
    """Take an open finding as the new normal, ending its alert.

    ID is the finding's, as `jitterscope findings` lists it.

    \b
    Example:
      jitterscope findings accept 60e23910fca87f27
    """
    from jitterscope.processors.finding import Finding

    body, finding = api.call("POST", _route(id, "accept"), Finding)
    if json:
        remote.write_json(body)
    else:
        output.say(printable(f"Accepted {finding.id} as the new normal of job {finding.job}."))


@findings.command
@click.argument("id")
@options.output(
    "path", required=True, help="Where to write the trace, which is zipped if its name ends in .gz."
)
@remote.api_options
def trace(id: str, path: Path, api: remote.Api) -> None:
    """Save the steps around a finding's onset as a trace.

    ID is the finding's, as `jitterscope findings` lists it. Perfetto opens the trace, and `analyze` reads it.

    \b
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


def _route(finding_id: str, action: str) -> str:
    return f"/api/v1/findings/{quote(finding_id.strip(), safe='', errors='replace') or '-'}/{action}"


def _describe(finding: "Finding") -> str:
    head = f"{finding.id}  {finding.state}  {finding.kind} ({finding.cause})  job {finding.job}"
    head += f"  {when}" if (when := dated(finding.start_ns)) else ""
    body = [finding.summary, *([finding.advice] if finding.state == "open" else [])]
    wrapper = textwrap.TextWrapper(
        max(40, shutil.get_terminal_size().columns),
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join([printable(head), *(wrapper.fill(printable(text)) for text in body if text)])
