"""The tables of every report in the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from jitterscope.analysis import text
from jitterscope.events.text import printable


def table(
    columns: Sequence[str], rows: Iterable[Iterable[str | Text]], left: int = 1, styles: Iterable[str] = ()
) -> Table:
    """The first `left` columns hold text, and the rest numbers. No cell is read as markup. `styles` are by row."""
    made = Table(box=None, pad_edge=False, header_style="dim", show_header=any(columns), row_styles=[*styles])
    for index, header in enumerate(columns):
        made.add_column(
            header, justify="left" if index < left else "right", overflow="fold", no_wrap=index >= left
        )
    for row in rows:
        made.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    return made


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def details(rows: list[tuple[str, str]]) -> RenderableType:
    shown = table(["", ""], [(plain(label, "dim"), value) for label, value in rows], left=2)
    return Padding(shown, (0, 0, 1, 2), expand=False)


def section(content: text.Table, left: int = 1) -> list[RenderableType]:
    """A table under its title."""
    return [Text(content.title, "bold"), table(content.columns, content.rows, left), ""]
