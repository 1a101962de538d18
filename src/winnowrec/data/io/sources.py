"""Files and in-memory tables of every form, behind one interface."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from winnowrec.core.errors import DataError
from winnowrec.data.ids import id_text
from winnowrec.data.io import text
from winnowrec.data.io.columns import Options, assign, default_names, id_parts, listed
from winnowrec.data.io.formulas import unescape
from winnowrec.data.io.layout import SAMPLE_LINES, find_layout
from winnowrec.data.io.limits import check_limit
from winnowrec.data.io.text import BLOCK_CELLS, Block

_BY_SUFFIX = {"parquet": "parquet", "pq": "parquet", "jsonl": "jsonl", "ndjson": "jsonl"}
_UNREAD = {
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), "a spreadsheet workbook. Save it as CSV UTF-8"),
    **dict.fromkeys(("zip", "tar", "tgz", "bz2", "xz", "zst", "7z"), "an archive. Unpack it first"),
}


def suffix_of(path: Path) -> str:
    """`csv` for `a.CSV` and for `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix[1:]


def to_arrow(values: Any) -> pa.Array:
    """A list or pandas column as Arrow. One of mixed types becomes text."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        column = pa.array([id_text(v) or (None if pd.isna(v) is True else str(v)) for v in values])
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


class TableReader:
    """An opened table. A subclass sets `names` and gives the blocks."""

    names: list[str]
    unit = "row"
    header = True
    separator: str | None = None

    def __init__(self, where: str) -> None:
        self.where = where
        self.parts: dict[str, int] = {}
        self.recalled: set[str] = set()
        """The parts that an earlier table had too."""
        self.samples: dict[str, str] = {}
        self.time_problem: str | None = None
        self.title_lines = 0
        self.empty_rows = 0

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        """These columns of the data rows, a bounded number of rows at a time."""
        raise NotImplementedError

    def frame(self) -> pd.DataFrame:
        """Every column of the data rows."""
        frames = [
            pa.table(columns, names=self.names).to_pandas(integer_object_nulls=True)
            for columns, _ in self.blocks(range(len(self.names)))
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=self.names)

    def place(self, number: int, part: str) -> str:
        """Where a cell is, for a message."""
        return (
            f"{self.where}, {self.unit} {number}, column {listed([self.names[self.parts[part]]])}"
        )


class _Text(TableReader):
    unit = "line"

    def __init__(self, where: str, path: Path, kind: str, options: Options) -> None:
        super().__init__(where)
        self.path, self.layout = path, None
        self.names, self.header = id_parts(kind), False
        if options.format == "adjacency":
            return
        with text.open_text(path) as stream:
            lines = list(islice(stream.readlines(2**20), SAMPLE_LINES))
        if not any(line.strip() for line in lines) and len(lines) < SAMPLE_LINES:
            return  # an empty file, in which the adjacency reader finds no rows
        self.layout = layout = find_layout(where, lines, kind, options)
        self.names, self.header, self.separator = layout.names, layout.header, layout.separator
        self.title_lines = layout.skip - layout.header

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        self.empty_rows = count = 0
        for cells, lines in (
            text.delimited(self.where, self.path, self.layout)
            if self.layout
            else text.adjacency(self.path)
        ):
            count += len(lines)
            check_limit(self.where, "rows", count)
            cells = [unescape(column) for column in cells]
            empty = _rows_equal(cells, [""] * len(cells))
            if self.header:  # joined files repeat it
                empty |= _rows_equal(cells, self.names)
            self.empty_rows += int(empty.sum())
            kept = [cells[i].filter(~empty) if empty.any() else cells[i] for i in columns]
            yield kept, lines[~empty]


def _rows_equal(columns: list[pa.Array], row: list[str]) -> np.ndarray:
    equal = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, row, strict=True):
        if equal.any():
            equal &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
    return equal


class _JsonLines(TableReader):
    unit = "line"

    def __init__(self, where: str, path: Path, kind: str) -> None:
        super().__init__(where)
        self.path = path
        self.names = self._keys(islice(text.json_lines(where, path), 1)) or id_parts(kind)

    def _keys(self, blocks: Iterator[tuple[list[dict[str, Any]], np.ndarray]]) -> list[str]:
        return list(dict.fromkeys(key for records, _ in blocks for r in records for key in r))

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        self.empty_rows = 0
        for records, lines in text.json_lines(self.where, self.path):
            filled = np.array([bool(record) for record in records])
            self.empty_rows += int((~filled).sum())
            cells = [[r.get(self.names[i]) for r in records if r] for i in columns]
            try:
                arrays = [to_arrow(column) for column in cells]
            except UnicodeEncodeError as error:
                raise DataError(f"{self.where}: {error.object!a} is not valid text.") from None
            yield arrays, lines[filled]

    def frame(self) -> pd.DataFrame:
        self.names = self._keys(text.json_lines(self.where, self.path)) or self.names
        check_limit(self.where, "columns", len(self.names))
        return super().frame()


class _Parquet(TableReader):
    def __init__(self, where: str, path: Path) -> None:
        super().__init__(where)
        self.path = path
        with self._open() as file:
            self.names = file.schema_arrow.names
            check_limit(where, "rows", file.metadata.num_rows)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{self.where} is not a whole Parquet file: {error}") from None

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        names, done, size = [self.names[i] for i in columns], 0, 0
        with self._open() as file:
            for batch in file.iter_batches(columns=names):
                size += batch.nbytes
                check_limit(self.where, "bytes", size)
                yield [batch[name] for name in names], np.arange(len(batch)) + done + 1
                done += len(batch)


class _Memory(TableReader):
    def __init__(self, table: Any, kind: str, options: Options) -> None:
        super().__init__(f"The {kind} table")
        if not isinstance(table, pd.DataFrame):
            try:
                table = pa.table(table)
            except (TypeError, ValueError):
                raise DataError(
                    f"{self.where} must be a path, or a pandas, Polars or Arrow table, "
                    f"not {type(table).__name__}."
                ) from None
        self.table = table
        check_limit(self.where, "rows", len(table))
        names = list(table.columns) if isinstance(table, pd.DataFrame) else table.column_names
        self.names = [str(name) for name in names]
        unnamed = bool(names) and names == list(range(len(names)))
        if unnamed and all(options.column(kind, part) is None for part in id_parts(kind)):
            rated = len(names) > 2 and pd.api.types.is_numeric_dtype(table[2])
            self.names, self.header = (
                default_names(self.where, len(names), kind, options, rated),
                False,
            )

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        for start in range(0, len(self.table), BLOCK_CELLS):
            if isinstance(self.table, pd.DataFrame):
                cells = [to_arrow(self.table.iloc[start : start + BLOCK_CELLS, i]) for i in columns]
            else:
                cells = [self.table[i].slice(start, BLOCK_CELLS).combine_chunks() for i in columns]
            yield cells, np.arange(len(cells[0])) + start + 1

    def frame(self) -> pd.DataFrame:
        if isinstance(self.table, pd.DataFrame):
            return self.table.set_axis(self.names, axis=1).reset_index(drop=True)
        return super().frame()


class _Files(TableReader):
    """Several files as one table. Their columns are matched by name."""

    def __init__(self, where: str, paths: Sequence[Path], kind: str, options: Options) -> None:
        super().__init__(where)
        self.files = [open_source(path, kind, options) for path in paths]
        self.current = first = self.files[0]
        self.names, self.header, self.separator = list(first.names), first.header, first.separator
        for file in self.files[1:]:
            for part in file.parts.keys() & first.parts.keys():
                file.names[file.parts[part]] = first.names[first.parts[part]]
            self.names += [name for name in file.names if name not in self.names]
        self.title_lines = sum(file.title_lines for file in self.files)

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        self.empty_rows = count = 0
        for file in self.files:
            self.current, names = file, [self.names[i] for i in columns]
            present = [name for name in names if name in file.names]
            for cells, numbers in file.blocks([file.names.index(name) for name in present]):
                count += len(numbers)
                check_limit(self.where, "rows", count)
                found = dict(zip(present, cells, strict=True))
                yield [found.get(n, pa.nulls(len(numbers), pa.string())) for n in names], numbers
            self.empty_rows += file.empty_rows

    def place(self, number: int, part: str) -> str:
        return self.current.place(number, part) if part in self.current.parts else self.where


def open_source(table: Any, kind: str, options: Options) -> TableReader:
    """Open a path or an in-memory table, and find the columns that its kind needs."""
    is_path = isinstance(table, str | os.PathLike)
    source: TableReader
    if isinstance(table, list) and table and all(isinstance(t, str | os.PathLike) for t in table):
        source = _Files(" and ".join(map(str, table)), [Path(t) for t in table], kind, options)
    elif is_path:
        source = _open_file(Path(table), kind, options)
    else:
        source = _Memory(table, kind, options)
    check_limit(source.where, "columns", len(source.names))
    if len(source.names) == len(id_parts(kind)) == 1:
        source.parts = {id_parts(kind)[0]: 0}
    else:
        source.parts, source.time_problem = assign(source.where, source.names, kind, options)
    source.recalled = source.parts.keys() & options.recalled(kind).get("parts", {}).keys()
    return source


def _open_file(path: Path, kind: str, options: Options) -> TableReader:
    where, suffix = str(path), suffix_of(path)
    if not path.is_file():
        problem = "is not a plain file" if path.exists() else "does not exist"
        raise DataError(f"{where} {problem}.")
    if suffix in _UNREAD:
        raise DataError(f"{where} is {_UNREAD[suffix]}.")
    check_limit(where, "bytes", path.stat().st_size)
    form = options.format if options.format != "no-header" else None
    form = form or ("jsonl" if suffix == "json" else _BY_SUFFIX.get(suffix))
    if form == "parquet":
        return _Parquet(where, path)
    text.check_text(where, path)
    return _JsonLines(where, path, kind) if form == "jsonl" else _Text(where, path, kind, options)
