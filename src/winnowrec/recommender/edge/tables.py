"""Results by position, as tables in the caller's ids."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks
from pandas.arrays import ArrowStringArray

from winnowrec.core.metrics import Lists
from winnowrec.data.ids import Ids
from winnowrec.recommender.edge.requests import Audience, Filters
from winnowrec.recommender.lists.routing import SOURCES

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender

Column: TypeAlias = np.ndarray | ExtensionArray

_BLOCK_ROWS = 200_000  # rows of a block of lists
_SOURCES = pa.array(SOURCES, pa.large_string())
_TEXT = pd.StringDtype("pyarrow", np.nan)
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


class Job(NamedTuple):
    """One block of `recommend`, with all that another process needs beside the model."""

    asked: Audience
    integer: bool
    """Whether the users' ids are returned as integers."""
    k: int
    filters: Filters
    show: list[str]


def jobs(
    model: "Recommender", asked: Audience, k: int, filters: Filters, show: list[str]
) -> Iterator[Job]:
    integer = integer_ids(model.users, asked.labels, asked.known)
    size = max(1, _BLOCK_ROWS // max(k, 10))
    for rows in list(model.scorer.blocks(len(asked), size)) or [slice(0, 0)]:
        yield Job(asked.select(rows), integer, k, filters.select(rows), show)


def block_frame(model: "Recommender", job: Job) -> pd.DataFrame:
    """The lists of one block of users."""
    lists, source = model.router.lists(job.asked, job.k, job.filters)
    if job.integer == model.users.integer and job.asked.known.min(initial=0) >= 0:
        users = id_column(model.users, job.asked.known[lists.row])
    else:
        users = id_column(Ids(job.asked.labels, job.integer), lists.row)
    columns = {
        "user": users,
        "item": id_column(model.items, lists.item),
        "rank": lists.rank + 1,
        "score": lists.score,
        "source": _taken(_SOURCES, source[lists.row]),
    }
    return frame(columns, model.attributes(lists.item, job.show))


def neighbours_frame(
    names: tuple[str, str],
    ids: Ids,
    targets: np.ndarray,
    lists: Lists,
    shown: Mapping[str, pa.Array],
) -> pd.DataFrame:
    """The lists of `similar` or `people`, which hold ids of the same kind as their targets."""
    columns = {
        names[0]: id_column(ids, targets[lists.row]),
        names[1]: id_column(ids, lists.item),
        "rank": lists.rank + 1,
        "score": lists.score,
    }
    return frame(columns, shown)


def frame(columns: Mapping[str, Column], shown: Mapping[str, pa.Array]) -> pd.DataFrame:
    """A result with attributes after its own columns. One of the same name gets `item_` first."""
    # The usual constructor's checks would take a sixth of the time of one user's list.
    blocks = [
        (cells[None] if isinstance(cells, np.ndarray) else cells, np.array([place]))
        for place, cells in enumerate(columns.values())
    ]
    rows, names = pd.RangeIndex(len(columns["rank"])), _header(*columns).copy(deep=True)
    own, attributes = create_dataframe_from_blocks(blocks, rows, names), {}
    for name, cells in shown.items():
        while name in columns or name in attributes:
            name = f"item_{name}"
        attributes[name] = cells.to_pandas(types_mapper=_NULLABLE.get)
    return pd.concat([own, pd.DataFrame(attributes, copy=False)], axis=1) if shown else own


@cache
def _header(*names: str) -> pd.Index:
    return pd.Index(names, dtype=_TEXT)


def integer_ids(ids: Ids, labels: list[str], found: np.ndarray) -> bool:
    """Whether labels, at these positions among the model's ids, can be returned as integers."""
    if not ids.integer or (found >= 0).all():
        return ids.integer
    return Ids([], True).union(Ids([labels[at] for at in np.flatnonzero(found < 0)])).integer


def id_column(ids: Ids, at: np.ndarray) -> Column:
    """`ids.take` for a table: text stays in Arrow's storage, which is much the faster."""
    return ids.take(at) if ids.integer else _taken(ids.arrow, at)


def _taken(texts: pa.Array, at: np.ndarray) -> Column:
    return ArrowStringArray(pc.call_function("take", [texts, at]), dtype=_TEXT)
