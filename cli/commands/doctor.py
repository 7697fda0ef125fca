"""`jitterscope doctor`"""

import os
import shlex
from pathlib import Path

import click

from jitterscope.cli import options, output, remote
from jitterscope.events.text import printable


@click.command
@click.option(
    "--env", is_flag=True, help="Only print the shell lines that put the collector into CUDA programs."
)
@options.ring_dir
@options.json
@remote.to
@remote.tls_ca
def doctor(env: bool, ring_dir: Path | None, json: bool, url: str | None, tls_ca: Path | None) -> None:
    """Say what works on this machine, and how to mend the rest.

    Exits 0 whatever it finds. With --to it also tries that daemon.

    \b
    Examples:
      jitterscope doctor --to http://127.0.0.1:9470
      jitterscope doctor --env
    """
    from jitterscope.collectors.cupti.library import DEFAULT_RING_DIR, injection

    if env:
        folder = {"JITTERSCOPE_RING_DIR": str(ring_dir.absolute())} if ring_dir else {}
        for name, value in (injection(os.environ, output.warn) | folder).items():
            output.write(os.fsencode(f"export {name}={shlex.quote(value)}"))
        return

    import msgspec

    from jitterscope.daemon.agent.checks import check, checks
    from jitterscope.daemon.sending.client import Client

    def daemon() -> str:
        client = Client(str(url), tls_ca=tls_ca)
        client.request("GET", "/readyz")
        return f"{client.url} is ready"

    found = [*checks(ring_dir or DEFAULT_RING_DIR), *([check("daemon", daemon)] if url else [])]
    live = all(one.works for one in found if one.name in ("collector", "rings"))
    if json:
        report = {"schema": 1, "can_collect": live, "checks": [one._asdict() for one in found]}
        output.write(msgspec.json.encode(report))
        return
    for one in found:
        output.say(f"{'ok' if one.works else 'no':4}{one.name:11}{printable(one.detail)}")
    verdict = "can collect from live GPUs." if live else "cannot collect from live GPUs."
    output.say(f"\nThis machine {verdict} `analyze`, `serve`, `send` and `demo` need none of the above.")
