"""Telling data from a header, and the columns of a table that has none, by their values."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from winnowrec.core.errors import DataError
from winnowrec.data.io.columns import Options, flag, id_parts, listed
from winnowrec.data.roles import usual_role

NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
DATE = re.compile(
    r"((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|\d\d?/\d\d?/\d\d)"
    r"([T ,]+\d\d?:\d\d.*)?"
)
EMAIL = re.compile(r"\S+@\S+\.\w+")
# Prefixes that name their kind, e-mail addresses, and Amazon's codes for reviewers and products.
_USER_ID = re.compile(
    rf"(?i:u|usr|user|cust|customer|member|visitor)[-_]?\d+|{EMAIL.pattern}|A[0-9A-Z]{{11,}}"
)
_ITEM_ID = re.compile(
    r"(?i:i|item|prod|product|sku|movie|tt|book|song|track)[-_]?\d+"
    r"|B0[0-9A-Z]{8}|0\d{8}[\dX]|97[89]\d{10}"
)
_ID_LIST = re.compile(r"\W*\w*\d[\w-]*(\W*[ ,|]\W*\w*\d[\w-]*)+\W*")
_LISTS = "lists, where a row must hold one item"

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


def mostly(cells: Iterable[str], test: Callable[[str], object]) -> bool:
    """Whether nearly all of the first cells that are not blank pass a test."""
    passed = [bool(test(cell)) for cell in islice(filter(None, cells), 200)]
    return sum(passed) > 0.8 * len(passed)


def guess_names(where: str, rows: Rows, kind: str, options: Options, ask: bool = True) -> list[str]:
    """Names for a table without a header: each part that is found, and otherwise the number.

    A table as wide as the earlier one has its columns in the same places. With `ask`, ids that
    look swapped or like something else are a question.
    """
    columns = list(zip(*rows, strict=False))
    ids, earlier = id_parts(kind), options.recalled(kind)
    names = [str(number) for number in range(1, len(columns) + 1)]
    parts = (*ids, "rating", "time", "event", "order", "session")
    named = {part: options.column(kind, part) for part in parts}
    same_width = bool(earlier) and len(earlier["names"]) == len(names)
    places = {p: names.index(n) if (n := named[p]) in names else at for at, p in enumerate(ids)}
    places = earlier["parts"] if same_width else _usual_places(columns, kind, places)
    if ask and len(ids) == 2 and all(named[part] is None for part in ids):
        turned = bool(earlier) and earlier["parts"][ids[0]] > earlier["parts"][ids[1]]
        if turned and (earlier["header"] or not same_width):
            raise _question(where, kind, f"the model's table had the {ids[1]} first", [1, 0])
        if kind == "events" and not earlier:
            _refuse_odd_ids(where, columns, places)
    for part, at in places.items():
        if at < len(names) and named[part] is None and names[at] not in named.values():
            names[at] = options.recalled_name(kind, part) or part
    return names


def _usual_places(columns: Rows, kind: str, ids: dict[str, int]) -> dict[str, int]:
    """The ids, anywhere else a time and an event type, and a rating right after leading ids."""
    places, rest = dict(ids), [at for at in range(len(columns)) if at not in ids.values()]
    if len(ids) == 1:
        return places
    for part, test in (("event", lambda cell: usual_role(cell) is not None), ("time", _is_time)):
        found = [at for at in rest if mostly(columns[at], test)]
        if found and (kind == "events" or found[0] == 2):
            places[part] = found[0]
    is_free = rest[:1] == [2] and 2 not in places.values() and "event" not in places
    if is_free and any(map(NUMBER.fullmatch, columns[2])):
        places["rating"] = 2
    return places


def _no_ids(cells: Sequence[str], may_be_time: bool) -> str | None:
    """What a column looks like, if not like ids."""
    if mostly(cells, _is_time if may_be_time else DATE.fullmatch):
        return "times"
    return _LISTS if mostly(cells, _ID_LIST.fullmatch) else None


def _refuse_odd_ids(where: str, columns: Rows, places: dict[str, int]) -> None:
    looks = [_no_ids(cells, "time" not in places or at > 1) for at, cells in enumerate(columns)]
    if all(cell == str(n + (columns[0][0] == "1")) for n, cell in enumerate(columns[0])):
        looks[0] = "row numbers" if len(set(columns[1])) > 1 else None
    users, items = (
        {at for at, cells in enumerate(columns) if mostly(cells, pattern.fullmatch)}
        for pattern in (_USER_ID, _ITEM_ID)
    )
    # The flags are spelled out only if just two columns can be the ids.
    free = [at for at, look in enumerate(looks) if look is None and _LISTS not in looks]
    hint = sorted(free, key=lambda at: (at in items) - (at in users)) if len(free) == 2 else []
    for at in (0, 1) if len(columns) > 2 else ():
        if looks[at] and (looks[at] != "row numbers" or len(columns[at]) >= 20):
            raise _question(where, "events", f"column {at + 1} seems to hold {looks[at]}", hint)
    if (0 in items or 1 in users) and not (0 in users or 1 in items):
        doubt = f"{listed([columns[0][0], columns[1][0]])} do not look like a user, then an item"
        raise _question(where, "events", doubt, hint if looks[0] or looks[1] else [1, 0])


def _question(where: str, kind: str, doubt: str, hint: list[int]) -> DataError:
    first, second = (flag(kind, part) for part in id_parts(kind))
    flags = f", as in {first} {hint[0] + 1} {second} {hint[1] + 1}" if hint else ""
    return DataError(
        f"{where} has no header, and {doubt}. Give the columns' numbers"
        f"{flags or f' with {first} and {second}'}."
    )
