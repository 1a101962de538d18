"""Files and in-memory tables of every form, behind one interface."""

import glob
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data.ids import id_text
from winnowrec.data.io.columns import Options, assign, id_parts, listed
from winnowrec.data.io.delimited import DelimitedRows
from winnowrec.data.io.formulas import unescape, were_escaped
from winnowrec.data.io.headerless import guess_names
from winnowrec.data.io.layout import SAMPLE_LINES, find_layout
from winnowrec.data.io.limits import check_limit
from winnowrec.data.io.text import (
    BLOCK_CELLS,
    Block,
    EncodingError,
    Records,
    Text,
    adjacency,
    json_array,
    json_lines,
)
from winnowrec.data.io.workbook import sheets

_BY_SUFFIX = {
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "jsonl"),
    **dict.fromkeys(("xlsx", "xlsm"), "workbook"),
}
_UNREAD = {
    **dict.fromkeys(("xls", "ods"), "an older kind of workbook. Save it as .xlsx or CSV UTF-8"),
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
    is_text = False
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


class _Delimited(TableReader):
    unit = "line"
    is_text = True

    def __init__(self, text: Text, kind: str, options: Options) -> None:
        super().__init__(text.where)
        self.text, self.kind, self.layout = text, kind, None
        self.names, self.header = id_parts(kind), False
        if options.format != "adjacency" and (lines := _first_lines(text)):
            self.layout = find_layout(self.where, lines, kind, options)
        if layout := self.layout:
            self.names, self.header = layout.names, layout.header
            self.separator, self.title_lines = layout.dialect.separator, layout.skip - layout.header

    @property
    def _ids(self) -> list[int]:
        return [self.parts[part] for part in id_parts(self.kind)]

    def _rows(self) -> Iterable[Block]:
        if self.layout is None:  # also an empty file, in which this finds no rows
            return adjacency(self.text)
        return DelimitedRows(self.text, self.layout, self._ids)

    @cached_property
    def _guarded(self) -> bool:
        """Whether apostrophes guard formulas here, as in our own files. This takes a pass."""
        cells = [pc.utf8_trim_whitespace(c[i]).unique() for c, _ in self._rows() for i in self._ids]
        return were_escaped(pa.chunked_array(cells).unique())

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        self.empty_rows = count = 0
        for cells, lines in (rows := self._rows()):
            check_limit(self.where, "rows", count := count + len(lines))
            empty = _rows_among(cells, [[""]] * len(cells))
            if self.header:  # joined files repeat it
                empty |= _rows_among(cells, [[name, "\ufeff" + name] for name in self.names])
            if self.layout and self.layout.commented:
                comment = pc.match_substring_regex(cells[0], r"^[#%](\s|$)")
                empty |= comment.to_numpy(zero_copy_only=False)
            self.empty_rows += int(empty.sum())
            kept = [cells[i].filter(~empty) if empty.any() else cells[i] for i in columns]
            yield [self._plain(column) for column in kept], lines[~empty]
        self.empty_rows += getattr(rows, "passed_over", 0)

    def _plain(self, column: pa.Array) -> pa.Array:
        bare = unescape(column := pc.utf8_trim_whitespace(column))
        return column if bare is column or bare.equals(column) or not self._guarded else bare


def _first_lines(text: Text) -> list[str]:
    """The lines to judge a file by, however long its comments are. None if it is blank."""
    lines: list[str] = []
    rows = size = 0
    with text.open() as stream:
        while rows < SAMPLE_LINES and size < 2**20 and (line := stream.readline()):
            lines.append(line)
            rows, size = rows + (line[0] not in "#%" and not line.isspace()), size + len(line)
    return lines if any(map(str.strip, lines)) else []


def _rows_among(columns: list[pa.Array], allowed: list[list[str]]) -> np.ndarray:
    """Mark the rows in which every cell, trimmed, is one of its column's `allowed`."""
    marked, rows = np.zeros(len(columns[0]), bool), None
    for column, values in zip(columns, allowed, strict=True):
        cells = pc.utf8_trim_whitespace(column if rows is None else column.take(rows))
        fits = np.any([pc.equal(cells, v).to_numpy(zero_copy_only=False) for v in values], axis=0)
        rows = np.flatnonzero(fits) if rows is None else rows[fits]
    marked[rows] = True
    return marked


class _Json(TableReader):
    is_text = True

    def __init__(self, text: Text, kind: str) -> None:
        super().__init__(text.where)
        self.text, self.array = text, json_array(text) if text.is_array else None
        self.unit = "row" if text.is_array else "line"
        self.names = self._keys(islice(self._records(), 1)) or id_parts(kind)

    def _records(self) -> Iterable[Records]:
        return json_lines(self.text) if self.array is None else self.array

    def _keys(self, blocks: Iterable[Records]) -> list[str]:
        return list(dict.fromkeys(key for records, _ in blocks for r in records for key in r))

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        self.empty_rows = 0
        for records, lines in self._records():
            filled = np.array([bool(record) for record in records])
            self.empty_rows += int((~filled).sum())
            cells = [[r.get(self.names[i]) for r in records if r] for i in columns]
            try:
                arrays = [to_arrow(column) for column in cells]
            except UnicodeEncodeError as error:
                raise DataError(f"{self.where}: {error.object!a} is not valid text.") from None
            yield arrays, lines[filled]

    def frame(self) -> pd.DataFrame:
        self.names = self._keys(self._records()) or self.names
        check_limit(self.where, "columns", len(self.names))
        return super().frame()


class _Parquet(TableReader):
    """One file, or a folder of parts, whose `name=value` folders are columns too."""

    def __init__(self, where: str, path: Path) -> None:
        super().__init__(where)
        self.path = path
        with self._open() as file:
            self.names = (file.schema if path.is_dir() else file.schema_arrow).names
            rows = file.count_rows() if path.is_dir() else file.metadata.num_rows
            check_limit(where, "rows", rows)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            if self.path.is_dir():
                from pyarrow.dataset import dataset  # slow to import

                yield dataset(self.path, format="parquet", partitioning="hive")
            else:
                with pq.ParquetFile(self.path) as file:
                    yield file
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{self.where} is not a whole Parquet file: {error}") from None

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        names, done, size = [self.names[i] for i in columns], 0, 0
        with self._open() as file:
            batches = file.to_batches if self.path.is_dir() else file.iter_batches
            for batch in batches(columns=names, use_threads=False):
                check_limit(self.where, "bytes", size := size + batch.nbytes)
                yield [batch[name] for name in names], np.arange(len(batch)) + done + 1
                done += len(batch)


class _Memory(TableReader):
    def __init__(self, table: Any, kind: str, options: Options) -> None:
        super().__init__(f"The {kind} table")
        if sparse.issparse(table):
            table = _entries(table, kind)
        elif not isinstance(table, pd.DataFrame):
            lazy = hasattr(table, "collect")
            try:
                table = pa.table(table.collect() if lazy else table)
            except (TypeError, ValueError):
                raise DataError(
                    f"{self.where} must be a path, a pandas, Polars or Arrow table, or a SciPy "
                    f"matrix, not {type(table).__name__}."
                ) from None
        self.table = table
        check_limit(self.where, "rows", len(table))
        names = list(table.columns) if isinstance(table, pd.DataFrame) else table.column_names
        self.names = [str(name) for name in names]
        unnamed = bool(names) and names == list(range(len(names)))
        if unnamed and all(options.column(kind, part) is None for part in id_parts(kind)):
            rows = [list(map(str, row)) for row in table[:SAMPLE_LINES].itertuples(index=False)]
            self.names = guess_names(self.where, rows or [self.names], kind, options, ask=False)
            self.header = False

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


def _entries(matrix: Any, kind: str) -> pd.DataFrame:
    """A row for each nonzero entry. Its value is a weight, unless all are one."""
    if len(id_parts(kind)) != 2 or matrix.ndim != 2:
        raise DataError("A SciPy matrix must be users by items, or users by users for ties.")
    entries = sparse.csr_array(matrix).tocoo()
    frame = pd.DataFrame(dict(zip(id_parts(kind), (entries.row, entries.col), strict=True)))
    frame = frame.assign(weight=entries.data.astype(float))[entries.data != 0]
    return frame.drop(columns="weight") if (frame.weight == 1).all() else frame


class _Files(TableReader):
    """Several files as one table. Their columns are matched by their parts, then by name."""

    def __init__(self, where: str, paths: Sequence[Path], kind: str, options: Options) -> None:
        super().__init__(where)
        files = [open_source(path, kind, options) for path in paths]
        self.current = first = next((file for file in files if file.header), files[0])
        self.names, self.header, self.separator = list(first.names), first.header, first.separator
        self.files: list[tuple[TableReader, list[str]]] = []
        for file in files:
            names = list(file.names)
            for part in file.parts.keys() & first.parts.keys():
                names[file.parts[part]] = first.names[first.parts[part]]
            self.names += [name for name in names if name not in self.names]
            self.files.append((file, names))
        self.is_text = first.is_text
        self.title_lines = sum(file.title_lines for file in files)

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        self.empty_rows = count = 0
        wanted = [self.names[i] for i in columns]
        for file, names in self.files:
            self.current, present = file, [name for name in wanted if name in names]
            for cells, numbers in file.blocks([names.index(name) for name in present]):
                check_limit(self.where, "rows", count := count + len(numbers))
                found = dict(zip(present, cells, strict=True))
                yield [found.get(n, pa.nulls(len(numbers), pa.string())) for n in wanted], numbers
            self.empty_rows += file.empty_rows

    def place(self, number: int, part: str) -> str:
        return self.current.place(number, part) if part in self.current.parts else self.where


def open_source(table: Any, kind: str, options: Options) -> TableReader:
    """Open a path, several paths or an in-memory table, and find the columns of its kind."""
    source: TableReader
    if isinstance(table, str | os.PathLike):
        source = _open_path(Path(table), kind, options)
    elif isinstance(table, list | tuple) and table and all(map(_is_path, table)):
        source = _Files(" and ".join(map(str, table)), [Path(t) for t in table], kind, options)
    else:
        source = _Memory(table, kind, options)
    return _with_parts(source, kind, options)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _with_parts(source: TableReader, kind: str, options: Options) -> TableReader:
    check_limit(source.where, "columns", len(source.names))
    if len(source.names) == len(id_parts(kind)) == 1:
        source.parts = {id_parts(kind)[0]: 0}
    else:
        source.parts, source.time_problem = assign(source.where, source.names, kind, options)
    source.recalled = source.parts.keys() & options.recalled(kind).get("parts", {}).keys()
    return source


def _open_path(path: Path, kind: str, options: Options) -> TableReader:
    where = str(path)
    if path.is_file():
        return _open_file(path, kind, options)
    if path.is_dir():
        if (path / "_delta_log").exists():
            raise DataError(f"{where} is a Delta table, which keeps old rows. Export it first.")
        # Spark and its kin leave markers that start with an underscore or a dot.
        found = [p for p in path.rglob("*") if p.is_file() and p.name[0] not in "._"]
        forms = {_BY_SUFFIX.get(suffix_of(file)) for file in found}
        if found and (forms == {"parquet"} or options.format == "parquet"):
            return _Parquet(where, path)
        if not found or not all(p.name.startswith("part-") and p.parent == path for p in found):
            raise DataError(
                f"{where} is a folder, but not one of Parquet files or of files named part-*. "
                f"Name a file, or several by a pattern in quotes, as in '{path / '*.csv'}'."
            )
    elif path.exists():
        raise DataError(f"{where} is not a plain file. Save it to one first.")
    elif not (found := [Path(p) for p in glob.glob(where, recursive=True)]):  # noqa: PTH207
        raise DataError(f"{where} does not exist.")
    return _Files(where, sorted(found), kind, options)


def _open_file(path: Path, kind: str, options: Options) -> TableReader:
    where, suffix = str(path), suffix_of(path)
    if suffix in _UNREAD:
        raise DataError(f"{where} is {_UNREAD[suffix]}.")
    check_limit(where, "bytes", path.stat().st_size)
    form = options.format if options.format not in ("no-header", "unquoted") else None
    form = form or _BY_SUFFIX.get(suffix)
    if form == "parquet":
        return _Parquet(where, path)
    if form == "workbook":
        return _open_workbook(path, kind, options)
    try:
        text = Text(where, path, options.encoding, json=form == "jsonl")
    except EncodingError:
        # The encoding that was given for another table holds for those that are not UTF-8.
        if options.encoding or not options.earlier.get("encoding"):
            raise
        text = Text(where, path, options.earlier["encoding"], json=form == "jsonl")
    return _Json(text, kind) if form == "jsonl" else _Delimited(text, kind, options)


def _open_workbook(path: Path, kind: str, options: Options) -> TableReader:
    """The first sheet that has the columns of this kind."""
    found, errors = sheets(str(path), path), []
    for name, data in found.items():
        try:
            text = Text(f"{path}, sheet {name!r}", data)
            source = _Delimited(text, kind, replace(options, sep=","))
            _with_parts(source, kind, options).unit = "row"
        except DataError as error:
            errors.append(error)
            continue
        if others := [other for other in found if other != name]:
            message = f"{path}: read the sheet {name!r}, and not {listed(others)}."
            warnings.warn(message, WinnowWarning, stacklevel=2)
        return source
    raise errors[0] if errors else DataError(f"{path} is empty.")
