"""A finding as a message that Slack takes."""

import html
from urllib.parse import quote, urlencode

import msgspec

from jitterscope.events.text import duration, printable
from jitterscope.processors.finding import Finding

_CLOSINGS = {"recovered": "Recovered", "accepted": "Accepted as the new normal", "ended": "Ended"}


def link(page_url: str, finding: Finding) -> str:
    return f"{page_url}/?{urlencode({'job': finding.job, 'finding': finding.id}, quote_via=quote)}"


def message(finding: Finding, page_url: str) -> bytes:
    """Slack reads `<`, `>` and `&` as links and mentions, and other marks as styles unless `mrkdwn` is false."""
    if finding.state == "open":
        lines = [f"{finding.kind.capitalize()} in {finding.job}: {finding.summary}", finding.advice]
    else:
        lines = [
            f"{_CLOSINGS[finding.state]}: the {finding.kind} in {finding.job}. {finding.summary}",
            f"It cost {duration(finding.lost_gpu_ns)} of GPU time. {finding.advice}",
        ]
    text = "\n".join(
        [*(html.escape(printable(line), quote=False) for line in lines), link(page_url, finding)]
    )
    return msgspec.json.encode({"text": text, "mrkdwn": False, "finding": finding})
