"""Working out, from its first lines, how a text table is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from winnowrec.core.errors import DataError
from winnowrec.data.io.columns import Options, candidates, default_names, flag, id_parts, listed
from winnowrec.data.io.formulas import unescape
from winnowrec.data.io.limits import check_limit

SAMPLE_LINES = 200
WHOLE_LINE = "\0"  # a separator that no text file holds
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
_DECORATION = re.compile(r"[(\[].*[)\]]|[-=:]+|")

Record = tuple[int, list[str]]  # the line on which a row ends, and its cells


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    header: bool
    skip: int
    """How many lines lie before the data, the header among them."""


def find_layout(where: str, lines: Sequence[str], kind: str, options: Options) -> Layout:
    """Find the separator and the header, passing over a title. A doubt is an error."""
    is_list = len(id_parts(kind)) == 1
    separators = {"csv": ",", "tsv": "\t"}.get(options.format or "", "\t;,|" + " " * (not is_list))
    readings = {separator: _records(where, lines, separator) for separator in separators}
    separators = "".join(sorted(readings, key=lambda s: -_fit(s, readings[s])))
    for separator in separators:
        records = readings[separator]
        for at, (line, cells) in enumerate(records[:30]):
            # Below the first line of a list, a lone `item` is an id.
            if _is_header(cells, kind, options) and (len(cells) > 1 or not at):
                _refuse_units(where, records[at + 1 :])
                names = unescape(pa.array(cells, pa.string())).to_pylist()
                return Layout(separator if len(names) > 1 else WHOLE_LINE, names, True, line)
    if kind == "items":
        line, cells = readings[separators[0]][0]
        return Layout(separators[0], cells, True, line)  # the columns' own error is the clearest
    if is_list:
        records = readings[separators[0]]
        if _usual_width(records)[1] == len(records) > 1:
            raise DataError(
                f"{where} has several columns, but none named {kind!r}. Give one id on each line, "
                "in double quotes if it holds a separator."
            )
        return Layout(WHOLE_LINE, [kind], False, 0)
    return _headerless(where, readings[separators[0]], separators[0], kind, options)


def _records(where: str, lines: Sequence[str], separator: str) -> list[Record]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = []
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append((reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error:  # a huge cell; if this is the separator, reading names its line
        pass
    return records


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _fit(separator: str, records: list[Record]) -> float:
    """A title or an id may hold any of the marks, but the separator splits every row alike."""
    width, count = _usual_width(records)
    if separator != " " or not count:
        return count
    # Spaces also occur in names and after commas, so they lose a tie, except as in `1 2 3,5`.
    rows = [cells for _, cells in records if len(cells) == width]
    return count + 0.5 if all(map(_NUMBER.fullmatch, rows[-1])) else count / 2


def _is_header(cells: list[str], kind: str, options: Options) -> bool:
    by_name = [p for p in id_parts(kind) if not (options.column(kind, p) or "").isdecimal()]
    return bool(by_name) and all(candidates(cells, kind, part, options) for part in by_name)


def _headerless(
    where: str, records: list[Record], separator: str, kind: str, options: Options
) -> Layout:
    width, _ = _usual_width(records)
    first, second = id_parts(kind)
    if width < 2:
        raise DataError(
            f"{where} has one column, but needs a {first} and a {second} in each row, "
            "separated by a comma, semicolon, tab or space."
        )
    skip = 0
    while len(records) > 1 and (len(records[0][1]) == 1 or records[0][1][0] == "#"):
        skip, records = records[0][0], records[1:]  # a title or a comment
    line, cells = records[0]
    check_limit(f"{where}, line {line}", "columns", len(cells))
    rows = [row for _, row in records]
    named = [p for p in (first, second) if not (options.column(kind, p) or "1").isdecimal()]
    if options.format != "no-header" and not _starts_with_data(rows):
        if named:  # the caller expects a header, so the columns' own error is the clearest
            return Layout(separator, cells, True, line)
        missing = [p for p in (first, second) if not candidates(cells, kind, p, options)]
        raise DataError(
            f"{where}, line {line}: {listed(cells)} may be a header, but has no usual name for "
            f"the {' or '.join(missing)} column. If it is a header, name the columns with "
            f"{flag(kind, first)} and {flag(kind, second)}. If it is data, add --format no-header."
        )
    if separator == " " and len({len(row) for row in rows}) > 2:
        raise DataError(
            f"{where}: the lines have different lengths. If each holds a user and then all "
            "that user's items, add --format adjacency."
        )
    rated = any(_NUMBER.fullmatch(row[2]) for row in rows if len(row) > 2)
    return Layout(separator, default_names(where, width, kind, options, rated), False, skip)


def _shape(cell: str) -> str:
    """What like ids share: `u1` and `u25` have one shape, as do all numbers and long codes."""
    if _NUMBER.fullmatch(cell) or len(re.findall(r"\d", cell)) > 2:
        return "0"
    return re.sub(r"\d+", "0", cell)


def _stands_out(rows: list[list[str]], column: int) -> bool:
    """Whether the first row has a plain word where every later row has a digit."""
    has_digit = [bool(re.search(r"\d", row[column])) for row in rows if column < len(row)]
    return len(has_digit) > 1 and not has_digit[0] and all(has_digit[1:])


def _starts_with_data(rows: list[list[str]]) -> bool:
    """Whether the first row is plainly like the rows below it."""
    first, rest = rows[0], rows[1:]
    if not rest:
        return any(re.search(r"\d", cell) for cell in first)
    alike = []
    for column, cell in enumerate(first):
        below = {_shape(row[column]) for row in rest if column < len(row)}
        alike.append(_shape(cell) in below)
    return any(alike) and not any(_stands_out(rows, column) for column in range(len(first)))


def _refuse_units(where: str, records: list[Record]) -> None:
    if len(records) < 2 or len(records[0][1]) < 2:
        return
    (line, cells), rows = records[0], [row for _, row in records]
    decorated = all(map(_DECORATION.fullmatch, cells)) and not any(
        all(map(_DECORATION.fullmatch, row)) for row in rows[1:]
    )
    wordy = len(rows) > 3 and not re.search(r"\d", "".join(cells))
    if decorated or (wordy and sum(_stands_out(rows, c) for c in range(len(cells))) > 1):
        raise DataError(
            f"{where}, line {line}: {listed(cells)} looks like units or a second header, "
            "not data. Delete the line or, if it is data, move it further down."
        )
