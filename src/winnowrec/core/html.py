"""Self-contained HTML pages."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

_LONGEST_TEXT = 120


def render(package: str, template: str, /, **values: object) -> str:
    """Fill one of a package's templates. Every value is escaped, so users' text stays text."""
    return _environment(package).get_template(template).render(values)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (package, "winnowrec.core")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "percent": _percent, "short": _short}
    return environment


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _short(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def small_table(title: str, rows: Mapping[str, object]) -> str:
    """A table of names and values, for a notebook. Everything in it is escaped."""
    return grid_table(title, (), rows.items())


def grid_table(
    title: str, columns: Sequence[str], rows: Iterable[Iterable[object]], note: str = ""
) -> str:
    """A table with a header, for a notebook. Floats get four places, and everything is escaped."""
    cells = [[_cell(value) for value in row] for row in rows]
    return render(
        "winnowrec.core", "table.html", title=title, columns=columns, rows=cells, note=note
    )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if type(value) is int else str(value)
