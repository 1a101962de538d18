"""Columns as Arrow arrays, whatever they came from."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.data.ids import decoded, id_text, ids_text, is_text

Column: TypeAlias = pa.ChunkedArray
Place: TypeAlias = Callable[[int], str]
"""Names the cell at a position of a column, for a message. It may read the file again."""


def to_arrow(values: Any) -> pa.Array:
    """A list or pandas column as Arrow. One of mixed types becomes text."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        column = pa.array([id_text(v) or (None if pd.isna(v) is True else str(v)) for v in values])
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def as_text(column: pa.Array) -> pa.Array:
    """Cells of any type, as a CSV file holds them."""
    if column.type == pa.uuid():
        return ids_text(column)
    if pa.types.is_timestamp(column.type) and column.type.tz:
        # As UTC, since Arrow looks any zone up in the system's database, which may be missing.
        clock = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(clock, "Z", "")
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists, records and raw bytes
        values = column.to_pylist()
        return pa.array([v if v is None else json.dumps(v, default=str) for v in values], "str")


def joined(chunks: Sequence[pa.Array]) -> Column:
    """Chunks as one column, in a type that holds them all, or else as text."""
    chunks = [c.cast(pa.string()) if is_text(c.type) else c for c in map(decoded, chunks)]
    try:
        types = [pa.schema({"": kind}) for kind in {c.type for c in chunks} or {pa.string()}]
        kind = pa.unify_schemas(types, promote_options="permissive")[0].type
        return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
    except pa.ArrowException:
        return each(as_text, chunks)


def each(to_text: Callable[[pa.Array], pa.Array], column: Column | Sequence[pa.Array]) -> Column:
    """A column of text, made a chunk at a time."""
    return pa.chunked_array(list(map(to_text, getattr(column, "chunks", column))), pa.string())


def mask(flags: pa.Array | Column) -> np.ndarray:
    """Booleans for NumPy, with false for null."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)
