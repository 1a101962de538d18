"""Text files as checked UTF-8, and the two forms that are read line by line."""

import codecs
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError
from winnowrec.data.io.limits import LIMITS, check_limit

Block = tuple[list[pa.Array], np.ndarray]  # columns, and the line or row number of each row
Records = tuple[list[dict[str, Any]], np.ndarray]
BLOCK_CELLS = 250_000
BLOCK_BYTES = 4 * 2**20


class EncodingError(DataError):
    """A file is not text in the encoding that it was read in."""


class Text:
    """UTF-8 text in a file or in memory. One past a limit, cut short or not text is refused."""

    def __init__(
        self, where: str, source: Path | pa.Buffer, encoding: str | None = None, json: bool = False
    ) -> None:
        self.where, self.source = where, source
        self.gzipped = isinstance(source, Path) and source.suffix.lower() == ".gz"
        if encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            recoded = pa.BufferOutputStream()
            for chunk in self._decoded(encoding):
                recoded.write(chunk.encode(errors="replace"))
            self.source, self.gzipped = recoded.getvalue(), False
        self.has_quotes = False
        # A JSON array may be one long line.
        start = next(self._decoded("utf-8")) if json else ""
        self.is_array = start.lstrip("\ufeff \t\r\n").startswith("[")
        self._check_lines()

    def binary(self) -> pa.NativeFile:
        return pa.input_stream(self.source, compression="gzip" if self.gzipped else None)

    def open(self) -> IO[str]:
        return io.TextIOWrapper(self.binary(), encoding="utf-8-sig", newline="")

    def line_groups(self) -> Iterator[tuple[list[str], np.ndarray]]:
        """The lines, some at a time, with their numbers."""
        done = 0
        with self.open() as stream:
            while lines := stream.readlines(BLOCK_BYTES):
                yield lines, np.arange(done + 1, done + 1 + len(lines))
                done += len(lines)

    def _decoded(self, encoding: str) -> Iterator[str]:
        decoder, size, line = codecs.getincrementaldecoder(encoding)(), 0, 1
        try:
            with self.binary() as stream:
                while chunk := stream.read(LIMITS["bytes in a line"]):
                    check_limit(self.where, "bytes", size := size + len(chunk))
                    if "\0" in (text := decoder.decode(chunk)):
                        if text.count("\0") > min(len(text) // 10, 100):
                            raise UnicodeError
                        line += text.partition("\0")[0].count("\n")
                        raise DataError(f"{self.where}, line {line}: a zero byte. Remove it.")
                    yield text
                    line += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
                yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raw, start = getattr(error, "object", chunk), getattr(error, "start", 0)
            line += raw[:start].count(b"\n")
            example = "utf-16" if b"\0" in raw else "latin-1"
            raise EncodingError(
                f"{self.where}, line {line}: not {encoding.upper()} text. Name its encoding, as "
                f"in --encoding {example}, or save it as CSV UTF-8."
            ) from None
        except OSError as error:
            if not self.gzipped or error.errno:
                raise
            raise DataError(f"{self.where} is not a whole gzip file: {error}.") from None

    def _check_lines(self) -> None:
        lines = unfinished = 0
        for chunk in self._decoded("utf-8"):
            end = "\n" if "\n" in chunk else "\r"
            first = chunk.find(end) if end in chunk else len(chunk)
            length = 0 if self.is_array else unfinished + first
            check_limit(f"{self.where}, line {lines + 1}", "bytes in a line", length)
            unfinished = len(chunk) - chunk.rfind(end) - 1 + (end not in chunk) * unfinished
            check_limit(self.where, "rows", (lines := lines + chunk.count(end)) - 1)
            self.has_quotes |= '"' in chunk


def adjacency(text: Text) -> Iterator[Block]:
    """Lines of `user item item ...` as one row for each pair; a user alone gives a blank row."""
    for lines, numbers in text.line_groups():
        cells = pc.utf8_trim_whitespace(pa.array(lines, pa.string()))
        cells = pc.utf8_split_whitespace(pc.replace_substring_regex(cells, r"^[#%]\s.*", ""))
        flat, starts = cells.flatten(), cells.offsets.to_numpy()
        line = pc.list_parent_indices(cells).to_numpy()
        is_item = np.arange(len(flat)) != starts[line]
        alone = np.diff(starts)[line] == 1
        pair = [pc.if_else(alone, "", column) for column in (flat.take(starts[line]), flat)]
        yield [column.filter(is_item | alone) for column in pair], numbers[line[is_item | alone]]


def json_lines(text: Text) -> Iterator[Records]:
    """Blocks of objects. Arrow's reader is not used: it turns ids into dates and floats."""
    for lines, numbers in text.line_groups():
        records = []
        for line, number in zip(lines, numbers.tolist(), strict=True):
            record = {} if line.isspace() else _json(text.where, line.rstrip(), number)
            if not isinstance(record, dict):
                raise DataError(f"{text.where}, line {number}: a line must hold one JSON object.")
            records.append(record)
        yield records, numbers


def json_array(text: Text) -> list[Records]:
    """Blocks of the objects in one array."""
    with text.open() as stream:
        records = _json(text.where, stream.read(), 1)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise DataError(f"{text.where}, row {number}: the array must hold JSON objects.")
    blocks = (records[at : at + BLOCK_CELLS] for at in range(0, len(records), BLOCK_CELLS))
    return [(some, np.arange(len(some)) + n * BLOCK_CELLS + 1) for n, some in enumerate(blocks)]


def _json(where: str, text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise DataError(
            f"{where}, line {line}, column {getattr(error, 'colno', 1)}: not valid JSON. "
            "Give an array of objects, or one whole object on each line."
        ) from None
