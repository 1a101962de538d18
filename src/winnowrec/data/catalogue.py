"""What is known of the items themselves: categories, tags, numbers, text and availability."""

import difflib
import hashlib
import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.sparse import take_rows
from winnowrec.data.attributes import (
    TEXT,
    Features,
    Kind,
    as_text,
    features_of,
    kind_of,
    without_gap_marks,
)
from winnowrec.data.ids import Ids, encode, ids_text
from winnowrec.data.io.columns import Options, listed
from winnowrec.data.io.reading import Table
from winnowrec.data.io.sources import open_source

log = logging.getLogger(__name__)

AVAILABLE = "available"
_YES, _NO = ("true", "yes", "y", "t", "in stock"), ("false", "no", "n", "f", "out of stock")


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """An items table, with one row for each item.

    Cells are kept as text, as they were given, and `|` separates several values.

    Example:
        ```python
        catalogue = Catalogue.read("items.csv")
        matrix, names = catalogue.features(data.items)
        ```
    """

    ids: Ids
    columns: Mapping[str, pa.Array]
    """Each column's cells, in the order of `ids`. An empty cell is null."""
    kinds: Mapping[str, Kind]

    @classmethod
    def read(cls, source: "Table | Catalogue", options: Options | None = None) -> "Catalogue":
        """Read a table with an `item` column and any others, whose kinds are found.

        Args:
            source: A path or a table. A `Catalogue` is returned as it is.
            options: How to read it.

        Returns:
            The catalogue. The rows of a repeated id are joined into one.
        """
        if isinstance(source, Catalogue):
            return source
        where, labels, integer, columns = _read_columns(source, options or Options())
        named = pc.greater(pc.binary_length(labels), 0).fill_null(False)
        if skipped := len(labels) - named.true_count:
            _warn(f"{where}: skipped {skipped:,} of {len(labels):,} rows, which have no item id.")
            labels, columns = labels.filter(named), {n: c.filter(named) for n, c in columns.items()}
        if AVAILABLE in columns:
            columns[AVAILABLE] = _flags(where, columns[AVAILABLE], labels)
        ids, (row,) = encode([pa.chunked_array([labels], pa.string())], integer)
        if len(repeated := np.flatnonzero(np.bincount(row) > 1)):
            _warn(
                f"{where}: {len(repeated):,} of {len(ids):,} items have several rows: "
                f"{listed(ids.labels[repeated[:13]].tolist())}. Each item keeps the values of all "
                "its rows." + " Its last row says whether it is available." * (AVAILABLE in columns)
            )
        columns = {
            name: _one_row_each(cells, row, len(ids), join=name != AVAILABLE)
            for name, cells in columns.items()
        }
        catalogue = cls(ids, columns, {n: _kind(n, cells) for n, cells in columns.items()})
        log.info("%s: %s", where, catalogue.summary())
        return catalogue

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Catalogue({self.summary()})"

    def summary(self) -> str:
        """The number of items, and each column's kind and count of empty cells."""
        columns = [
            f"{name} ({self.kinds[name]}" + (f", {c.null_count:,} empty)" if c.null_count else ")")
            for name, c in self.columns.items()
        ]
        return f"{len(self):,} items" + (f" with {', '.join(columns)}" if columns else "")

    def check_overlap(self, items: Ids) -> None:
        """Say how many of the events' items have no row here, and warn if none has one."""
        missing = int((self.ids.find(items.labels) < 0).sum())
        if missing and missing == len(items):
            _warn(
                f"The items table has no id in common with the events. It has "
                f"{listed(self.ids.labels[:3].tolist()) or 'no rows'}, and they have "
                f"{listed(items.labels[:3].tolist())}. Check that both use the same item ids."
            )
        elif missing:
            log.info(f"{missing:,} of the events' {len(items):,} items are not in the items table.")

    @cached_property
    def title(self) -> str | None:
        """The column that names the items for a person, if there is one."""
        names = [name for name in self.columns if re.search("title|name$", name, re.IGNORECASE)]
        texts = [name for name, kind in self.kinds.items() if kind == Kind.TEXT]
        return next(iter([name for name in names if name in texts] + texts), None)

    def column_named(self, name: str) -> str:
        """The column of this name, in any case. An unknown one is an error."""
        if name in self.columns:
            return name
        for column in self.columns:
            if column.casefold() == str(name).casefold():
                return column
        names = list(self.columns)
        raise SettingsError(f"The items table has no column {name!r}. {nearest(str(name), names)}")

    def unavailable(self, items: Ids) -> np.ndarray:
        """Marks those of `items` that the `available` column retires."""
        if AVAILABLE not in self.columns:
            return np.zeros(len(items), bool)
        retired = pc.equal(self.columns[AVAILABLE], "false").fill_null(False)
        return np.append(retired.to_numpy(zero_copy_only=False), False)[self.ids.find(items.labels)]

    @cached_property
    def _features(self) -> Features:
        return features_of(self.columns, self.kinds, len(self))

    def features(self, items: Ids) -> Features:
        """The attributes of any items, as rows of unit length weighted by inverse frequency.

        An attribute is a category, a tag, a word of a text or a range of a number. One that only
        one item has, or that all have, is left out. The attributes and their weights come from
        the whole table, so they do not depend on `items`.

        Args:
            items: The items. One that the table lacks gets an empty row.

        Returns:
            The items by attributes, and each attribute's name, such as `genres=Drama`.
        """
        matrix, names = self._features
        return Features(take_rows(matrix, self.ids.find(items.labels)), names)

    def cells(self, column: str, rows: np.ndarray) -> pa.Array:
        """A column at these rows, with null for -1. Plain numbers come as numbers."""
        return self._typed(column).take(pa.array(rows, mask=rows < 0))

    def _typed(self, column: str) -> pa.Array:
        return self._numeric.get(column, self.columns[column])

    @cached_property
    def _numeric(self) -> dict[str, pa.Array]:
        found = {}
        for name, cells in self.columns.items():
            if self.kinds[name] == Kind.CONTROL:
                found[name] = pc.equal(cells, "true")
            elif self.kinds[name] == Kind.NUMBER and not _any(cells, r"\|"):
                found[name] = cells.cast(pa.float64() if _any(cells, "[.eE+]") else pa.int64())
        return found

    def to_frame(self) -> pd.DataFrame:
        """The table, with its `item` column first."""
        columns = {name: self._typed(name).to_pandas() for name in self.columns}
        return pd.DataFrame({"item": self.ids.take(np.arange(len(self))), **columns})

    def merged(self, newer: "Catalogue") -> "Catalogue":
        """This table with the items, columns and filled cells of a newer one."""
        ids = self.ids.union(newer.ids)
        places = [
            pa.array(at, mask=at < 0) for at in (t.ids.find(ids.labels) for t in (newer, self))
        ]
        columns, kinds = {}, {}
        for name in dict.fromkeys([*self.columns, *newer.columns]):
            layers = zip((newer, self), places, strict=True)
            cells = pc.coalesce(
                *(t.columns[name].take(at) for t, at in layers if name in t.columns)
            )
            stays = self.kinds.get(name) in (Kind.TAGS, Kind.TEXT)
            columns[name], kinds[name] = cells, self.kinds[name] if stays else _kind(name, cells)
        return Catalogue(ids, columns, kinds)

    def without(self, labels: Sequence[str]) -> "Catalogue":
        """This table without these items' rows."""
        if not labels:
            return self
        kept = Ids(list(dict.fromkeys(labels))).find(self.ids.labels) < 0
        columns = {name: cells.filter(kept) for name, cells in self.columns.items()}
        return Catalogue(self.ids.select(kept), columns, self.kinds)

    def fingerprint(self) -> str:
        """A digest of the ids and cells."""
        digest = hashlib.sha256()
        for name, cells in [("", pa.array(self.ids.labels.tolist(), TEXT)), *self.columns.items()]:
            digest.update("\0".join([name, *cells.fill_null("").to_pylist()]).encode())
        return digest.hexdigest()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The table as bytes in Arrow's stream format, for the model file."""
        about = [("item", "integer" if self.ids.integer else "text"), *self.kinds.items()]
        schema = pa.schema(pa.field(n, TEXT, metadata={"kind": str(kind)}) for n, kind in about)
        arrays = [pa.array(self.ids.labels.tolist(), TEXT), *map(self.columns.get, self.kinds)]
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, schema, options=options) as writer:
            writer.write_batch(pa.record_batch(arrays, schema=schema))
        return {"catalogue": np.frombuffer(sink.getvalue(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Catalogue":
        """The inverse of `to_arrays`. Other arrays are ignored, and damage is a `ValueError`."""
        try:
            batch = pa.ipc.open_stream(pa.py_buffer(arrays["catalogue"])).read_next_batch()
            batch.validate(full=True)
        except (pa.ArrowException, OSError, StopIteration) as error:
            raise ValueError("the items table cannot be read") from error
        first, *kinds = (column.metadata[b"kind"].decode() for column in batch.schema)
        names = batch.schema.names[1:]
        return cls(
            Ids(batch.column(0).to_pylist(), first == "integer"),
            dict(zip(names, batch.columns[1:], strict=True)),
            dict(zip(names, map(Kind, kinds), strict=True)),
        )


def nearest(wrong: str, known: Sequence[str]) -> str:
    """A sentence for an error message, which names the known names most like a wrong one."""
    folded = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(wrong.casefold(), folded, 5):
        return f"Did you mean {listed([folded[name] for name in close])}?"
    return f"It has {listed(known) or 'none'}."


def _read_columns(
    source: Table, options: Options
) -> tuple[str, pa.Array, bool, dict[str, pa.Array]]:
    """The table's name, its ids, whether they were integers, and its other columns as text."""
    table = open_source(source, "items", options.beside())
    cells = table.read(range(len(table.names)))
    at, columns = table.parts["item"], {}
    integer = pa.types.is_integer(cells[at].type) or not len(cells[at])
    labels = pa.chunked_array([ids_text(chunk) for chunk in cells[at].chunks], pa.string())
    for number, name in enumerate(table.names):
        name = AVAILABLE if name.casefold() == AVAILABLE else name
        if name in columns:
            raise DataError(f"{table.where} has two columns named {name!r}. Rename one.")
        if number != at:
            chunks = [as_text(chunk) for chunk in cells[number].chunks]
            columns[name] = without_gap_marks(pa.chunked_array(chunks, TEXT).combine_chunks())
    return table.where, labels.combine_chunks(), integer, columns


def _kind(name: str, cells: pa.Array) -> Kind:
    return Kind.CONTROL if name == AVAILABLE else kind_of(name, cells)


def _any(cells: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(cells, pattern).true_count > 0


def _flags(where: str, cells: pa.Array, labels: pa.Array) -> pa.Array:
    """The `available` column as "true" and "false". A number is a count of stock."""
    coded, flags = cells.dictionary_encode(), []
    for cell in coded.dictionary.to_pylist():
        word = cell.casefold().replace("_", " ")
        if re.fullmatch(r"-?\d+(\.\d*)?", word):
            word = "true" if float(word) > 0 else "false"
        if word not in _YES + _NO:
            item = labels[pc.index(cells, cell).as_py()].as_py()
            raise DataError(
                f"{where}, item {item!r}, column 'available': {listed([cell])} is neither true "
                "nor false. Write true or false, yes or no, or the number in stock."
            )
        flags.append("true" if word in _YES else "false")
    return pa.array(flags, TEXT).take(coded.indices)


def _one_row_each(cells: pa.Array, row: np.ndarray, count: int, join: bool) -> pa.Array:
    """One cell for each item: the distinct filled cells of its rows joined, or else the last."""
    if len(row) == count:
        return cells.take(np.argsort(row))
    filled = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
    if join:
        codes = cells.take(filled).dictionary_encode().indices.to_numpy()
        filled = filled[~pd.DataFrame({"row": row[filled], "cell": codes}).duplicated().to_numpy()]
    filled = filled[np.argsort(row[filled], kind="stable")]
    starts = np.searchsorted(row[filled], np.arange(count + 1))
    empty = starts[1:] == starts[:-1]
    if not join:
        return cells.take(filled).take(pa.array(starts[1:] - 1, mask=empty))
    lists = pa.LargeListArray.from_arrays(starts, cells.take(filled), mask=pa.array(empty))
    return pc.binary_join(lists, pa.scalar("|", TEXT))


def _warn(message: str) -> None:
    warnings.warn(message, WinnowWarning, stacklevel=4)
