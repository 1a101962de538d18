"""Results to standard output and notes to standard error. Users' text stays text in both."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from winnowrec.core.progress import stderr

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def _plain(text: str) -> str:
    """Spell out control characters and changes of direction, which a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def _stdout() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000
    return console


def note(text: str) -> None:
    """Tell the user something beside the result."""
    stderr.print(_plain(text))


def show(text: str = "") -> None:
    """Print a line of the result."""
    _stdout().print(_plain(text), soft_wrap=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, with floats to four places."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(_plain(column), overflow="fold")
    for row in rows:
        table.add_row(*(f"{v:.4f}" if isinstance(v, float) else _plain(str(v)) for v in row))
    _stdout().print(table)
