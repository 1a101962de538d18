"""Text files, and the two forms that are read line by line: adjacency lists and JSON."""

import codecs
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError
from winnowrec.data.io.limits import LIMITS, check_limit
from winnowrec.data.io.reader import TableReader

BLOCK_BYTES = 4 * 2**20


class EncodingError(DataError):
    """A file is not text in the encoding that it was read in."""


@dataclass(frozen=True)
class Text:
    """Text in a file or in memory."""

    where: str
    source: Path | pa.Buffer
    encoding: str = "utf-8"

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name.startswith("utf-8")

    def binary(self) -> pa.NativeFile:
        gzipped = isinstance(self.source, Path) and self.source.suffix.lower() == ".gz"
        return pa.input_stream(self.source, compression="gzip" if gzipped else None)

    def open(self) -> IO[str]:
        encoding = "utf-8-sig" if self.is_utf8 else self.encoding
        return io.TextIOWrapper(self.binary(), encoding, "surrogateescape", newline="")

    def line_groups(self) -> Iterator[tuple[list[str], np.ndarray]]:
        """The lines, some at a time, with their numbers."""
        done = 0
        with self.open() as stream:
            while lines := stream.readlines(BLOCK_BYTES):
                yield lines, np.arange(done + 1, (done := done + len(lines)) + 1)

    def checked(self, long_lines: bool) -> "Text":
        """Refuse a file that is past a limit, cut short or not text."""
        most, size, line, chunk = LIMITS["bytes in a line"], 0, 1, ""
        try:
            with self.open() as stream:
                while chunk := stream.read(most) + stream.readline(most):
                    raw = np.frombuffer(chunk.encode(), np.uint8)
                    check_limit(self.where, "bytes", size := size + len(raw))
                    if chunk.count("\0", 0, 100) > 2:
                        raise UnicodeError
                    if "\0" in chunk:
                        line += chunk.count("\n", 0, chunk.index("\0"))
                        raise DataError(f"{self.where}, line {line}: a zero byte. Remove it.")
                    last = max(chunk.rfind(end, 0, most) for end in "\r\n") + 1
                    line += int(np.count_nonzero(raw[:-1] == ord("\n")))
                    if len(chunk) > most and not long_lines:
                        length = len(chunk.rstrip("\r\n")) - last
                        check_limit(f"{self.where}, line {line}", "bytes in a line", length)
                    check_limit(self.where, "rows", line - 1)
                    line += chunk.endswith("\n")
        except UnicodeError as error:
            line += chunk.count("\n", 0, getattr(error, "start", 0))
            utf16 = "utf-16-le" if chunk[:1].isascii() else "utf-16"  # by its byte-order mark
            example = utf16 if "\0" in chunk else "latin-1"
            raise EncodingError(
                f"{self.where}, line {line}: not {self.encoding.upper()} text. Name its encoding, "
                f"as in --encoding {example}, or save it as CSV UTF-8."
            ) from None
        except OSError as error:
            if error.errno:
                raise
            raise DataError(f"{self.where} is not a whole gzip file: {error}.") from None
        return self


class TextReader(TableReader):
    unit = "line"
    is_text = True

    def __init__(self, text: Text, names: list[str]) -> None:
        super().__init__(text.where)
        self.text, self.names = text, names


class Adjacency(TextReader):
    """Lines of `user item item ...`, as one row for each pair."""

    header = False

    def _blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        for lines, numbers in self.text.line_groups():
            cells = pc.utf8_trim_whitespace(pa.array(lines, pa.string()))
            cells = pc.utf8_split_whitespace(pc.replace_substring_regex(cells, r"^[#%]\s.*", ""))
            items = pc.list_slice(cells, 1)
            line = pc.list_parent_indices(items).to_numpy()
            self.empty_rows += int((np.diff(items.offsets) == 0).sum())
            self._numbers.append(numbers[line])
            pair = pc.list_element(cells, 0).take(line), items.flatten()
            yield [pair[at] for at in columns]


class Json(TextReader):
    """An object on each line, or one array. Arrow's reader would turn some ids into dates."""

    def __init__(self, text: Text, names: list[str]) -> None:
        super().__init__(text, names)
        with text.open() as stream:
            start = stream.read(4096)
            is_array = start.lstrip().startswith("[")
            self.array = self._parsed(start + stream.read(), 1) if is_array else None
        self.unit = "row" if is_array else "line"
        self.names = self._keys(next(self._records(), ([],))[0]) or names

    def _parsed(self, text: str, line: int) -> Any:
        try:
            return json.loads(text.rstrip() or "{}")
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise DataError(
                f"{self.where}, line {line}, column {getattr(error, 'colno', 1)}: not valid JSON. "
                "Give an array of objects, or one whole object on each line."
            ) from None

    def _records(self) -> Iterator[tuple[list[dict[str, Any]], np.ndarray]]:
        groups = ((list(map(self._parsed, *group)), group[1]) for group in self.text.line_groups())
        whole = self.array is not None and [(self.array, np.arange(len(self.array)) + 1)]
        for records, numbers in whole or groups:
            for record, number in zip(records, numbers, strict=True):
                if not isinstance(record, dict):
                    rule = "the array must hold JSON objects" if whole else "not one JSON object"
                    raise DataError(f"{self.where}, {self.unit} {number}: {rule}.")
            yield records, numbers

    def _keys(self, records: list[dict[str, Any]]) -> list[str]:
        return list(dict.fromkeys(key for record in records for key in record))

    def _blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        for records, numbers in self._records():
            self.empty_rows += records.count({})
            self._numbers.append(numbers[np.fromiter(map(bool, records), bool)])
            records = list(filter(None, records))
            yield [self._arrow(at, [r.get(self.names[at]) for r in records]) for at in columns]

    def frame(self) -> pd.DataFrame:
        keys = (key for records, _ in self._records() for key in self._keys(records))
        self.names = list(dict.fromkeys([*self.names, *keys]))
        check_limit(self.where, "columns", len(self.names))
        return super().frame()
