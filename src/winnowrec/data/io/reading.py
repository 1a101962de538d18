"""Reading whole tables, lists of ids and lists of pairs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import pandas as pd

from winnowrec.core.files import PathLike
from winnowrec.data import rules
from winnowrec.data.ids import encode
from winnowrec.data.io.cells import read_cells
from winnowrec.data.io.columns import Options, id_parts
from winnowrec.data.io.sources import open_source
from winnowrec.data.pairs import Pairs
from winnowrec.data.report import Fate

log = logging.getLogger(__name__)


class ArrowStream(Protocol):
    """A table that Arrow can read, as those of Polars and PyArrow are."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Table: TypeAlias = PathLike | pd.DataFrame | ArrowStream | Mapping[str, Sequence[object]]
"""A path, a pandas, Polars or Arrow table, or a dict of columns."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A table with all its columns. Data row n is at position n - 1 of `frame`."""

    frame: pd.DataFrame
    id_columns: tuple[str, str]
    header: bool


def read_rows(source: Table, kind: str = "events", options: Options | None = None) -> Rows:
    """Every data row of a table, with all its columns. Cells of a text file stay text.

    Args:
        source: A path or a table.
        kind: "events" or "social".
        options: How to read it.
    """
    table = open_source(source, kind, options or Options())
    first, second = (table.names[table.parts[part]] for part in id_parts(kind))
    return Rows(table.frame(), (first, second), table.header)


def read_ids(source: Table, column_kind: str = "item") -> list[str]:
    """The distinct ids of a list: one to a line, or the "item" or "user" column of a table."""
    cells = read_cells(open_source(source, column_kind, Options()), column_kind)
    return cells.ids[0].unique().to_pylist()


def read_pairs(source: Table, kind: str, options: Options) -> Pairs:
    """The "events" or "social" rows of a history or an update, which may have no rows at all.

    Args:
        source: A path or a table.
        kind: "events" or "social". The items of a social table are the friends.
        options: How to read it.
    """
    rules.check_filters(options.min_rating, None)
    table = open_source(source, kind, options)
    cells = read_cells(table, kind)
    fate = rules.judge_values(table, cells, None if kind == "social" else options.min_rating)
    if kind == "social":
        left, (first, second) = encode(cells.ids, all(cells.integer))
        right = left
        fate[first == second] = Fate.SELF_LINK
    else:
        left, (first,) = encode(cells.ids[:1], cells.integer[0])
        right, (second,) = encode(cells.ids[1:], cells.integer[1])
    edges, rows = rules.merge(first, second, fate)
    events = rules.with_columns(edges, rows, cells, (len(left), len(right)))
    if len(edges) < len(fate):
        log.info("\n".join(rules.table_report(table, rows, events.rating).lines("pair")))
    return Pairs.among(left, right, events)
