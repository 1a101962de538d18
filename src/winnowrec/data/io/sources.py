"""Opening files, folders and in-memory tables, each with the reader for its form."""

import glob
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.core.files import is_url, without_passwords
from winnowrec.data.io.arrays import Column, joined
from winnowrec.data.io.columns import Options, assign, id_parts, listed
from winnowrec.data.io.delimited import Delimited
from winnowrec.data.io.headerless import guess_names
from winnowrec.data.io.layout import SAMPLE_LINES, find_layout
from winnowrec.data.io.limits import check_limit
from winnowrec.data.io.reader import TableReader
from winnowrec.data.io.text import Adjacency, EncodingError, Json, Text
from winnowrec.data.io.workbook import sheets

_BLOCK_ROWS = 65_536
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


class _Parquet(TableReader):
    """One file. The `folders` above it that are named `name=value` are columns too."""

    def __init__(self, path: Path, folders: Sequence[str]) -> None:
        super().__init__(str(path))
        self.constants: dict[str, str | int | None] = {}
        for name, value in (map(unquote, f.split("=", 1)) for f in folders if "=" in f):
            constant = int(value) if re.fullmatch(r"0|-?[1-9]\d{0,17}", value) else value
            self.constants[name] = None if value == "__HIVE_DEFAULT_PARTITION__" else constant
        with self._open() as file:
            self.names = list(dict.fromkeys([*file.schema_arrow.names, *self.constants]))
            check_limit(self.where, "rows", file.metadata.num_rows)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.where) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{self.where} is not a whole Parquet file: {error}") from None

    def _blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names, size = [self.names[at] for at in columns], 0
        with self._open() as file:
            uuids = [column.path for column in file.schema if column.logical_type.type == "UUID"]
            for batch in file.iter_batches(_BLOCK_ROWS, columns=names, use_threads=False):
                check_limit(self.where, "bytes", size := size + batch.nbytes)
                cells = {
                    name: pa.repeat(value, len(batch)) for name, value in self.constants.items()
                }
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    is_bare = name in uuids and column.type != pa.uuid()  # before Arrow 21
                    cells[name] = pa.uuid().wrap_array(column) if is_bare else column
                yield [cells[name] for name in names]


class _Memory(TableReader):
    def __init__(self, table: Any, kind: str, options: Options) -> None:
        super().__init__(f"The {kind} table")
        if sparse.issparse(table):
            table, self.is_matrix = _entries(table, kind), True
        elif not isinstance(table, pd.DataFrame):
            try:
                table = pa.table(table.collect() if hasattr(table, "collect") else table)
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

    def _blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        for start in range(0, len(self.table), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            if isinstance(self.table, pd.DataFrame):
                yield [self._arrow(at, self.table.iloc[rows, at]) for at in columns]
            else:
                yield [self.table[at][rows].combine_chunks() for at in columns]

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
    """Several files as one table. Their columns are matched by name, then by their parts."""

    def __init__(self, where: str, files: list[TableReader]) -> None:
        super().__init__(where)
        first = next((file for file in files if file.header), files[0])
        self.files, self.names, self.header = files, list(first.names), first.header
        self.separator, self.is_text = first.separator, first.is_text
        self.title_lines = sum(file.title_lines for file in files)
        self.positions: list[dict[str, int]] = []
        for file in files:
            names = list(file.names)
            for part in file.parts.keys() & first.parts.keys():
                if (name := first.names[first.parts[part]]) not in names:
                    names[file.parts[part]] = name
            self.names += [name for name in names if name not in self.names]
            self.positions.append({name: at for at, name in enumerate(names)})

    def read(self, columns: Sequence[int], enough: float = np.inf) -> list[Column]:
        wanted, self.starts = [self.names[at] for at in columns], [0]
        chunks: dict[str, list[pa.Array]] = {name: [] for name in wanted}
        for file, position in zip(self.files, self.positions, strict=True):
            present = [name for name in wanted if name in position]
            cells = file.read([position[name] for name in present] or [0], enough)
            found, rows = dict(zip(present, cells, strict=False)), len(cells[0])
            for name in chunks:
                chunks[name] += found[name].chunks if name in found else [pa.nulls(rows)]
            self.starts.append(self.starts[-1] + rows)
            check_limit(self.where, "rows", self.starts[-1])
            if self.starts[-1] >= enough:
                break
        self.empty_rows = sum(file.empty_rows for file in self.files)
        return [joined(chunks[name]) for name in wanted]

    def place(self, row: int) -> str:
        at = np.searchsorted(self.starts, row, side="right") - 1
        return self.files[at].place(row - self.starts[at])


def open_source(table: Any, kind: str, options: Options) -> TableReader:
    """Open a path, several paths or an in-memory table, and find the columns of its kind."""
    source: TableReader
    if is_url(table):
        from winnowrec.data.io.sql import SqlTable

        source = _Memory((stored := SqlTable(table)).read(), kind, options)
        source.where = stored.where
    elif isinstance(table, str | os.PathLike):
        source = _open_path(Path(table), kind, options)
    elif isinstance(table, list | tuple) and table and all(map(_is_path, table)):
        files = [open_source(path, kind, options) for path in table]
        source = _Files(" and ".join(file.where for file in files), files)
    else:
        source = _Memory(table, kind, options)
    return _with_parts(source, kind, options)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _with_parts(source: TableReader, kind: str, options: Options) -> TableReader:
    check_limit(source.where, "columns", len(source.names))
    source.parts = assign(source.where, source.names, kind, options)
    return source


def _open_path(path: Path, kind: str, options: Options) -> TableReader:
    if path.is_file():
        return _open_file(path, kind, options)
    if path.is_dir():
        files = [_open_file(path / p, kind, options, p.parent.parts) for p in _parts(path, options)]
    elif path.exists():
        raise DataError(f"{path} is not a plain file. Save it to one first.")
    elif found := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        files = [_open_path(Path(name), kind, options) for name in found]
    else:
        raise DataError(f"{without_passwords(str(path))} does not exist.")
    return _Files(str(path), [_with_parts(file, kind, options) for file in files])


def _parts(folder: Path, options: Options) -> list[Path]:
    """The files of a table that was saved as a folder, relative to it."""
    if (folder / "_delta_log").exists():
        raise DataError(f"{folder} is a Delta table, which keeps old rows. Export it first.")
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    # Spark and its kin leave markers and unfinished work under names that start with _ or a dot.
    found = [path for path in found if all(name[0] not in "._" for name in path.parts)]
    forms = {options.format or _BY_SUFFIX.get(suffix_of(path)) for path in found}
    if found and (forms == {"parquet"} or all(str(path).startswith("part-") for path in found)):
        return found
    raise DataError(
        f"{folder} is a folder, but not one of Parquet files or of files named part-*. "
        f"Name a file, or several by a pattern in quotes, as in '{folder / '*.csv'}'."
    )


def _open_file(path: Path, kind: str, options: Options, folders: Sequence[str] = ()) -> TableReader:
    where, suffix = str(path), suffix_of(path)
    if suffix in _UNREAD:
        raise DataError(f"{where} is {_UNREAD[suffix]}.")
    check_limit(where, "bytes", path.stat().st_size)
    form = options.format if options.format not in ("no-header", "unquoted") else None
    form = form or _BY_SUFFIX.get(suffix)
    if form == "parquet":
        return _Parquet(path, folders)
    if form == "workbook":
        return _open_workbook(path, kind, options)
    try:
        text = Text(where, path, options.encoding or "utf-8").checked(form == "jsonl")
    except EncodingError:
        # The encoding that was given for another table holds for those that are not UTF-8.
        if options.encoding or not options.earlier.get("encoding"):
            raise
        text = Text(where, path, options.earlier["encoding"]).checked(form == "jsonl")
    return Json(text, id_parts(kind)) if form == "jsonl" else _open_text(text, kind, options)


def _open_text(text: Text, kind: str, options: Options) -> TableReader:
    layout = None if options.format == "adjacency" else find_layout(text, kind, options)
    return Delimited(text, layout) if layout else Adjacency(text, id_parts(kind))


def _open_workbook(path: Path, kind: str, options: Options) -> TableReader:
    """The first sheet that has the columns of this kind."""
    found, errors = sheets(path), []
    for name, data in found.items():
        try:
            text = Text(f"{path}, sheet {name!r}", data)
            source = _open_text(text, kind, replace(options, sep=","))
            _with_parts(source, kind, options).unit = "row"
        except DataError as error:
            errors.append(error)
            continue
        if others := [other for other in found if other != name]:
            message = f"{path}: read the sheet {name!r}, and not {listed(others)}."
            warnings.warn(message, WinnowWarning, stacklevel=2)
        return source
    raise errors[0] if errors else DataError(f"{path} is empty.")
