"""Results by position, as tables in the caller's ids."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from winnowrec.core.metrics import Lists
from winnowrec.data.ids import Ids
from winnowrec.data.kinds import TEXT
from winnowrec.recommender.lists.engine import MARKS
from winnowrec.recommender.lists.request import Request
from winnowrec.recommender.snapshot import Snapshot

if _HAS_BLOCKS := int(pd.__version__.partition(".")[0]) >= 3:
    from pandas.api.internals import create_dataframe_from_blocks

_BLOCK_ROWS = 200_000  # rows of a block of lists
_FEW_IDS = 100  # up to these, a new column is quicker to make than to take
_MARKS = Ids(MARKS)
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


class Job(NamedTuple):
    """One block of `recommend`, with all that another process needs beside the model."""

    request: Request
    users: Ids | None
    """The audience's ids, unless the model has them all."""
    show: list[str]


def jobs(model: Snapshot, labels: list[str], request: Request, show: list[str]) -> Iterator[Job]:
    users = given_ids(model.users, labels) if np.count_nonzero(request.audience.known < 0) else None
    size = max(1, _BLOCK_ROWS // max(min(request.k, len(model.items)), 10))
    for rows in model.scorer.blocks(len(labels), size):
        yield Job(request.select(rows), users and Ids(labels[rows], users.integer), show)


def lists_frame(model: Snapshot, job: Job) -> pd.DataFrame:
    """The lists of one block of users."""
    lists, source = model.engine.recommend(job.request)
    known = job.request.audience.known
    users = (job.users, lists.row) if job.users else (model.users, known[lists.row])
    ids = {"user": users, "item": (model.items, lists.item)}
    return frame(ids, lists, source[lists.row], model.attributes(lists.item, job.show))


def frame(
    ids: Mapping[str, tuple[Ids, np.ndarray]],
    lists: Lists,
    marks: np.ndarray | None = None,
    shown: Mapping[str, pa.Array] | None = None,
) -> pd.DataFrame:
    """The columns of ids, then `rank`, `score`, any `source`, and the items' attributes."""
    columns = {name: _id_column(*column) for name, column in ids.items()}
    columns |= {"rank": lists.rank + 1, "score": lists.score}
    if marks is not None:
        few = len(marks) <= _FEW_IDS
        columns["source"] = _sources(*marks.tolist()).copy() if few else _id_column(_MARKS, marks)
    for name, cells in (shown or {}).items():
        columns[free_name(name, columns)] = cells.to_pandas(types_mapper=_NULLABLE.get).array
    index = pd.RangeIndex.from_range(range(len(lists.row)))
    if not _HAS_BLOCKS:
        return pd.DataFrame(columns, index, copy=False)
    # The constructor's checks, and a new index of text, take as long as one user's ranking.
    header, places = _layout(*columns)
    blocks = [cells[None] if isinstance(cells, np.ndarray) else cells for cells in columns.values()]
    placed = zip(blocks, places.copy(), strict=True)
    return create_dataframe_from_blocks(placed, index, header.view())


@lru_cache(64)
def _sources(*marks: int) -> Any:
    return _id_column(_MARKS, np.array(marks, np.int64))


@cache
def _layout(*names: str) -> tuple[pd.Index, np.ndarray]:
    return pd.Index(names), np.arange(len(names))[:, None]


def free_name(attribute: str, columns: Mapping[str, Any]) -> str:
    """The attribute's name in a result. One that the result has already gets `item_` first."""
    return free_name(f"item_{attribute}", columns) if attribute in columns else attribute


def given_ids(ids: Ids, labels: list[str]) -> Ids:
    """The caller's labels, as integers if the model's ids are and these can be."""
    labels, integer = ids.spelled(labels), ids.integer
    if integer and len(new := np.flatnonzero(ids.find(labels) < 0)):
        integer = Ids([], True).union(Ids([labels[at] for at in new])).integer
    return Ids(labels, integer)


def _id_column(ids: Ids, at: np.ndarray) -> Any:
    if ids.integer:
        return ids.take(at)
    labels = ids.labels.array
    if len(at) <= _FEW_IDS and isinstance(labels, pd.arrays.ArrowStringArray):
        return type(labels)(pa.chunked_array([ids.take(at)], TEXT), dtype=labels.dtype)
    return labels.take(at)
