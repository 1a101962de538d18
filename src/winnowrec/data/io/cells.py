"""The ids, ratings and times in a table's cells."""

import contextlib
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data.ids import ids_text, is_text
from winnowrec.data.io.columns import id_parts, listed
from winnowrec.data.io.formulas import holds
from winnowrec.data.io.limits import check_limit
from winnowrec.data.io.sources import TableReader

Place = Callable[[int], str]  # names the cell at a position of the block, for a message

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|average)( ?\(.*\)| rows?)?:?", re.IGNORECASE)
_DAMAGED = {
    r"^\d[.,]\d+E\+\d\d$": "a number that a spreadsheet rounded, so several ids may have merged",
    r"^\d+\.0$": "an integer saved as a decimal. Ids are text, so 7.0 does not match 7",
}
_AMBIGUOUS = "is ambiguous: its mark may set off thousands or decimals"
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MISSING = ("", "na", "n/a", "nan", "null", "none", "-", "\\n")


@dataclass
class Cells:
    """What a table says, one entry for each data row."""

    ids: list[pa.ChunkedArray]
    integer: list[bool]
    value: np.ndarray | None
    time: np.ndarray | None


def read_cells(source: TableReader, kind: str) -> Cells:
    """Read the columns in use. An unreadable time is noted in `source`; all else is an error."""
    names = id_parts(kind)
    read: dict[str, list] = {part: [] for part in source.parts}
    integer = dict.fromkeys(names, True)
    last, advice = 0, "Correct it"
    advice += (
        ", or name another column with --rating-col ('' for none)." if "item" in names else "."
    )
    for columns, numbers in source.blocks(list(source.parts.values())):
        if not len(numbers):
            continue
        last = numbers[-1]
        for part, column in zip(source.parts, columns, strict=True):
            if pa.types.is_dictionary(column.type):
                column = column.dictionary_decode()

            def place(at: int, numbers: np.ndarray = numbers, part: str = part) -> str:
                return source.place(numbers[at], part)

            if part in names:
                read[part].append(_ids(column, place))
                integer[part] &= pa.types.is_integer(column.type) or column.type == pa.float64()
            elif part == "rating":
                read[part].append(_ratings(column, place, source.separator, advice))
            elif source.time_problem is None:
                try:
                    read[part].append(_times(column, place))
                except DataError as error:
                    source.time_problem = str(error)
    ids = [pa.chunked_array(read[part], pa.string()) for part in names]
    if source.separator and last and len(ids) == 2:
        _check_spreadsheet_marks(source, names, ids, last)
    value = np.concatenate(read["rating"]) if read.get("rating") else None
    timed = read.get("time") and source.time_problem is None
    return Cells(ids, list(integer.values()), value, _seconds(read["time"]) if timed else None)


def _ids(column: pa.Array, place: Place) -> pa.Array:
    ids = ids_text(column)
    sizes = pc.binary_length(ids).fill_null(0).to_numpy()
    if not sizes.all():
        at = int(sizes.argmin())
        value = column[at].as_py()
        if value is None or value == "" or value != value:
            raise DataError(f"{place(at)}: the id is missing. Fill it in or delete the row.")
        raise DataError(
            f"{place(at)}: {listed([value])} is not an exact id. Store ids as text or integers."
        )
    check_limit(place(int(sizes.argmax())), "bytes in an id", sizes.max())
    return ids


def _check_spreadsheet_marks(
    source: TableReader, parts: list[str], ids: list[pa.ChunkedArray], last_line: int
) -> None:
    for part, column in zip(parts, ids, strict=True):
        final = column[-1].as_py()
        if _TOTAL.fullmatch(final) and 0 < pc.index(column, final).as_py() == len(column) - 1:
            raise DataError(
                f"{source.place(last_line, part)}: {final!r} looks like a row of totals. "
                "Delete the line or, if it is data, move it further up."
            )
        sample = column[:100_000]
        for pattern, cause in _DAMAGED.items():
            if len(found := sample.filter(pc.match_substring_regex(sample, pattern))):
                message = f"{source.where}: the {part} {found[0].as_py()!r} looks like {cause}."
                warnings.warn(message, WinnowWarning, stacklevel=2)


def _floats(column: pa.Array) -> np.ndarray | None:
    """The column as numbers, with NaN for nulls, if all of it is plainly numbers."""
    try:
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _ratings(column: pa.Array, place: Place, separator: str | None, advice: str) -> np.ndarray:
    values = _floats(column)
    if values is None:
        if not is_text(column.type):
            raise DataError(f"{place(0)}: a rating must be a number, not {column.type}. {advice}")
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
        raise DataError(f"{place(int(np.isinf(values).argmax()))}: the rating is not finite.")
    return values


def _number(cell: str) -> float:
    cell = cell.strip().casefold().replace("\N{MINUS SIGN}", "-")
    if cell in _MISSING:
        return np.nan
    if cell in _WORDS:
        return _WORDS[cell]
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(_AMBIGUOUS)
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError("is not a plain number") from None


def _times(column: pa.Array, place: Place) -> np.ndarray:
    is_date = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    values = None if is_date else _floats(column)
    if values is None:
        if is_text(column.type):
            with contextlib.suppress(pa.ArrowInvalid):  # much the faster, for the usual form
                column = column.cast(pa.string()).cast(pa.timestamp("us"))
        cells = column.to_pandas()
        if is_text(column.type):
            cells = cells.str.removesuffix(" UTC")
        moments = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        values = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
        if np.isnan(values).any() and is_text(column.type):  # numbers with a gap: name the gap
            numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
            values = numbers if np.isnan(numbers).sum() < np.isnan(values).sum() else values
    if not np.isfinite(values).all():
        at = int(np.isfinite(values).argmin())
        cell = column[at].as_py()
        if cell in (None, ""):
            raise DataError(f"{place(at)}: the time is missing.")
        raise DataError(
            f"{place(at)}: {listed([cell])} is neither a number nor a date with the year first, "
            "as in 2024-01-31 or 2024-01-31T09:30:00Z. The order of day and month is not guessed."
        )
    return values


def _seconds(blocks: list[np.ndarray]) -> np.ndarray:
    """Join the times. Numbers that as seconds would pass the year 5000 are in a finer unit."""
    time = np.concatenate(blocks)
    while np.median(time[:: len(time) // 1000 + 1]) > 1e11:
        time /= 1000
    return time
