"""Ratings and other numbers, as people write them."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError
from winnowrec.data.io.arrays import Column, Place
from winnowrec.data.io.columns import listed

MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "\\n")
_AMBIGUOUS = "is ambiguous: its mark may set off thousands or decimals"
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, **dict.fromkeys(MISSING, np.nan)}


def cast_all(column: pa.Array | Column, kind: pa.DataType) -> pa.Array | Column | None:
    """The column in this type, if every cell fits it."""
    try:
        column[:32].cast(kind, safe=False)  # a cast that fails is slow, so try a little first
        return column.cast(kind, safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def floats(column: pa.Array | Column) -> np.ndarray | None:
    """The column as numbers, with NaN for nulls and blanks, if all of it is plainly numbers."""
    numbers = cast_all(column, pa.float64())
    if numbers is None and column.type == pa.string():
        numbers = cast_all(pc.if_else(pc.equal(column, ""), None, column), pa.float64())
    return None if numbers is None else numbers.to_numpy(zero_copy_only=False)


def read_numbers(column: Column, place: Place, separator: str | None, advice: str) -> np.ndarray:
    """The column as numbers, with NaN for a missing one. Any other cell is an error."""

    def refusal(cell: str, fault: object) -> DataError:
        at = pc.index(column, cell).as_py()
        return DataError(f"{place(at)}: {listed([cell])} {fault}. {advice}")

    if (values := floats(column)) is None:
        if column.type != pa.string():
            raise DataError(f"{place(0)}: this must be a number, not {column.type}. {advice}")
        coded, parsed = column.fill_null("").dictionary_encode().combine_chunks(), []
        for cell in coded.dictionary.to_pylist():
            try:
                parsed.append(_number(cell))
            except ValueError as error:
                raise refusal(cell, error) from None
        values = np.array(parsed)[coded.indices.to_numpy()]
    # Where the comma is not the separator, 1.234 beside 987 may well mean over a thousand.
    if separator in (";", "\t") and column.type == pa.string():
        cells = column.unique()
        dotted = pc.match_substring(cells, ".")
        grouped = pc.match_substring_regex(cells, r"^[1-9]\d{0,2}\.\d{3}$")
        if dotted.equals(grouped) and 0 < dotted.true_count < len(cells):
            raise refusal(cells.filter(dotted)[0].as_py(), _AMBIGUOUS)
    if np.isinf(values).any():
        raise DataError(f"{place(int(np.isinf(values).argmax()))}: the number is not finite.")
    return values


def _number(cell: str) -> float:
    cell = unicodedata.normalize("NFKC", cell).strip().casefold().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(_AMBIGUOUS)
    try:
        return _WORDS[cell] if cell in _WORDS else float(cell.replace(",", "."))
    except ValueError:
        raise ValueError("is not a plain number") from None
