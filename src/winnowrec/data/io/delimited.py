"""Delimited text, parsed strictly by Arrow, each row with the number of its line."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from winnowrec.core.errors import DataError
from winnowrec.data.io import text as texts
from winnowrec.data.io.formulas import holds
from winnowrec.data.io.text import Block, Text

WHOLE_LINE = "\x01"  # a separator that no text file holds
COMMENT = re.compile(r"[#%]([#%\s]|$)")
_SPARE_SPACES = re.compile(r'("[^"\r\n]*")|(?<![^ \r\n]) +| +(?![^\r\n])')
_LINE_BREAK = r"\r\n|\r|\n"

Record = tuple[int, list[str]]  # the line on which a row ends, and its cells


@dataclass(frozen=True)
class Dialect:
    """How cells are set apart. Arrow takes one byte, so other separators are rewritten first."""

    separator: str
    quotes: bool = True
    padded: bool = False
    """Whether spaces stand between a separator and an opening quote."""

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else WHOLE_LINE

    @property
    def is_plain(self) -> bool:
        return self.separator == self.delimiter != " " and not self.padded

    def rewritten(self, text: str) -> str:
        """Whole lines, as Arrow can parse them."""
        if self.separator == " ":
            raw = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
            spare = ((raw[1:-1] == 32) & (np.minimum(raw[:-2], raw[2:]) <= 32)).any()
            return _SPARE_SPACES.sub(r"\1", text) if spare else text
        if self.separator != self.delimiter:
            text = text.replace(self.separator, self.delimiter)
        if self.padded:
            start = rf"(?m)(^|{re.escape(self.delimiter)}) *"
            text = re.sub(start + r'("[^"]*(?:""[^"]*)*")', r"\1\2", text)
        return text

    def options(self, width: int, uneven: Callable[[Any], str] | None) -> dict[str, Any]:
        """Arrow's options for rows of `width` cells of text."""
        names = [str(at) for at in range(width)]
        return {
            "read_options": pyarrow.csv.ReadOptions(
                use_threads=False, block_size=texts.BLOCK_BYTES, column_names=names
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if self.quotes else False,
                newlines_in_values=self.quotes,
                ignore_empty_lines=False,
                invalid_row_handler=uneven,
            ),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        }


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    header: bool
    skip: int
    """How many lines lie before the data, the header among them."""
    commented: bool = False
    """Whether the file starts with comments, so that a later `#` or `%` starts one too."""


def sample_records(lines: Sequence[str], dialect: Dialect) -> list[Record]:
    """The rows among a file's first lines that are not blank, however many cells each has."""
    uneven: dict[int, tuple[int, str]] = {}

    def keep(row: Any) -> str:
        uneven[row.number] = row.actual_columns, row.text
        return "skip"

    def parsed(text: str, width: int) -> list[tuple[str, ...]]:
        options = dialect.options(width, keep)
        options["read_options"].block_size = len(data := text.encode()) + 1
        table = pyarrow.csv.read_csv(pa.BufferReader(data), **options)
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    # One pass takes the rows of one cell and measures the others. A second takes those, padded.
    single = iter(narrow := parsed(dialect.rewritten("".join(lines)) + "\n", 1))
    count, wide = len(narrow) + len(uneven), dict(uneven)
    width = max((size for size, _ in wide.values()), default=1)
    padded = "".join(text + dialect.delimiter * (width - n) + "\n" for n, text in wide.values())
    several = iter(parsed(padded, width) if wide else ())
    records, line = [], 0
    for number in range(1, count + 1):
        cells = next(several, ())[: wide[number][0]] if number in wide else next(single)
        line += 1 + len(re.findall(_LINE_BREAK, ",".join(cells)))
        if any(map(str.strip, cells)):
            records.append((line, [cell.strip() for cell in cells]))
    return records


class DelimitedRows:
    """One pass over the data rows. `ids` are the positions of the id columns."""

    def __init__(self, text: Text, layout: Layout, ids: Sequence[int]) -> None:
        self.text, self.layout, self.ids = text, layout, ids
        self.width, self.delimiter = len(layout.names), layout.dialect.delimiter
        self.passed_over = 0
        """Comments, and blank lines that are not as wide as the table."""
        self._uneven: list[tuple[int, int, str]] = []

    def __iter__(self) -> Iterator[Block]:
        done, shift = 0, self.layout.skip  # rows so far, and by how much the lines are ahead
        for columns in self._batches():
            rows, skipped = self._row_numbers(done, len(columns[0]))
            done += len(rows) + len(skipped)
            breaks = self._line_breaks(columns)
            before = np.concatenate([[0], np.cumsum(breaks)]) + shift
            lines, shift = rows + before[:-1], int(before[-1])
            if breaks.any():
                self._refuse_swallowed_rows(columns, lines)
            for number, size, row in skipped:
                self._pass_over(number + before[np.searchsorted(rows, number)], size, row)
            yield columns, lines

    def _batches(self) -> Iterator[list[pa.Array]]:
        def keep(row: Any) -> str:
            self._uneven.append((row.number, row.actual_columns, row.text))
            # Arrow reads on while every row is skipped, so a wholly uneven file is cut short.
            return "skip" if len(self._uneven) < 10**6 else "error"

        lines, problem = self.layout.skip, None
        try:
            with self._data() as stream:
                options = self.layout.dialect.options(self.width, keep)
                for batch in pyarrow.csv.open_csv(stream, **options):
                    lines += len(batch)
                    yield batch.columns
        except pa.ArrowInvalid as error:
            problem = None if "Empty CSV" in str(error) else error
        yield [pa.array([], pa.string())] * self.width  # brings the last uneven rows to light
        if problem:
            raise DataError(
                f"{self.text.where}, after line {lines}: a double quote is never closed. "
                + self._quote_advice()
            )

    def _data(self) -> pa.NativeFile:
        """The text below the header."""
        dialect = self.layout.dialect
        with self.text.open() as stream:
            head = "".join(stream.readline() for _ in range(self.layout.skip))
            if not dialect.is_plain:
                buffer = pa.BufferOutputStream()
                while chunk := stream.read(texts.BLOCK_BYTES) + stream.readline():
                    buffer.write(dialect.rewritten(chunk).encode())
                return pa.BufferReader(buffer.getvalue())
        data = self.text.binary()
        if size := len(head.encode()):
            data.read(3 * data.read(size).startswith(b"\xef\xbb\xbf"))
        return data

    def _row_numbers(self, done: int, count: int) -> tuple[np.ndarray, list[tuple[int, int, str]]]:
        """The numbers of the next `count` even rows, and the uneven rows among or right after."""
        taken = 0
        while taken < len(self._uneven) and self._uneven[taken][0] <= done + count + taken + 1:
            taken += 1
        skipped, self._uneven[:taken] = self._uneven[:taken], []
        numbers = np.arange(done + 1, done + 1 + count + taken)
        return np.delete(numbers, [row[0] - done - 1 for row in skipped]), skipped

    def _line_breaks(self, columns: list[pa.Array]) -> np.ndarray:
        breaks = np.zeros(len(columns[0]), np.int64)
        for column in columns if self.text.has_quotes else ():
            if holds(column, b"\n", b"\r"):
                breaks += pc.count_substring_regex(column, _LINE_BREAK).to_numpy()
        return breaks

    def _pass_over(self, line: int, size: int, row: str) -> None:
        if re.search(_LINE_BREAK, row):
            raise DataError(
                f"{self.text.where}, line {line}: a double quote is out of place or never closed, "
                f"or the row has {size} cells in place of {self.width}. {self._quote_advice()}"
            )
        comment = row[0] in "#%" if self.layout.commented else COMMENT.match(row)
        if row.replace(self.delimiter, "").strip().strip("\x1a") and not comment:
            separator = self.layout.dialect.separator
            advice = "Put in the missing cells, which may be empty, or delete the row."
            if size > self.width:
                advice = f"Put double quotes around a cell that holds {separator!r}."
            if separator == " " and not self.layout.header:
                advice += " If each line is a user and all their items, add --format adjacency."
            raise DataError(
                f"{self.text.where}, line {line}, column {min(size, self.width) + 1}: the row has "
                f"{size} cell{'s' * (size > 1)}, but the table has {self.width} columns. {advice}"
            )
        self.passed_over += 1

    def _refuse_swallowed_rows(self, columns: list[pa.Array], lines: np.ndarray) -> None:
        """A stray quote makes one cell of all that lies before the next quote."""
        mark = f"\\x{ord(self.delimiter):02x}"
        cell = rf"[^{mark}\r\n]*"
        following = rf"(?:{mark}(?:[^ {mark}\r\n]{cell})?)"  # in prose, a space follows a comma
        for at, column in enumerate(columns):
            if not holds(column, b"\n", b"\r"):
                continue
            if at in self.ids:
                pattern = rf"(?s)[^'\s].*[\r\n]\s*[^'\s]|{mark}.*[\r\n]|[\r\n].*{mark}"
            else:
                rest, whole = following * (self.width - 1 - at), following * (self.width - 1)
                pattern = rf"^{cell}{rest}[\r\n]+{cell}(?:{whole}(?:[\r\n]|$)|{following * at}$)"
            if (row := pc.index(pc.match_substring_regex(column, pattern), True).as_py()) >= 0:
                raise DataError(
                    f"{self.text.where}, line {lines[row]}: a double quote opens a cell in column "
                    f"{at + 1} that runs on into the lines below. {self._quote_advice()}"
                )

    def _quote_advice(self) -> str:
        return "Remove the quote or, if this file's quotes are plain text, add --format unquoted."
