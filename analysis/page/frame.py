"""What every page of HTML shares: its head, colours and charts, and a policy under which it loads nothing else."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from html import escape
from importlib.resources import files

import msgspec

from jitterscope.events.text import printable


def frame(
    title: str, body: str, style: str, script: str, *, live: bool = False, inline_styles: bool = False
) -> str:
    """A `live` page may ask its own server, and with `inline_styles` elements may have a `style`."""
    style = asset("page/uplot/uPlot.min.css", "page/theme.css", "page/chart.css") + style
    # A report is a copy of uPlot, so it carries uPlot's licence.
    library = f"/* uPlot\n{asset('page/uplot/LICENSE')}*/\n{asset('page/uplot/uPlot.iife.min.js')}"
    script = f'"use strict";\n{library}{asset("page/dom.js", "page/plots.js", "page/chart.js")}{script}'
    theme = asset("page/theme.js")
    styles = "'unsafe-inline'" if inline_styles else _hashed(style)
    # Only our own scripts may run, even if a name should one day get in as markup.
    policy = (
        f"default-src 'none'; script-src {_hashed(theme)} {_hashed(script)}; style-src {styles}; img-src data:; "
        f"base-uri 'none'; form-action 'none'; connect-src '{'self' if live else 'none'}'"
    )
    return asset("page/frame.html").format(
        policy=policy, title=text(title), style=style, theme=theme, body=body, script=script
    )


def asset(*names: str) -> str:
    """The text of files that lie under `analysis/`, joined."""
    return "".join((files("jitterscope.analysis") / name).read_text("utf-8") for name in names)


def text(value: object) -> str:
    """A stranger's text as markup."""
    return escape(printable(str(value)))


def script_data(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are markup."""
    head = "".join(f"<th>{header}</th>" for header in headers)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _hashed(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
