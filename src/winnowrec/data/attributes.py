"""The values in each column of an items table, and the attributes that they give an item."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from winnowrec.core.sparse import ones_at, scale_columns, scale_rows
from winnowrec.data.kinds import TEXT, Kind, folded, iso, join, measures, split

_RANGES = 10  # into which a column of numbers or times is cut


class Values(NamedTuple):
    """Which values each row of a column has."""

    matrix: csr_array
    """Rows by values, with a one for each value in a row's cell."""
    labels: pa.Array


class Features(NamedTuple):
    """Items by attributes, and the name of each attribute."""

    matrix: csr_array
    names: pd.Index


def as_text(column: pa.Array) -> pa.Array:
    """A column of any type as text, with `|` between the values of a list and null for a gap."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        values = as_text(column.flatten())
        sizes = pc.list_value_length(column).fill_null(0).to_numpy()
        column = join(np.repeat(np.arange(len(column)), sizes), values, len(column))
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    try:
        column = column.cast(TEXT)
    except pa.ArrowException:  # records and raw bytes
        cells = column.to_pylist()
        column = pa.array([c if c is None else json.dumps(c, default=str) for c in cells], TEXT)
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, ""), None, column)


def _coded(rows: np.ndarray, values: pa.Array, count: int) -> Values:
    coded = values.dictionary_encode()
    shape = count, len(coded.dictionary)
    return Values(ones_at(rows, coded.indices.to_numpy(), shape), coded.dictionary)


def values_of(cells: pa.Array, kind: Kind) -> Values:
    """The values that a filter can name, whatever their case and spacing. A text is one value."""
    if kind == Kind.TEXT:
        rows = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
        values = cells.drop_null()
    else:
        rows, values = split(cells)
    coded = values.dictionary_encode()
    spellings = coded.dictionary
    keys = folded(spellings)
    if kind in (Kind.NUMBER, Kind.TIME):
        numbers = pa.array(measures(spellings, kind), from_pandas=True)
        keys = pc.coalesce(numbers.cast(TEXT), keys)
    same = keys.dictionary_encode().indices.to_numpy()
    labels = spellings.take(np.unique(same, return_index=True)[1])
    return Values(ones_at(rows, same[coded.indices.to_numpy()], (len(cells), len(labels))), labels)


def _words(cells: pa.Array) -> Values:
    """Runs of letters and digits, in lower case. Each Chinese character is a word."""
    spaced = pc.replace_substring_regex(pc.utf8_lower(cells), r"[^\pL\pM\pN ]+|(\p{Han})", r" \1 ")
    return _coded(*split(spaced, " "), len(cells))


def ranges_of(cells: pa.Array, kind: Kind) -> list[Values]:
    """Ranges that hold equal shares of the items. Whole numbers may be codes, so they stay too."""
    rows, texts = split(cells)
    numbers = measures(texts, kind)
    rows, numbers = rows[~np.isnan(numbers)], numbers[~np.isnan(numbers)]
    labels = iso(numbers) if kind == Kind.TIME else pa.array(numbers).cast(TEXT)
    exact = _coded(rows, labels, len(cells))
    if len(exact.labels) <= _RANGES:
        return [exact]
    ordered = np.sort(numbers)
    lows = np.unique(ordered[np.arange(_RANGES) * len(ordered) // _RANGES])
    highs = np.append(ordered[np.searchsorted(ordered, lows[1:]) - 1], ordered[-1])
    ends = [
        iso(end).to_pylist() if kind == Kind.TIME else [f"{number:.15g}" for number in end]
        for end in (lows, highs)
    ]
    names = pa.array([f"{low} to {high}" for low, high in zip(*ends, strict=True)], TEXT)
    ranges = _coded(rows, names.take(np.searchsorted(lows, numbers, "right") - 1), len(cells))
    return [ranges, exact] if (numbers % 1 == 0).all() else [ranges]


def features_of(columns: Mapping[str, pa.Array], kinds: Mapping[str, Kind], count: int) -> Features:
    """Every row's attributes, each weighing `log(items / items that have it)`, at unit length."""
    blocks, names = [csr_array((count, 0), dtype=np.float32)], []
    for name, cells in columns.items():
        if kinds[name] == Kind.CONTROL:
            continue
        if kinds[name] in (Kind.NUMBER, Kind.TIME):
            found = ranges_of(cells, kinds[name])
        else:
            found = [_words(cells) if kinds[name] == Kind.TEXT else values_of(cells, kinds[name])]
        for matrix, labels in found:
            holders = np.bincount(matrix.indices, minlength=matrix.shape[1])
            kept = np.flatnonzero((holders > 1) & (holders < count))
            blocks.append(scale_columns(matrix[:, kept], np.log(count / holders[kept])))
            names += [f"{name}={label}" for label in labels.take(kept).to_pylist()]
    matrix = csr_array(hstack(blocks, format="csr")).sorted_indices()
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    return Features(
        scale_rows(matrix, 1 / np.where(lengths, lengths, 1)), pd.Index(names, dtype=str)
    )
