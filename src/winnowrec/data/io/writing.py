"""Writing tables in blocks, whole or not at all."""

import gzip
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike, atomic_path, is_url
from winnowrec.data.io.arrays import as_text, to_arrow
from winnowrec.data.io.formulas import escape, holds
from winnowrec.data.io.sources import suffix_of

_BLOCK_ROWS = 200_000
_FORMS = {
    **dict.fromkeys(("csv", "txt", ""), "csv"),
    **dict.fromkeys(("tsv", "inter", "net"), "tsv"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("jsonl", "ndjson"), "jsonl"),
}


def table_format(path: PathLike) -> str:
    """The form that a file of this name is written in. Call it before a long job."""
    if is_url(path):
        return "sql"
    form = _FORMS.get(suffix_of(Path(path)))
    if form is None or (form == "parquet" and Path(path).suffix.lower() == ".gz"):
        raise SettingsError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .jsonl.")
    return form


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame],
    target: PathLike | IO[str],
    *,
    header: bool = True,
) -> None:
    """Write a table as UTF-8. In CSV and TSV, no text cell can become a spreadsheet formula.

    Args:
        frames: The table, or its blocks in turn.
        target: A file, written whole or not at all in the form of its name, a database's URL,
            or a stream for CSV.
        header: Whether CSV and TSV start with the column names.

    Example:
        >>> write_table(train.to_frame(), "train.parquet")
    """
    blocks = _blocks([frames] if isinstance(frames, pd.DataFrame) else frames)
    if not isinstance(target, str | os.PathLike):
        # A pipe gets UTF-8, as a file does, whatever the stream's own encoding is.
        raw = None if target.isatty() else getattr(target, "buffer", None)
        target.flush()
        for chunk in _encoded(blocks, "csv", header):
            raw.write(chunk) if raw else target.write(chunk.decode())
        target.flush()
        return
    if (form := table_format(target)) == "sql":
        from winnowrec.data.io.sql import SqlTable

        SqlTable(str(target), writing=True).write(blocks)
        return
    with atomic_path(target) as temporary, temporary.open("wb") as file:
        if form == "parquet":
            _write_parquet(blocks, file)
        elif Path(target).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                packed.writelines(_encoded(blocks, form, header))
        else:
            file.writelines(_encoded(blocks, form, header))


def _blocks(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Blocks of bounded size; an empty one only if the whole table is empty."""
    frame, empty = pd.DataFrame(), True
    for frame in frames:
        for start in range(0, len(frame), _BLOCK_ROWS):
            empty = False
            yield frame.iloc[start : start + _BLOCK_ROWS]
    if empty:
        yield frame


def _columns(frame: pd.DataFrame) -> list[pa.Array]:
    return [to_arrow(frame.iloc[:, i]) for i in range(frame.shape[1])]


def _write_parquet(blocks: Iterator[pd.DataFrame], file: IO[bytes]) -> None:
    tables = (pa.table(_columns(block), names=list(map(str, block.columns))) for block in blocks)
    first = next(tables)
    # A column that starts with only gaps has no type yet; text can hold whatever follows.
    schema = pa.schema(f.with_type(pa.string()) if f.type == pa.null() else f for f in first.schema)
    with pq.ParquetWriter(file, schema) as writer:
        writer.write_table(first.cast(schema))
        for table in tables:
            writer.write_table(table.cast(schema))


def _encoded(blocks: Iterator[pd.DataFrame], form: str, header: bool) -> Iterator[bytes]:
    separator = "\t" if form == "tsv" else ","
    for number, block in enumerate(blocks):
        if form == "jsonl":
            if len(block):
                options: Any = {"date_format": "iso", "double_precision": 15, "force_ascii": False}
                block = pd.concat([_uuids_as_text(column) for _, column in block.items()], axis=1)
                yield block.to_json(orient="records", lines=True, **options).encode()
            continue
        if header and number == 0 and block.shape[1]:
            yield _lines([pa.array([str(name)]) for name in block.columns], separator)
        if block.size:
            yield _lines(_columns(block), separator)


def _uuids_as_text(column: pd.Series) -> pd.Series:
    has_uuids = column.dtype.kind == "O" and isinstance(next(iter(column.dropna()), None), UUID)
    return column.map(str, na_action="ignore") if has_uuids else column


def _lines(columns: list[pa.Array], separator: str) -> bytes:
    rows = pc.binary_join_element_wise(*map(_cells, columns), separator, null_handling="replace")
    lines = pa.ListArray.from_arrays(np.array([0, len(rows)], np.int32), rows)
    return pc.binary_join(lines, "\n")[0].as_buffer().to_pybytes() + b"\n"


def _cells(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.string())
    column = escape(as_text(column))
    # Every separator that a spreadsheet may split at is quoted, or `a;=1` would hold a formula.
    if not holds(column, b'"', b",", b";", b"\t", b"\n", b"\r"):
        return column
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(column, '[",;\t\n\r]'), quoted, column)
