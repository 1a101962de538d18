"""Ratings and other numbers, as people write them."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError
from winnowrec.data.ids import is_text
from winnowrec.data.io.columns import listed
from winnowrec.data.io.formulas import holds

Place = Callable[[int], str]  # names the cell at a position of the block, for a message

MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "\\n")
_AMBIGUOUS = "is ambiguous: its mark may set off thousands or decimals"
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def cast_all(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The column in this type, if every cell fits it."""
    try:
        column[:32].cast(kind, safe=False)  # a cast that fails is slow, so try a little first
        return column.cast(kind, safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def floats(column: pa.Array) -> np.ndarray | None:
    """The column as numbers, with NaN for nulls, if all of it is plainly numbers."""
    numbers = cast_all(column, pa.float64())
    return None if numbers is None else numbers.to_numpy(zero_copy_only=False)


def read_numbers(column: pa.Array, place: Place, separator: str | None, advice: str) -> np.ndarray:
    """The column as numbers, with NaN for a missing one. Any other cell is an error."""
    values = floats(column)
    if values is None:
        if not is_text(column.type):
            raise DataError(f"{place(0)}: this must be a number, not {column.type}. {advice}")
        coded = column.cast(pa.string()).fill_null("").dictionary_encode()
        cells, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        parsed = np.empty(len(cells))
        for code, cell in enumerate(cells):
            try:
                parsed[code] = _number(cell)
            except ValueError as error:
                at = int((codes == code).argmax())
                raise DataError(f"{place(at)}: {listed([cell])} {error}. {advice}") from None
        values = parsed[codes]
    # Where the comma is not the separator, 1.234 beside 987 may well mean over a thousand.
    if separator in (";", "\t") and holds(column, b"."):
        dotted = pc.match_substring(column, ".")
        grouped = pc.match_substring_regex(column, r"^[1-9]\d{0,2}\.\d{3}$")
        if dotted.equals(grouped) and not pc.all(dotted).as_py():
            at = pc.index(dotted, True).as_py()
            raise DataError(f"{place(at)}: {listed([column[at]])} {_AMBIGUOUS}. {advice}")
    if np.isinf(values).any():
        raise DataError(f"{place(int(np.isinf(values).argmax()))}: the number is not finite.")
    return values


def _number(cell: str) -> float:
    cell = cell.strip().casefold().replace("\N{MINUS SIGN}", "-")
    if cell in MISSING:
        return np.nan
    if cell in _WORDS:
        return _WORDS[cell]
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(_AMBIGUOUS)
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError("is not a plain number") from None
