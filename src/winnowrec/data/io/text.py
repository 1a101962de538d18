"""Text files as blocks of cells, each row with the number of its line."""

import codecs
import csv
import gzip
import json
import zlib
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from winnowrec.core.errors import DataError
from winnowrec.data.io.formulas import holds
from winnowrec.data.io.layout import WHOLE_LINE, Layout
from winnowrec.data.io.limits import LIMITS, check_limit

Block = tuple[list[pa.Array], np.ndarray]  # columns, and the line or row number of each row
BLOCK_CELLS = 250_000
_BLOCK_BYTES = 4 * 2**20


def _gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_text(path: Path) -> IO[str]:
    opener: Any = gzip.open if _gzipped(path) else open
    return opener(path, "rt", encoding="utf-8-sig", newline="")


def check_text(where: str, path: Path) -> None:
    """One quick pass that refuses a file that is past a limit, cut short or not UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    size = lines = unfinished = 0
    opener: Any = gzip.open if _gzipped(path) else open
    try:
        with opener(path, "rb") as stream:
            while chunk := stream.read(LIMITS["bytes in a line"]):
                if b"\0" in chunk:
                    raise DataError(
                        f"{where} is not UTF-8 text: it holds zero bytes, as UTF-16 and binary "
                        "files do. Save it as CSV UTF-8."
                    )
                decoder.decode(chunk)
                end = b"\n" if b"\n" in chunk else b"\r"
                first = chunk.find(end) if end in chunk else len(chunk)
                check_limit(f"{where}, line {lines + 1}", "bytes in a line", unfinished + first)
                unfinished = len(chunk.rpartition(end)[2]) + (end not in chunk) * unfinished
                size, lines = size + len(chunk), lines + chunk.count(end)
                check_limit(where, "bytes", size)
                check_limit(where, "rows", lines - 1)
            decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line = lines + error.object[: error.start].count(b"\n") + 1
        raise DataError(f"{where}, line {line}: not UTF-8 text. Save it as CSV UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{where} is not a whole gzip file: {error}.") from None


def delimited(where: str, path: Path, layout: Layout) -> Iterator[Block]:
    """Arrow reads while the rows are regular; from the first that is not, `csv` takes over."""
    done = yield from _regular(path, layout)
    if done is not None:
        yield from _irregular(where, path, layout, done)


def _regular(path: Path, layout: Layout) -> Generator[Block, None, int | None]:
    """Read rows of full width, one to a line. Return the lines read, unless that was all."""
    done, names = layout.skip, [str(i) for i in range(len(layout.names))]
    if layout.separator == WHOLE_LINE:
        return done
    try:
        with pa.input_stream(path, compression="gzip" if _gzipped(path) else None) as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=_BLOCK_BYTES, skip_rows=done, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                for column in batch.columns:
                    padded = layout.separator == " " and pc.any(pc.equal(column, "")).as_py()
                    if padded or holds(column, b"\n", b"\r", b' "'):
                        return done
                yield batch.columns, np.arange(done + 1, done + 1 + len(batch))
                done += len(batch)
    except pa.ArrowInvalid:
        return done
    return None


def _irregular(where: str, path: Path, layout: Layout, done: int) -> Iterator[Block]:
    width, line = len(layout.names), done + 1
    rows: list[list[str]] = []
    numbers: list[int] = []
    with open_text(path) as stream:
        reader = csv.reader(
            islice(stream, done, None),
            delimiter=layout.separator,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                if len(cells) != width:
                    if any(map(str.strip, cells[width:])):
                        raise DataError(
                            f"{where}, line {line}, column {width + 1}: the row has {len(cells)} "
                            f"cells but the table has {width} columns. Put double quotes around "
                            f"a cell that holds {layout.separator!r}."
                        )
                    cells = cells[:width] + [""] * (width - len(cells))
                rows.append(cells)
                numbers.append(line)
                line = done + reader.line_num + 1
                if len(rows) * width >= BLOCK_CELLS:
                    yield _block(rows, numbers)
                    rows, numbers = [], []
        except csv.Error as error:
            raise DataError(
                f"{where}, line {line}: a double quote is out of place or never closed ({error})."
            ) from None
    if rows:
        yield _block(rows, numbers)


def _block(rows: list[list[str]], numbers: list[int]) -> Block:
    return [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], np.array(numbers)


def _line_groups(path: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    done = 0
    with open_text(path) as stream:
        while lines := stream.readlines(_BLOCK_BYTES):
            yield lines, np.arange(done + 1, done + 1 + len(lines))
            done += len(lines)


def adjacency(path: Path) -> Iterator[Block]:
    """Lines of `user item item ...` as one row for each pair; a user alone gives a blank row."""
    for lines, numbers in _line_groups(path):
        cells = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pa.array(lines, pa.string())))
        flat, starts = cells.flatten(), cells.offsets.to_numpy()
        line = pc.list_parent_indices(cells).to_numpy()
        is_item = np.arange(len(flat)) != starts[line]
        alone = np.diff(starts)[line] == 1
        pair = [pc.if_else(alone, "", column) for column in (flat.take(starts[line]), flat)]
        yield [column.filter(is_item | alone) for column in pair], numbers[line[is_item | alone]]


def json_lines(where: str, path: Path) -> Iterator[tuple[list[dict[str, Any]], np.ndarray]]:
    """Blocks of objects. Arrow's reader is not used: it turns ids into dates and floats."""
    for lines, numbers in _line_groups(path):
        records = []
        for line, number in zip(lines, numbers.tolist(), strict=True):
            try:
                record = {} if line.isspace() else json.loads(line)
            except (ValueError, RecursionError) as error:
                raise DataError(
                    f"{where}, line {number}, column {getattr(error, 'colno', 1)}: "
                    "not valid JSON. JSON Lines holds one whole object on each line."
                ) from None
            if not isinstance(record, dict):
                raise DataError(f"{where}, line {number}: each line must hold one JSON object.")
            records.append(record)
        yield records, numbers
