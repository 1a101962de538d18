"""Reading whole tables, lists of ids and lists of pairs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import pandas as pd
from scipy.sparse import sparray, spmatrix

from winnowrec.core.errors import DataError
from winnowrec.core.files import PathLike
from winnowrec.data.ids import Ids, encode, id_text
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.cells import read_id_cells
from winnowrec.data.io.columns import Options, candidates, id_parts, listed
from winnowrec.data.io.headerless import EMAIL, mostly
from winnowrec.data.io.sources import open_source
from winnowrec.data.pairs import Pairs, with_distrust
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
"""A path or glob, several paths, a database's URL, a pandas, Polars or Arrow table, a dict of
columns, or a SciPy matrix of users by items."""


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
    ids = tuple(map(table.name, id_parts(kind)))
    return Rows(table.frame(), ids, table.header)


def read_ids(source: Table, column_kind: str = "item", options: Options | None = None) -> list[str]:
    """The distinct ids of a list: one to a line, or the "item" or "user" column of a table."""
    table = open_source(source, column_kind, options or Options())
    cells = read_id_cells(table.columns()[column_kind], table.cell_of(column_kind))
    return cells.unique().to_pylist()


def filter_columns(source: Table, options: Options, users: Ids) -> tuple[str | None, str]:
    """The user column of a table of items, or None if it is for everyone, and its item column.

    Another column that holds e-mail addresses or mostly `users` is a question.
    """
    table = open_source(source, "item", options)
    named = options.user_col if options.user_col in table.names else None
    usual = candidates(table.names, "events", "user", replace(options, user_col=named))
    if found := [at for at in usual if at in table.unused and options.user_col != ""]:
        return table.names[found[0]], table.name("item")
    others = table.unused if options.user_col != "" else []
    for at, column in zip(others, table.read(others, 1) if others else [], strict=True):
        cells = [id_text(cell) or "" for cell in column[:200].to_pylist()]
        if mostly(cells, lambda cell: EMAIL.fullmatch(cell) or users.find([cell])[0] >= 0):
            raise DataError(
                f"{table.where}: column {listed([table.names[at]])} may hold users. Add --user-col "
                f"{table.names[at]!r} if each has their own items, or --user-col '' if not."
            )
    return None, table.name("item")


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
        ties = TieTable(source, options, whole=strict)
        users, ends = encode(ties.ids, all(ties.integer))
        edges = ties.merged(users, ends[0], ends[1], mutual=False)
        items, report = users, ties.report()
        events = Interactions.of(edges.source, edges.target, (len(users),) * 2, row=edges.row)
        events = with_distrust(events, ties.distrust)
    else:
        table = EventTable(source, options, strict, whole=strict)
        users, (user,) = encode(table.ids[:1], table.integer[0])
        (items, events), report = table.gathered(users, user), table.report()
    if report.rows:
        log.info("\n".join(report.lines("pair")))
    return Pairs.among(users, items, events)
