"""Reading whole tables, lists of ids and lists of pairs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import pandas as pd
from scipy.sparse import sparray, spmatrix

from winnowrec.core.files import PathLike
from winnowrec.data.ids import encode
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.cells import read_cells
from winnowrec.data.io.columns import Options, id_parts
from winnowrec.data.io.sources import open_source
from winnowrec.data.pairs import Pairs
from winnowrec.data.tables import EventTable, TieTable

log = logging.getLogger(__name__)


class ArrowStream(Protocol):
    """A table that Arrow can read, as those of Polars and PyArrow are."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class LazyTable(Protocol):
    """A query that gives a table, as a Polars LazyFrame does."""

    def collect(self) -> Any: ...


Table: TypeAlias = (
    PathLike
    | Sequence[PathLike]
    | pd.DataFrame
    | ArrowStream
    | LazyTable
    | Mapping[str, Sequence[object]]
    | sparray
    | spmatrix
)
"""A path or glob, several paths, a pandas, Polars or Arrow table, a dict of columns, or a SciPy
matrix of users by items."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A table with all its columns. Data row n is at position n - 1 of `frame`."""

    frame: pd.DataFrame
    id_columns: tuple[str, ...]
    header: bool


def read_rows(source: Table, kind: str = "events", options: Options | None = None) -> Rows:
    """Every data row of a table, with all its columns. Cells of a text file stay text.

    Args:
        source: A path or a table.
        kind: "events", "social" or "items". An items table has one id column.
        options: How to read it.
    """
    table = open_source(source, kind, options or Options())
    ids = tuple(table.names[table.parts[part]] for part in id_parts(kind))
    return Rows(table.frame(), ids, table.header)


def read_ids(source: Table, column_kind: str = "item", options: Options | None = None) -> list[str]:
    """The distinct ids of a list: one to a line, or the "item" or "user" column of a table."""
    options = options or Options()
    cells = read_cells(open_source(source, column_kind, options), column_kind, options)
    return cells.ids[0].unique().to_pylist()


def read_pairs(
    source: Table,
    kind: str,
    options: Options,
    reading: Mapping[str, Any] | None = None,
    *,
    strict: bool = False,
) -> Pairs:
    """The "events" or "social" rows of a history or an update, which may have no rows at all.

    How the table was read is logged.

    Args:
        source: A path or a table.
        kind: "events" or "social". The items of a social table are the friends.
        options: How to read it.
        reading: How the model's data was read. It decides what `options` leave open.
        strict: Refuse even a table of bare pairs if the model's rules need its ratings or types.
    """
    # A model whose reading is unknown has no event types.
    options = options.after({"event_types": [], "goal": [], **options.earlier, **(reading or {})})
    if kind == "social":
        ties = TieTable(source, options)
        users, ends = encode(ties.cells.ids, all(ties.cells.integer))
        edges = ties.merged(ends[0], ends[1], mutual=False)
        items, report = users, ties.report()
        events = Interactions.of(edges.source, edges.target, (len(users),) * 2, row=edges.row)
    else:
        table = EventTable(source, options, strict)
        users, (user,) = encode(table.cells.ids[:1], table.cells.integer[0])
        items, events = table.gathered(users, user)
        report = table.report(events)
    if report.rows:
        log.info("\n".join(report.lines("pair")))
    return Pairs.among(users, items, events)
