"""Working out, from its first lines, how a text table is laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from winnowrec.core.errors import DataError
from winnowrec.data.io.columns import Options, candidates, flag, id_parts, listed, may_be_an_id
from winnowrec.data.io.delimited import COMMENT, WHOLE_LINE, Dialect, Layout, Record, sample_records
from winnowrec.data.io.formulas import unescape
from winnowrec.data.io.headerless import NUMBER, guess_names, stands_out, starts_with_data
from winnowrec.data.io.limits import check_limit

SAMPLE_LINES = 200
_DECORATION = re.compile(r"[(\[].*[)\]]|[-=:+]+|")


def find_layout(where: str, lines: Sequence[str], kind: str, options: Options) -> Layout | None:
    """Find the separator and the header, passing over a title and comments. A doubt is an error.

    None means that the lines are adjacency lists, as those of the earlier table were.
    """
    is_list = kind in ("user", "item")
    comments = 0 if is_list else _count_comments(lines)
    body = ["\n"] * comments + list(lines[comments:])
    dialects = _dialects(body, kind, options)
    readings = {dialect: sample_records(body, dialect) for dialect in dialects}
    dialects.sort(key=lambda dialect: -_fit(dialect.separator, readings[dialect]))
    best, records = dialects[0], readings[dialects[0]]
    layout = _under_header(where, readings, dialects, kind, options)
    if layout is None and comments and records:
        # The last comment may name the columns.
        last = sample_records([lines[comments - 1].lstrip("#% \t")], best)
        cells = last[0][1] if last else []
        if len(cells) == len(records[0][1]) and _is_header(cells, kind, options):
            layout = Layout(best, cells, True, comments)
    if layout is None and is_list:
        if _usual_width(records)[1] == len(records) > 1:
            raise DataError(
                f"{where} has several columns, but none named {kind!r}. Give one id on each line, "
                "in double quotes if it holds a separator."
            )
        return Layout(replace(best, separator=WHOLE_LINE), [kind], False, 0)
    if layout is None:
        was_adjacency = kind == "events" and options.earlier.get("format") == "adjacency"
        if not records or (was_adjacency and best.separator in " \t" and not options.format):
            return None
        layout = _headerless(where, records, best, kind, options)
    return replace(layout, skip=max(layout.skip, comments), commented=comments > 0)


def _count_comments(lines: Sequence[str]) -> int:
    """How many lines at the top are comments. `#,user,item` and `#tag,ann` are rows."""
    count = 0
    for at, line in enumerate(lines):
        is_heading = re.match(r"#\t", line) is not None
        if (COMMENT.match(line) and not is_heading) or (count and line[0] in "#%"):
            count = at + 1
        elif line.strip():
            break
    # Matrix Market puts the matrix's size below the comments.
    return count + lines[0].startswith("%%MatrixMarket")


def _dialects(lines: Sequence[str], kind: str, options: Options) -> list[Dialect]:
    is_list = kind in ("user", "item")
    if fixed := options.separator or {"csv": ",", "tsv": "\t"}.get(options.format or ""):
        separators = [fixed]
    else:
        separators = [
            options.earlier.get("sep", ""),
            "\t",
            "::",
            ";",
            ",",
            "|",
            " " * (not is_list),
        ]
    text = "".join(lines)
    # Tables that go with an unquoted one are taken to be so too, if they are separated by tabs.
    like_earlier = options.earlier.get("format") == "unquoted" and not options.format
    unquoted = separators if options.format == "unquoted" else ["::", "\t" * like_earlier]
    found = [s for s in dict.fromkeys(separators) if s and s in text] or [fixed or "\t"]
    return [
        Dialect(s, s not in unquoted, re.search(rf'{re.escape(s)} +"[^"]', text) is not None)
        for s in found
    ]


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
    return count + 0.5 if all(map(NUMBER.fullmatch, rows[-1])) else count / 2


def _is_header(cells: list[str], kind: str, options: Options) -> bool:
    by_name = [p for p in id_parts(kind) if not (options.column(kind, p) or "").isdecimal()]
    return bool(by_name) and all(candidates(cells, kind, part, options) for part in by_name)


def _under_header(
    where: str,
    readings: dict[Dialect, list[Record]],
    dialects: list[Dialect],
    kind: str,
    options: Options,
) -> Layout | None:
    """The layout, if one of the first rows has the names of the id columns."""
    for dialect in dialects:
        records = readings[dialect]
        width, _ = _usual_width(records)
        found = [at for at, (_, row) in enumerate(records[:30]) if _is_header(row, kind, options)]
        if len(id_parts(kind)) == 1:
            # One name is little evidence: `book` may be an id, a category or a word of a title.
            found = [at for at in found if _heads_list(records, at, width, dialect, kind)]
        if found:
            # A title may hold the same words, but is seldom as wide as the table.
            at = next((at for at in found if len(records[at][1]) == width), found[0])
            return _with_header(where, records[at:], dialect)
    return None


def _heads_list(records: list[Record], at: int, width: int, dialect: Dialect, kind: str) -> bool:
    cells = records[at][1]
    if len(cells) == 1:
        return (
            at == 0
            and not may_be_an_id(cells[0])
            and (kind != "items" or width == 1 or dialect.separator == " ")
        )
    if at and any(map(may_be_an_id, cells)):
        return all(sum(map(bool, above)) < len(cells) for _, above in records[:at])
    return dialect.separator != " " or len(cells) == width


def _with_header(where: str, records: list[Record], dialect: Dialect) -> Layout:
    (line, cells), below = records[0], [row for _, row in records[1:]]
    _refuse_units(where, records[1:])
    names = unescape(pa.array(cells, pa.string())).to_pylist()
    if len(names) == 1:
        return Layout(replace(dialect, separator=WHOLE_LINE), names, True, line)
    # Some programs end every data row, or only the header, with a separator.
    if below and all(len(row) == len(names) + 1 and not row[-1] for row in below):
        names.append("")
    elif below and not names[-1] and all(len(row) == len(names) - 1 for row in below):
        names.pop()
    return Layout(dialect, names, True, line)


def _headerless(
    where: str, records: list[Record], dialect: Dialect, kind: str, options: Options
) -> Layout:
    width, _ = _usual_width(records)
    parts = id_parts(kind)
    if width < len(parts):
        raise DataError(
            f"{where} has one column, but needs a {parts[0]} and a {parts[1]} in each row. "
            "If it has both, name their separator with --sep."
        )
    skip = 0
    while len(records) > 1 and len(row := records[0][1]) != width:
        if len(row) > 1 and not row[0].startswith(("#", "%")):
            break
        skip, records = records[0][0], records[1:]  # a title or a comment
    line, cells = records[0]
    check_limit(f"{where}, line {line}", "columns", len(cells))
    rows = [row for _, row in records]
    chosen = [options.column(kind, part) for part in parts]
    word_above_digits = any(stands_out(rows, column) for column in range(len(cells)))
    was_bare = options.recalled(kind).get("header") is False and not word_above_digits
    if options.format != "no-header" and not was_bare and not starts_with_data(rows):
        # If the caller expects a header, the columns' own error is the clearest.
        named = any(name and not name.isdecimal() for name in chosen)
        if named or (all(chosen) and word_above_digits) or kind == "items":
            return _with_header(where, records, dialect)
        missing = [part for part in parts if not candidates(cells, kind, part, options)]
        raise DataError(
            f"{where}, line {line}: {listed(cells)} may be a header, but has no usual name for "
            f"the {' or '.join(missing)} column. If it is a header, give the columns' names with "
            f"{flag(kind, parts[0])} and {flag(kind, parts[1])}. If it is data, add "
            "--format no-header."
        )
    if dialect.separator == " " and len({len(row) for row in rows}) > 2:
        raise DataError(
            f"{where}: the lines have different lengths. If each holds a user and then all "
            "that user's items, add --format adjacency."
        )
    even = [row for row in rows if len(row) == width]
    return Layout(dialect, guess_names(where, even or rows, kind, options), False, skip)


def _refuse_units(where: str, records: list[Record]) -> None:
    if len(records) < 2 or len(records[0][1]) < 2:
        return
    (line, cells), rows = records[0], [row for _, row in records]
    decorated = all(map(_DECORATION.fullmatch, cells)) and not any(
        all(map(_DECORATION.fullmatch, row)) for row in rows[1:]
    )
    wordy = len(rows) > 3 and not re.search(r"\d", "".join(cells))
    if decorated or (wordy and sum(stands_out(rows, c) for c in range(len(cells))) > 1):
        raise DataError(
            f"{where}, line {line}: {listed(cells)} looks like units or a second header, "
            "not data. Delete the line or, if it is data, move it further down."
        )
