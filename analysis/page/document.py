"""The page as one file of HTML."""

from pathlib import Path

from jitterscope import __version__
from jitterscope.analysis.output import replacing
from jitterscope.analysis.page.content import Content
from jitterscope.analysis.page.frame import asset, frame, script_data


def document(content: Content | None = None) -> bytes:
    """With no content it is the live page, which asks the daemon for it."""
    live = content is None
    body = asset("page/page.html").format(data=script_data(content), version=__version__)
    script = asset("page/page.js", "page/live.js") if live else asset("page/page.js")
    return frame("jitterscope", body, asset("page/page.css"), script, live=live).encode()


def write(content: Content, path: Path) -> None:
    with replacing(path) as out:
        out.write(document(content))
