"""Delimited text. Arrow parses it, and the slower `csv` finds the line that a message names."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from winnowrec.core.errors import DataError
from winnowrec.data.io import text as texts
from winnowrec.data.io.arrays import Column, each, mask
from winnowrec.data.io.formulas import holds, unescape, were_escaped

WHOLE_LINE = "\x01"  # a separator that no text file holds
COMMENT = re.compile(r"[#%]([#%\s]|$)")
_SPARE_SPACES = re.compile(r'("[^"\r\n]*")|(?<![^ \r\n]) +| +(?![^\r\n])')
_QUOTE_ADVICE = "Remove the quote or, if this file's quotes are plain text, add --format unquoted."


class Record(NamedTuple):
    """A row, and the lines on which it starts and ends."""

    line: int
    end: int
    cells: list[str]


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

    def rewritten(self, text: str) -> str:
        """Whole lines, as Arrow can parse them."""
        if self.separator == " ":
            raw = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
            spare = ((raw[1:-1] == 32) & (np.minimum(raw[:-2], raw[2:]) <= 32)).any()
            return _SPARE_SPACES.sub(r"\1", text) if spare else text
        text = text.replace(self.separator, self.delimiter)
        quoted = rf'(?m)(^|{re.escape(self.delimiter)}) *("[^"]*(?:""[^"]*)*")'
        return re.sub(quoted, r"\1\2", text) if self.padded else text

    def records(self, lines: Iterable[str], above: int = 0) -> Iterator[Record]:
        """The rows of rewritten lines, however many cells each has."""
        csv.field_size_limit(2**31 - 1)  # the default is far below our limit on a line
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        reader, end = csv.reader(lines, delimiter=self.delimiter, quoting=quoting), above
        for cells in reader:
            yield Record(end + 1, end := above + reader.line_num, cells)

    def sample(self, lines: Sequence[str]) -> list[Record]:
        """The rows among a file's first lines that are not blank, with their cells trimmed."""
        records = self.records(io.StringIO(self.rewritten("".join(lines)), newline=""))
        trimmed = (r._replace(cells=[cell.strip() for cell in r.cells]) for r in records)
        return [record for record in trimmed if any(record.cells)]


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    header: bool
    skip: int
    """How many lines lie before the data, the header among them."""
    commented: bool = False
    """Whether the file starts with comments, so that a later `#` or `%` starts one too."""


class Delimited(texts.TextReader):
    """A text table. `_numbers` counts the rows that are empty or as wide as the table, from 0."""

    def __init__(self, text: texts.Text, layout: Layout) -> None:
        super().__init__(text, layout.names)
        self.layout, self.dialect, self.header = layout, layout.dialect, layout.header
        self.separator, self.title_lines = self.dialect.separator, layout.skip - layout.header

    @property
    def _ids(self) -> list[int]:
        return [at for part, at in self.parts.items() if part in ("user", "item", "friend")]

    def read(self, columns: Sequence[int], enough: float = np.inf) -> list[Column]:
        cells = super().read(columns, enough)
        if (bare := [each(unescape, column) for column in cells]) == cells:
            return cells
        ids = [chunk for column in super().read(self._ids, enough) for chunk in column.chunks]
        return bare if were_escaped(pa.chunked_array(ids).unique()) else cells

    def place(self, row: int) -> str:
        return self._place(np.concatenate(self._numbers)[row])

    def _place(self, number: int) -> str:
        even = (record for record in self._records() if len(record.cells) in (0, len(self.names)))
        return f"{self.where}, {self.unit} {next(islice(even, number, None)).line}"

    def _data(self) -> pa.NativeFile:
        """The text below the header, as UTF-8."""
        dialect = self.dialect
        with self.text.open() as stream:
            head = "".join(islice(stream, self.layout.skip))
            if dialect.padded or dialect.delimiter in (" ", WHOLE_LINE) or not self.text.is_utf8:
                buffer = pa.BufferOutputStream()
                while chunk := stream.read(texts.BLOCK_BYTES) + stream.readline():
                    buffer.write(dialect.rewritten(chunk).encode())
                return pa.BufferReader(buffer.getvalue())
        data = self.text.binary()
        if size := len(head.encode()):
            data.read(3 * data.read(size).startswith(b"\xef\xbb\xbf"))
        return data

    def _records(self) -> Iterator[Record]:
        with io.TextIOWrapper(self._data(), "utf-8-sig", newline="") as stream:
            yield from self.dialect.records(stream, self.layout.skip)

    def _blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        done = 0
        for cells in self._batches():
            self._refuse_swallowed_rows(cells, done)
            empty = _rows_among(cells, [[""]] * len(cells))
            if self.header:  # joined files repeat it
                empty |= _rows_among(cells, [[name, "\ufeff" + name] for name in self.names])
            if self.layout.commented:
                empty |= mask(pc.match_substring_regex(cells[0], r"^[#%](\s|$)"))
            self.empty_rows += int(empty.sum())
            self._numbers.append(np.arange(done, done := done + len(empty), dtype=np.int32)[~empty])
            kept = [cells[at].filter(~empty) if empty.any() else cells[at] for at in columns]
            yield [pc.utf8_trim_whitespace(column) for column in kept]

    def _batches(self) -> Iterator[list[pa.Array]]:
        def uneven(row: Any) -> str:
            self.empty_rows += 1
            return "skip" if self._is_filler(row.text) else "error"

        names = [str(at) for at in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=texts.BLOCK_BYTES, column_names=names
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.dialect.delimiter,
            quote_char='"' if self.dialect.quotes else False,
            newlines_in_values=self.dialect.quotes,
            ignore_empty_lines=False,
            invalid_row_handler=uneven,
        )
        types = dict.fromkeys(names, pa.string())
        converting = pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False)
        try:
            with self._data() as stream:
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                    yield batch.columns
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error):
                raise self._first_fault() from None

    def _is_filler(self, row: str) -> bool:
        """Whether a row of the wrong width is blank or a comment."""
        comment = row.startswith(("#", "%")) if self.layout.commented else COMMENT.match(row)
        blank = not row.replace(self.dialect.delimiter, "").strip().strip("\x1a")
        return blank or (bool(comment) and not re.search(r"[\r\n]", row))

    def _first_fault(self) -> DataError:
        width, separator, opened = len(self.names), self.separator, 0
        for line, end, cells in self._records():
            opened, size = line if end > line else opened, len(cells)
            if size == width or self._is_filler(self.dialect.delimiter.join(cells)):
                continue
            if end > line:
                break
            advice = "Put in the missing cells, which may be empty, or delete the row."
            if size > width:
                advice = f"Put double quotes around a cell that holds {separator!r}."
            if separator == " " and not self.header:
                advice += " If each line is a user and all their items, add --format adjacency."
            return DataError(
                f"{self.where}, line {line}, column {min(size, width) + 1}: the row has "
                f"{size} cell{'s' * (size > 1)}, but the table has {width} columns. {advice}"
            )
        return DataError(
            f"{self.where}, line {opened or line}: a double quote is out of place or never closed, "
            f"or the row does not have {width} cells. {_QUOTE_ADVICE}"
        )

    def _refuse_swallowed_rows(self, columns: list[pa.Array], done: int) -> None:
        """A stray quote makes one cell of all that lies before the next quote."""
        mark, width = f"\\x{ord(self.dialect.delimiter):02x}", len(columns)
        cell = rf"[^{mark}\r\n]*"
        following = rf"(?:{mark}(?:[^ {mark}\r\n]{cell})?)"  # in prose, a space follows a comma
        for at, column in enumerate(columns):
            if not holds(column, b"\n", b"\r"):
                continue
            if at in self._ids:
                pattern = rf"(?s)[^'\s].*[\r\n]\s*[^'\s]|{mark}.*[\r\n]|[\r\n].*{mark}"
            else:
                rest, whole = following * (width - 1 - at), following * (width - 1)
                pattern = rf"^{cell}{rest}[\r\n]+{cell}(?:{whole}(?:[\r\n]|$)|{following * at}$)"
            if (row := pc.index(pc.match_substring_regex(column, pattern), True).as_py()) >= 0:
                raise DataError(
                    f"{self._place(done + row)}: a double quote opens a cell in column {at + 1} "
                    f"that runs on into the lines below. {_QUOTE_ADVICE}"
                )


def _rows_among(columns: list[pa.Array], allowed: list[list[str]]) -> np.ndarray:
    """Mark the rows in which every cell, trimmed, is one of its column's `allowed`."""
    marked, rows = np.zeros(len(columns[0]), bool), None
    for column, values in zip(columns, allowed, strict=True):
        cells = pc.utf8_trim_whitespace(column if rows is None else column.take(rows))
        fits = np.any([mask(pc.equal(cells, value)) for value in values], axis=0)
        rows = np.flatnonzero(fits) if rows is None else rows[fits]
    marked[rows] = True
    return marked
