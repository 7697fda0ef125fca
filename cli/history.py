"""The options of `serve` for the history, and for posting findings."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from jitterscope.cli import parse
from jitterscope.cli.declare import option
from jitterscope.events.errors import InputError

if TYPE_CHECKING:
    from jitterscope.daemon.history.retention import Retention
    from jitterscope.daemon.notify.webhook import Webhook

_history = partial(option, heading="History", variable=True)
_posting = partial(option, heading="Notifications", variable=True)
_SIZE = parse.within(parse.size_bytes, "1MB")


def _wait_ns(text: str, name: str) -> int:
    return 0 if re.fullmatch(r"\s*0\s*[smh]?\s*", text) else parse.duration_ns(text, name)


def _page_url(text: str, name: str) -> str:
    """
    >>> _page_url(" https://gpu.example/jitterscope/ ", "--public-url")
    'https://gpu.example/jitterscope'
    """
    from jitterscope.daemon.notify.webhook import is_web_address

    url = text.strip().rstrip("/")
    if not is_web_address(url) or re.search(r"""[?#@<>|"'`\\]""", url):
        raise InputError(f"{name} is no plain address; write it like https://jitterscope.example.com")
    return url


@dataclass(frozen=True)
class Keeping:
    keep_ns: Annotated[
        int,
        _history(
            "--keep-history",
            "TIME",
            "How long findings and runs are kept.",
            default="90d",
            parse=parse.within(parse.duration_ns, "1s"),
        ),
    ]
    history_bytes: Annotated[
        int, _history("--max-history", "SIZE", "The most for findings and runs.", default="2GiB", parse=_SIZE)
    ]
    evidence_bytes: Annotated[
        int,
        _history(
            "--max-evidence",
            "SIZE",
            "The most for findings' traces and runs' steps.",
            default="512MiB",
            parse=_SIZE,
        ),
    ]

    def retention(self) -> "Retention":
        from jitterscope.daemon.history.retention import Retention

        return Retention(self.keep_ns, self.history_bytes, self.evidence_bytes)


@dataclass(frozen=True)
class Notifying:
    webhook_file: Annotated[
        Path | None,
        _posting("--webhook-file", "FILE", "Holds a URL to post findings to, such as Slack's.", type=Path),
    ]
    after_ns: Annotated[
        int,
        _posting(
            "--webhook-after",
            "TIME",
            "Post a finding once it has been open this long.",
            default="1m",
            parse=_wait_ns,
        ),
    ]
    public_url: Annotated[
        str | None,
        _posting(
            "--public-url",
            "URL",
            "Where people reach the live page, for the links in posts and alerts.",
            unset="the address of --listen",
            parse=_page_url,
        ),
    ]

    def webhook(self) -> "Webhook | None":
        from jitterscope.daemon.notify.webhook import Webhook

        return Webhook.read(self.webhook_file, self.after_ns) if self.webhook_file else None
