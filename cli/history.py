"""The options of `serve` for the history, and for posting findings."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jitterscope.cli import parse
from jitterscope.cli.options import option_with_variable, together

if TYPE_CHECKING:
    from jitterscope.daemon.history.retention import Retention
    from jitterscope.daemon.notify.webhook import Webhook


_SIZE = parse.SIZE.within("1MB")


def _wait_ns(text: str) -> int:
    return 0 if re.fullmatch(r"\s*0\s*[smh]?\s*", text) else parse.duration_ns(text)


def _page_url(text: str) -> str:
    """
    >>> _page_url(" https://gpu.example/jitterscope/ ")
    'https://gpu.example/jitterscope'
    """
    from jitterscope.daemon.notify.webhook import is_web_address

    url = text.strip().rstrip("/")
    if not is_web_address(url) or re.search(r"""[?#@<>|"'`\\]""", url):
        raise click.BadParameter("is no plain address; write it like https://jitterscope.example.com")
    return url


@dataclass(frozen=True)
class Keeping:
    keep_ns: int
    history_bytes: int
    evidence_bytes: int

    def retention(self) -> "Retention":
        from jitterscope.daemon.history.retention import Retention

        return Retention(self.keep_ns, self.history_bytes, self.evidence_bytes)


history_options = together(
    "keeping",
    Keeping,
    option_with_variable(
        "--keep-history",
        "keep_ns",
        default="90d",
        type=parse.NANOSECONDS.within("1s"),
        help="How long findings and runs are kept.",
    ),
    option_with_variable(
        "--max-history",
        "history_bytes",
        default="2GiB",
        type=_SIZE,
        help="The most disk space for findings and runs.",
    ),
    option_with_variable(
        "--max-evidence",
        "evidence_bytes",
        default="512MiB",
        type=_SIZE,
        help="The most disk space for findings' traces and runs' steps.",
    ),
)


@dataclass(frozen=True)
class Notifying:
    webhook_file: Path | None
    after_ns: int
    public_url: str | None

    def webhook(self) -> "Webhook | None":
        from jitterscope.daemon.notify.webhook import Webhook

        return Webhook.read(self.webhook_file, self.after_ns) if self.webhook_file else None


notification_options = together(
    "notifying",
    Notifying,
    option_with_variable(
        "--webhook-file", type=parse.FILE, help="Holds a URL to post findings to, such as Slack's."
    ),
    option_with_variable(
        "--webhook-after",
        "after_ns",
        metavar="TIME",
        default="1m",
        type=_wait_ns,
        help="Post a finding once it has been open this long.",
    ),
    option_with_variable(
        "--public-url",
        metavar="URL",
        show_default="the address of --listen",
        type=_page_url,
        help="Where people reach the live page, for the links in posts and alerts.",
    ),
)
