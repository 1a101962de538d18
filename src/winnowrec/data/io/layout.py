"""Working out, from its first lines, how a text table is laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from winnowrec.core.errors import DataError
from winnowrec.data.io.columns import (
    OF_ATTRIBUTES,
    Options,
    candidates,
    flag,
    id_parts,
    listed,
    may_be_an_id,
)
from winnowrec.data.io.delimited import COMMENT, WHOLE_LINE, Dialect, Layout, Record
from winnowrec.data.io.formulas import unescape
from winnowrec.data.io.headerless import NUMBER, guess_names, stands_out, starts_with_data
from winnowrec.data.io.limits import check_limit
from winnowrec.data.io.text import Text

SAMPLE_LINES = 200
_DECORATION = re.compile(r"[(\[].*[)\]]|[-=:+]+|")


def find_layout(text: Text, kind: str, options: Options) -> Layout | None:
    """Find the separator and the header, passing over a title and comments. A doubt is an error.

    None means that the file is blank, or holds adjacency lists as the earlier table did.
    """
    lines, is_list = _first_lines(text), kind in ("user", "item")
    comments = 0 if is_list else _count_comments(lines)
    body = ["\n"] * comments + lines[comments:]
    dialects = sorted(_dialects(body, is_list, options), key=lambda dialect: -_fit(dialect, body))
    best, records = dialects[0], dialects[0].sample(body)
    if not records:
        return None
    for dialect in dialects:
        if table := _from_header(dialect, dialect.sample(body), kind, options):
            return _with_header(text.where, table, dialect)._replace(commented=comments > 0)
    # The last comment may name the columns.
    for _, _, cells in best.sample([lines[comments - 1].lstrip("#% \t")] if comments else []):
        if len(cells) == len(records[0].cells) and _is_header(cells, kind, options):
            return Layout(best, cells, True, comments, True)
    if is_list:
        if _usual_width(records)[1] == len(records) > 1:
            raise DataError(
                f"{text.where} has several columns, but none named {kind!r}. Give one id on each "
                "line, in double quotes if it holds a separator."
            )
        return Layout(replace(best, separator=WHOLE_LINE), [kind], False, 0)
    was_adjacency = kind == "events" and options.earlier.get("format") == "adjacency"
    if was_adjacency and best.separator in " \t" and not options.format:
        return None
    layout = _headerless(text.where, records, best, kind, options)
    return layout._replace(skip=max(layout.skip, comments), commented=comments > 0)


def _first_lines(text: Text) -> list[str]:
    """The lines to judge a file by, however long its comments are."""
    lines: list[str] = []
    rows = size = 0
    with text.open() as stream:
        while rows < SAMPLE_LINES and size < 2**20 and (line := stream.readline()):
            lines.append(line)
            rows, size = rows + (line[0] not in "#%" and not line.isspace()), size + len(line)
    return lines


def _count_comments(lines: Sequence[str]) -> int:
    """How many lines at the top are comments. `#,user,item` and `#tag,ann` are rows."""
    count = 0
    for at, line in enumerate(lines):
        if (COMMENT.match(line) and not line.startswith("#\t")) or (count and line[0] in "#%"):
            count = at + 1
        elif line.strip():
            break
    # Matrix Market puts the matrix's size below the comments.
    return count and count + lines[0].startswith("%%MatrixMarket")


def _dialects(lines: Sequence[str], is_list: bool, options: Options) -> list[Dialect]:
    text = "".join(lines)
    spaces = not is_list and sum("\t" in line for line in lines) <= len(lines) / 2
    usual = [options.earlier.get("sep", ""), "\t", "::", ";", ",", "|", " " * spaces]
    fixed = options.separator or {"csv": ",", "tsv": "\t"}.get(options.format or "")
    found = [fixed] if fixed else [s for s in dict.fromkeys(usual) if s and s in text] or ["\t"]
    # Tables that go with an unquoted one are taken to be so too, if they are separated by tabs.
    like_earlier = options.earlier.get("format") == "unquoted" and not options.format
    unquoted = found if options.format == "unquoted" else ["::", "\t" * like_earlier]
    return [
        Dialect(s, s not in unquoted, re.search(rf'{re.escape(s)} +"[^"]', text) is not None)
        for s in found
    ]


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _fit(dialect: Dialect, lines: Sequence[str]) -> float:
    """A title or an id may hold any of the marks, but the separator splits every row alike."""
    width, count = _usual_width(records := dialect.sample(lines))
    if dialect.separator != " " or not count:
        # A stray quote, which joins lines, must not count against the right separator.
        return count + sum(end - line for line, end, cells in records if len(cells) > 1)
    # Spaces also occur in names and after commas, so they lose a tie, except as in `1 2 3,5`.
    rows = [record.cells for record in records if len(record.cells) == width]
    return count + 0.5 if all(map(NUMBER.fullmatch, rows[-1])) else count / 2


def _is_header(cells: list[str], kind: str, options: Options) -> bool:
    by_name = [p for p in id_parts(kind) if not (options.column(kind, p) or "").isdecimal()]
    found = {part for part in by_name if candidates(cells, kind, part, options)}
    if kind == "events" and found == {"item"} and candidates(cells, kind, "session", options):
        return True
    return bool(by_name) and len(found) == len(by_name)


def _from_header(
    dialect: Dialect, records: list[Record], kind: str, options: Options
) -> list[Record]:
    """The records from the one that has the names of the id columns, if one of the first has."""
    rows, (width, _) = [record.cells for record in records[:30]], _usual_width(records)
    found = [at for at, row in enumerate(rows) if _is_header(row, kind, options)]
    if len(id_parts(kind)) == 1:
        # One name is little evidence: `book` may be an id, a category or a word of a title.
        found = [at for at in found if _heads_list(rows, at, width, dialect.separator, kind)]
    # A title may hold the same words, but is seldom as wide as the table.
    return records[min(found, key=lambda at: len(rows[at]) != width) :] if found else []


def _heads_list(rows: list[list[str]], at: int, width: int, separator: str, kind: str) -> bool:
    if len(cells := rows[at]) == 1:
        is_alone = kind not in OF_ATTRIBUTES or width == 1 or separator == " "
        return at == 0 and is_alone and not may_be_an_id(cells[0])
    if at and any(map(may_be_an_id, cells)):
        return all(sum(map(bool, above)) < len(cells) for above in rows[:at])
    return separator != " " or len(cells) == width


def _with_header(where: str, records: list[Record], dialect: Dialect) -> Layout:
    (_, end, cells), below = records[0], [record.cells for record in records[1:]]
    names = unescape(pa.array(cells, pa.string())).to_pylist()
    if len(below) > 1 and len(below[0]) > 1 and _starts_with_units(below):
        raise DataError(
            f"{where}, line {records[1].line}: {listed(below[0])} looks like units or a second "
            "header, not data. Delete the line or, if it is data, move it further down."
        )
    if len(names) == 1:
        return Layout(replace(dialect, separator=WHOLE_LINE), names, True, end)
    # Some programs end every data row, or only the header, with a separator.
    if below and all(len(row) == len(names) + 1 and not row[-1] for row in below):
        names.append("")
    elif below and not names[-1] and all(len(row) == len(names) - 1 for row in below):
        names.pop()
    return Layout(dialect, names, True, end)


def _starts_with_units(rows: list[list[str]]) -> bool:
    decorated = [all(map(_DECORATION.fullmatch, row)) for row in rows]
    wordy = len(rows) > 3 and not re.search(r"\d", "".join(rows[0]))
    odd_cells = sum(stands_out(rows, column) for column in range(len(rows[0]))) if wordy else 0
    return odd_cells > 1 or (decorated[0] and not any(decorated[1:]))


def _headerless(
    where: str, records: list[Record], dialect: Dialect, kind: str, options: Options
) -> Layout:
    (width, _), parts, skip = _usual_width(records), id_parts(kind), 0
    if width < len(parts):
        raise DataError(
            f"{where} has one column, but needs a {parts[0]} and a {parts[1]} in each row. "
            "If it has both, name their separator with --sep."
        )
    while len(records) > 1 and len(row := records[0].cells) != width:
        if len(row) > 1 and not row[0].startswith(("#", "%")):
            break
        skip, records = records[0].end, records[1:]  # a title or a comment
    line, _, cells = records[0]
    rows = [cells, *(record.cells for record in records[1:] if record.end == record.line)]
    check_limit(f"{where}, line {line}", "columns", len(cells))
    chosen = [options.column(kind, part) for part in parts]
    word_above_digits = any(stands_out(rows, column) for column in range(len(cells)))
    was_bare = options.recalled(kind).get("header") is False and not word_above_digits
    if options.format != "no-header" and not was_bare and not starts_with_data(rows):
        # If the caller expects a header, the columns' own error is the clearest.
        named = any(name and not name.isdecimal() for name in chosen)
        if named or (all(chosen) and word_above_digits) or kind in OF_ATTRIBUTES:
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
