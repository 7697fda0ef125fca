"""The runbook as a page, so that an alert's link to it works wherever the daemon can be reached."""

import re
from functools import cache
from importlib.resources import files
from itertools import pairwise

from jitterscope.analysis.page.frame import frame

_STYLE = """
main { max-width: 52rem; margin: 0 auto; padding: 1rem; }
a { color: var(--accent); }
h3:target { color: var(--accent); }
table { border-collapse: collapse; }
th, td { border-top: 1px solid var(--line); padding: .4rem .8rem .4rem 0; text-align: left; vertical-align: top; }
td:first-child { white-space: nowrap; }
pre { overflow-x: auto; }
"""


@cache
def runbook_page() -> bytes:
    from markdown_it import MarkdownIt

    text = (files("jitterscope.daemon.web") / "runbook.md").read_text("utf-8")
    text = re.sub(r"\[([^\]]+)\]\((?!#|https?:)[^)]*\)", r"\1", text)  # the other docs are not served
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(text)
    for token, title in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-"))
    body = markdown.renderer.render(tokens, markdown.options, {})
    return frame("jitterscope runbook", f"<main>{body}</main>", _STYLE, "").encode()
