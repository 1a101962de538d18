"""Results by position, as tables in the caller's ids."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from winnowrec.core.metrics import Lists
from winnowrec.data.ids import Ids
from winnowrec.recommender.requests import Audience, Filters
from winnowrec.recommender.routing import SOURCES

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender

_BLOCK_ROWS = 200_000  # rows of a block of lists
_SOURCES = pd.Index(SOURCES, dtype=str).array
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
    columns = {
        "user": id_column(Ids(job.asked.labels, job.integer), lists.row),
        "item": id_column(model.items, lists.item),
        "rank": lists.rank + 1,
        "score": lists.score,
        "source": _SOURCES.take(source[lists.row]),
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


def frame(columns: dict[str, object], shown: Mapping[str, pa.Array]) -> pd.DataFrame:
    """A result with attributes after its own columns. One of the same name gets `item_` first."""
    for name, cells in shown.items():
        while name in columns:
            name = f"item_{name}"
        columns[name] = cells.to_pandas(types_mapper=_NULLABLE.get)
    return pd.DataFrame(columns, copy=False)


def integer_ids(ids: Ids, labels: list[str], found: np.ndarray) -> bool:
    """Whether labels, at these positions among the model's ids, can be returned as integers."""
    if not ids.integer or (found >= 0).all():
        return ids.integer
    return Ids([], True).union(Ids([labels[at] for at in np.flatnonzero(found < 0)])).integer


def id_column(ids: Ids, at: np.ndarray) -> np.ndarray | ExtensionArray:
    """`ids.take` for a table: text stays in pandas' own storage, which is much the faster."""
    return ids.take(at) if ids.integer else ids.labels.array.take(at)
