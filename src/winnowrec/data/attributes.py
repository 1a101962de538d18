"""The kind of each column of an items table, and the attributes that its cells give an item."""

import json
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from winnowrec.core.sparse import ones_at, scale_columns, scale_rows

TEXT = pa.large_string()
_RANGES = 10  # into which a column of numbers is cut
_SAMPLE = 20_000  # cells from which text is told from categories
_NUMBER = r"^[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d\d?)?$"  # not 007, nor a long code
_GAP_MARKS = ["na", "n/a", "nan", "null", "none", "-", "\\n"]
_CODE_NAME = re.compile(r"(^|[\W_])(?i:id|code)s?$|[a-z](Id|ID|Code)s?$")
_TEXT_NAME = re.compile(r"(item|product|movie|book)?[\W_]?(title|name|description)", re.IGNORECASE)


class Kind(StrEnum):
    """What a column holds."""

    CATEGORY = "category"
    TAGS = "tags"
    """Categories, of which an item may have several."""
    NUMBER = "number"
    TEXT = "text"
    CONTROL = "control"
    """The `available` column, which steers lists and says nothing of taste."""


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
        rows = np.repeat(np.arange(len(column)), sizes)
        rows = rows[values.is_valid().to_numpy(zero_copy_only=False)]
        starts = np.searchsorted(rows, np.arange(len(column) + 1))
        lists = pa.LargeListArray.from_arrays(starts, values.drop_null())
        column = pc.binary_join(lists, pa.scalar("|", TEXT))
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    try:
        column = column.cast(TEXT)
    except pa.ArrowException:  # records and raw bytes
        cells = column.to_pylist()
        column = pa.array([c if c is None else json.dumps(c, default=str) for c in cells], TEXT)
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, ""), None, column)


def without_gap_marks(cells: pa.Array) -> pa.Array:
    """Among numbers, `NA`, `null` and the like are empty cells. Elsewhere they may be names."""
    gaps = pc.is_in(pc.ascii_lower(cells), pa.array(_GAP_MARKS, TEXT))
    if not gaps.true_count:
        return cells
    rest = pc.if_else(gaps, None, cells)
    return rest if rest.null_count < len(rest) and _all_numbers(rest.drop_null()) else cells


def kind_of(name: str, cells: pa.Array) -> Kind:
    """Numbers if all values are; text if most cells are phrases that no other item shares."""
    filled = cells.drop_null()
    if _TEXT_NAME.fullmatch(name):
        return Kind.TEXT
    if not len(filled):
        return Kind.CATEGORY
    sample = filled.take(np.arange(0, len(filled), len(filled) // _SAMPLE + 1))
    if not _CODE_NAME.search(name) and _all_numbers(sample) and _all_numbers(filled):
        return Kind.NUMBER
    if pc.match_substring_regex(sample, r"\S\|\S").true_count * 4 >= len(sample):
        return Kind.TAGS
    values = _split(sample)[1]
    phrases = pc.match_substring_regex(values, r"\S\s+\S|\p{Han}.{3}").true_count
    if 2 * phrases > len(values) and 2 * len(values.unique()) > len(values):
        return Kind.TEXT
    return Kind.TAGS if pc.match_substring(filled, "|").true_count else Kind.CATEGORY


def _all_numbers(cells: pa.Array) -> bool:
    return pc.match_substring_regex(_split(cells)[1], _NUMBER).false_count == 0


def _split(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The values between the bars, and the row of each."""
    return _flat(pc.split_pattern(cells, "|"))


def _flat(lists: pa.Array) -> tuple[np.ndarray, pa.Array]:
    values = pc.utf8_trim_whitespace(lists.flatten())
    filled = pc.not_equal(values, "")
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), values.filter(filled)


def _coded(rows: np.ndarray, values: pa.Array, count: int) -> Values:
    coded = values.dictionary_encode()
    shape = count, len(coded.dictionary)
    return Values(ones_at(rows, coded.indices.to_numpy(), shape), coded.dictionary)


def values_of(cells: pa.Array, kind: Kind) -> Values:
    """The values that a filter can name. A text is one value, whatever bars it holds."""
    if kind != Kind.TEXT:
        return _coded(*_split(cells), len(cells))
    rows = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
    return _coded(rows, cells.drop_null(), len(cells))


def _words(cells: pa.Array) -> Values:
    """Runs of letters and digits, in lower case. Each Chinese character is a word."""
    spaced = pc.replace_substring_regex(pc.utf8_lower(cells), r"[^\pL\pM\pN ]+|(\p{Han})", r" \1 ")
    return _coded(*_flat(pc.ascii_split_whitespace(spaced)), len(cells))


def _ranges(cells: pa.Array) -> list[Values]:
    """Ranges that hold equal shares of the items. Whole numbers may be codes, so they stay too."""
    rows, texts = _split(cells)
    numbers = texts.cast(pa.float64()).to_numpy()
    exact = _coded(rows, pa.array(numbers).cast(TEXT), len(cells))
    if len(exact.labels) <= _RANGES:
        return [exact]
    ordered = np.sort(numbers)
    lows = np.unique(ordered[np.arange(_RANGES) * len(ordered) // _RANGES])
    highs = np.append(ordered[np.searchsorted(ordered, lows[1:]) - 1], ordered[-1])
    names = pa.array([f"{a:.15g} to {b:.15g}" for a, b in zip(lows, highs, strict=True)], TEXT)
    ranges = _coded(rows, names.take(np.searchsorted(lows, numbers, "right") - 1), len(cells))
    return [ranges, exact] if (numbers % 1 == 0).all() else [ranges]


def features_of(columns: Mapping[str, pa.Array], kinds: Mapping[str, Kind], count: int) -> Features:
    """Every row's attributes, each weighing `log(items / items that have it)`, at unit length."""
    blocks, names = [csr_array((count, 0), dtype=np.float32)], []
    for name, cells in columns.items():
        if kinds[name] == Kind.CONTROL:
            continue
        if kinds[name] == Kind.NUMBER:
            found = _ranges(cells)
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
