"""Telling data from a header, and the columns of a table that has none, by their values."""

import re
import time
from collections.abc import Callable, Sequence

from winnowrec.core.errors import DataError
from winnowrec.data.io.columns import Options, flag, id_parts, listed
from winnowrec.data.roles import usual_role

NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
DATE = re.compile(
    r"((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|\d\d?/\d\d?/\d\d)"
    r"([T ,]+\d\d?:\d\d.*)?"
)
# Prefixes that name their kind, e-mail addresses, and Amazon's codes for reviewers and products.
_USER_ID = re.compile(
    r"(?i:u|usr|user|cust|customer|member|visitor)[-_]?\d+|\S+@\S+\.\w+|A[0-9A-Z]{11,}"
)
_ITEM_ID = re.compile(
    r"(?i:i|item|prod|product|sku|movie|tt|book|song|track)[-_]?\d+"
    r"|B0[0-9A-Z]{8}|0\d{8}[\dX]|97[89]\d{10}"
)

Rows = Sequence[Sequence[str]]


def _shape(cell: str) -> str:
    """What like ids share: `u1` and `u25` have one shape, as do all numbers and long codes."""
    if NUMBER.fullmatch(cell) or len(re.findall(r"\d", cell)) > 2:
        return "0"
    return re.sub(r"\d+", "0", cell)


def stands_out(rows: Rows, column: int) -> bool:
    """Whether the first row has a plain word where every later row has a digit."""
    cells = [row[column] for row in rows if column < len(row)]
    has_digit = [bool(re.search(r"\d", cell)) for cell in cells]
    return len(cells) > 1 and bool(cells[0]) and not has_digit[0] and all(has_digit[1:])


def starts_with_data(rows: Rows) -> bool:
    """Whether the first row is plainly like the rows below it."""
    first, rest = rows[0], rows[1:]
    if not rest:
        return any(re.search(r"\d", cell) for cell in first)
    alike = []
    for column, cell in enumerate(first):
        below = {_shape(row[column]) for row in rest if column < len(row)}
        alike.append(bool(cell) and _shape(cell) in below)
    return any(alike) and not any(stands_out(rows, column) for column in range(len(first)))


def _is_time(cell: str) -> bool:
    """Whether a cell is a date, or counts seconds or milliseconds from 1990 up to now."""
    if re.fullmatch(r"\d{9,13}(\.\d+)?", cell):
        return any(6.3e8 < float(cell) / unit < time.time() + 1e7 for unit in (1, 1000))
    return DATE.fullmatch(cell) is not None


def _mostly(rows: Rows, column: int, test: Callable[[str], object]) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return sum(bool(test(cell)) for cell in cells) > 0.8 * len(cells)


def guess_names(where: str, rows: Rows, kind: str, options: Options, ask: bool = True) -> list[str]:
    """Names for a table without a header: each part that is found, and otherwise the number.

    A table as wide as the earlier one has its columns in the same places. With `ask`, ids that
    look swapped or like times are a question.
    """
    width, ids, earlier = len(rows[0]), id_parts(kind), options.recalled(kind)
    names = [str(number) for number in range(1, width + 1)]
    same_width = bool(earlier) and len(earlier["names"]) == width
    places = earlier["parts"] if same_width else _usual_places(rows, kind)
    if ask and len(ids) == 2 and all(options.column(kind, part) is None for part in ids):
        turned = bool(earlier) and earlier["parts"][ids[0]] > earlier["parts"][ids[1]]
        if turned and (earlier["header"] or not same_width):
            raise _question(where, kind, f"the model's table had the {ids[1]} first")
        if kind == "events" and not earlier:
            _refuse_odd_ids(where, rows, places)
    taken = {options.column(kind, part) for part in (*ids, "rating", "time", "event", "order")}
    for part, at in places.items():
        if at < width and options.column(kind, part) is None and names[at] not in taken:
            names[at] = options.recalled_name(kind, part) or part
    return names


def _usual_places(rows: Rows, kind: str) -> dict[str, int]:
    """The ids first, then a rating, and anywhere after the ids a time and an event type."""
    places = {part: at for at, part in enumerate(id_parts(kind))}
    if len(places) == 1:
        return places
    for part, test in (("event", lambda cell: usual_role(cell) is not None), ("time", _is_time)):
        found = [at for at in range(2, len(rows[0])) if _mostly(rows, at, test)]
        if found and (kind == "events" or found[0] == 2):
            places[part] = found[0]
    numeric = any(NUMBER.fullmatch(row[2]) for row in rows if len(row) > 2)
    if numeric and 2 not in places.values() and "event" not in places:
        places["rating"] = 2
    return places


def _refuse_odd_ids(where: str, rows: Rows, places: dict[str, int]) -> None:
    def looks(column: int, pattern: re.Pattern[str]) -> bool:
        return _mostly(rows, column, pattern.fullmatch)

    if (looks(0, _ITEM_ID) or looks(1, _USER_ID)) and not (
        looks(0, _USER_ID) or looks(1, _ITEM_ID)
    ):
        raise _question(where, "events", f"{listed(rows[0][:2])} look like an item, then a user")
    for column in (0, 1):
        if len(rows[0]) > 2 and "time" not in places and _mostly(rows, column, _is_time):
            doubt = f"{listed([rows[0][column]])} in column {column + 1} looks like a time"
            raise _question(where, "events", doubt)


def _question(where: str, kind: str, doubt: str) -> DataError:
    first, second = (flag(kind, part) for part in id_parts(kind))
    return DataError(
        f"{where} has no header, and {doubt}. Give the columns' numbers, as in "
        f"{first} 2 {second} 1 or {first} 1 {second} 2."
    )
