"""What is known of the items or users: categories, tags, numbers, times, text and availability."""

import difflib
import hashlib
import logging
import re
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.files import files_of
from winnowrec.core.sparse import take_rows
from winnowrec.data.attributes import Features, as_text, features_of
from winnowrec.data.ids import Ids, encode, ids_text
from winnowrec.data.io.arrays import mask
from winnowrec.data.io.cells import _TOTAL
from winnowrec.data.io.columns import Options, listed
from winnowrec.data.io.reader import TableReader
from winnowrec.data.io.reading import Table
from winnowrec.data.io.sources import open_source
from winnowrec.data.kinds import NUMBER, TEXT, Kind, bare_name, has, join, split_at, typed
from winnowrec.data.stock import AVAILABLE, availability

log = logging.getLogger(__name__)

_ARRAYS = {"item": "catalogue", "user": "user_table"}  # their names in a model file
_DELETED = "deleted"  # in `available`, for an item that a full table no longer had
_FULL, _PARTIAL = 0.8, 0.5  # shares of the stored items, above and below which a new table is clear


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """An items table, with one row for each item. A users table has the same form.

    Each column has a type. Its cells are kept as text, and `|` separates several values.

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
    as_of: np.ndarray | None = None
    """For each row, when the table that last told of its stock was written."""
    what: str = "item"
    """What a row describes: an "item" or a "user"."""

    @classmethod
    def read(
        cls, source: "Table | Catalogue", options: Options | None = None, what: str = "item"
    ) -> "Catalogue":
        """Read a table with an `item` column and any others, whose types are found.

        Args:
            source: A path or a table. A `Catalogue` is returned as it is.
            options: How to read it.
            what: "user" reads a table with a `user` column, which tells of no stock.

        Returns:
            The catalogue. The rows of a repeated id are joined into one.
        """
        if isinstance(source, Catalogue):
            return source
        options = options or Options()
        table = open_source(source, f"{what}s", replace(options.beside(), user_col=None))
        where, (labels, integer, columns) = table.where, _read_columns(table, what)
        flags = availability(where, columns, labels, options) if what == "item" else None
        if flags is not None:
            columns[AVAILABLE] = flags
        ids, (row,) = encode([pa.chunked_array([labels], pa.string())], integer)
        if len(repeated := np.flatnonzero(np.bincount(row) > 1)):
            _warn(
                f"{where}: {len(repeated):,} of {len(ids):,} {what}s have several rows: "
                f"{listed(ids.labels[repeated[:13]].tolist())}. Each {what} keeps the values of "
                "all its rows." + " It is available if any row is." * (flags is not None)
            )
        unsure = table.separator if table.separator in (";", "\t") else None
        columns, kinds = _with_types(columns, options.rules | {"separator": unsure}, where, what)
        for name, cells in columns.items():
            columns[name] = cells = _one_row_each(cells, row, len(ids))
            if kinds[name] == Kind.CONTROL:
                columns[name] = pc.replace_substring_regex(cells, r".*\|.*", "true")
            elif kinds[name] == Kind.CATEGORY and has(cells, r"\|").any():
                kinds[name] = Kind.TAGS
        written = max((file.stat().st_mtime for file in files_of(source)), default=time.time())
        catalogue = cls(ids, columns, kinds, np.full(len(ids), written), what)
        log.info("%s: %s", where, catalogue.summary())
        return catalogue

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Catalogue({self.summary()})"

    def summary(self) -> str:
        """The number of items, and each column's type and count of empty cells."""
        columns = [
            f"{name} ({self.kinds[name]}" + (f", {c.null_count:,} empty)" if c.null_count else ")")
            for name, c in self.columns.items()
        ]
        return f"{len(self):,} {self.what}s" + (f" with {', '.join(columns)}" if columns else "")

    def check_overlap(self, items: Ids) -> None:
        """Say how many of the events' items have no row here, and warn if none has one."""
        missing, what = int((self.ids.find(items.labels) < 0).sum()), self.what
        if missing and missing == len(items):
            _warn(
                f"The {what}s table has no id in common with the events. It has "
                f"{listed(self.ids.labels[:3].tolist()) or 'no rows'}, and they have "
                f"{listed(items.labels[:3].tolist())}. Check that both use the same {what} ids."
            )
        elif missing:
            share = f"{missing:,} of the events' {len(items):,}"
            log.info(f"{share} {what}s are not in the {what}s table.")

    @cached_property
    def title(self) -> str | None:
        """The column that names the items for a person, if there is one."""
        names = [name for name in self.columns if re.search("(?i)title|name$", bare_name(name))]
        texts = [name for name, kind in self.kinds.items() if kind == Kind.TEXT]
        return next(iter([name for name in names if name in texts] + texts), None)

    def column_named(self, name: str) -> str:
        """The column of this name, in any case. An unknown one is an error."""
        if name in self.columns:
            return name
        for column in self.columns:
            if str(name).casefold() in (column.casefold(), bare_name(column).casefold()):
                return column
        hint = nearest(str(name), list(self.columns))
        raise SettingsError(f"The {self.what}s table has no column {name!r}. {hint}")

    def unavailable(self, items: Ids) -> np.ndarray:
        """Marks those of `items` that the `available` column retires."""
        if AVAILABLE not in self.columns:
            return np.zeros(len(items), bool)
        retired = mask(pc.not_equal(self.columns[AVAILABLE], "true"))
        return np.append(retired, False)[self.ids.find(items.labels)]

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
            elif self.kinds[name] == Kind.NUMBER and has(cells.drop_null(), NUMBER).all():
                found[name] = cells.cast(pa.float64() if has(cells, "[.eE+]").any() else pa.int64())
        return found

    def to_frame(self) -> pd.DataFrame:
        """The table, with its `item` column first."""
        columns = {name: self._typed(name).to_pandas() for name in self.columns}
        return pd.DataFrame({self.what: self.ids.take(np.arange(len(self))), **columns})

    def overlaid(self, newer: "Catalogue", clearing: bool = True) -> "Catalogue":
        """This table with a newer one's cells. Its empty ones count only if `clearing`."""
        own = {name.casefold(): name for name in self.columns}
        names = {own.get(name.casefold(), name): name for name in newer.columns}
        ids = self.ids.union(newer.ids)
        new_at, old_at = (table.ids.find(ids.labels) for table in (newer, self))
        columns, kinds = {}, {}
        for name in dict.fromkeys([*self.columns, *names]):
            old, new = self._at(name, old_at), newer._at(names.get(name, name), new_at)
            kind = self.kinds.get(name) or newer.kinds[names[name]]
            if kind == Kind.TAGS and newer.kinds.get(names.get(name, name)) != Kind.TAGS:
                for mark in ";,":  # A few rows are too few to show their own type.
                    new = new if has(old, mark).any() else split_at(new, mark)
            cells = pc.if_else(new_at >= 0, new, old) if clearing and name in names else None
            columns[name] = pc.coalesce(new, old) if cells is None else cells
            if name in names and kind not in (Kind.TAGS, Kind.TEXT, Kind.CONTROL):
                columns[name], kind, _ = typed(name, columns[name])
            kinds[name] = kind
        return Catalogue(ids, columns, kinds, what=self.what)

    def merged(self, newer: "Catalogue", mode: str | None = None) -> "Catalogue":
        """This table after a newer one. Columns that the newer one lacks stay as they are.

        Args:
            newer: The newer table.
            mode: With "full", its cells replace the stored ones even if they are empty, and items
                that it lacks are retired. With "changes", only its filled cells count. By default
                its share of the items and columns decides, and an unclear case is a `DataError`.
        """
        full = mode == "full" or (mode is None and self._is_replaced_by(newer))
        both = self.overlaid(newer, full)
        ids, columns, kinds = both.ids, dict(both.columns), dict(both.kinds)
        new_at = newer.ids.find(ids.labels)
        if full and (AVAILABLE in columns or (new_at < 0).any()):
            flags = columns.get(AVAILABLE, pa.nulls(len(ids), TEXT))
            was = mask(pc.equal(flags, _DELETED))
            columns[AVAILABLE] = pc.if_else(new_at < 0, _DELETED, pc.if_else(was, None, flags))
            kinds[AVAILABLE] = Kind.CONTROL
            if gone := ids.labels[(new_at < 0) & ~was].tolist():
                log.info(f"Retired {len(gone):,} items that the table lacks: {listed(gone)}.")
        as_of = self.dates(ids)
        if full or AVAILABLE in newer.columns:
            rest = newer.dates(newer.ids).max(initial=0) if full else as_of
            as_of = np.where(new_at < 0, rest, newer.dates(ids))
        return Catalogue(ids, columns, kinds, as_of)

    def dates(self, items: Ids) -> np.ndarray:
        """`as_of` for any items. It is 0 where it is not known, and -1 without a row."""
        own = np.zeros(len(self)) if self.as_of is None else self.as_of
        return np.append(own, -1)[self.ids.find(items.labels)]

    def stock_after(self, other: "Catalogue | None", items: Ids) -> "Catalogue":
        """The `available` column, where it is later than `other`'s and differs from it."""
        other, flags = (
            other or Catalogue(Ids([]), {}, {}),
            self._at(AVAILABLE, np.arange(len(self))),
        )
        dates = self.dates(self.ids)
        later = dates > other.dates(self.ids)
        if AVAILABLE not in other.columns:
            later |= mask(pc.equal(flags, "false"))
        # Old rows of items that are no longer in use must not pile up.
        later &= (items.find(self.ids.labels) >= 0) | (dates > other.dates(items).max())
        later &= self.unavailable(self.ids) != other.unavailable(self.ids)
        later &= AVAILABLE in self.columns
        columns = {AVAILABLE: flags.fill_null("true").filter(later)}
        return Catalogue(self.ids.select(later), columns, {AVAILABLE: Kind.CONTROL}, dates[later])

    def _at(self, name: str, rows: np.ndarray) -> pa.Array:
        if name not in self.columns:
            return pa.nulls(len(rows), TEXT)
        return self.columns[name].take(pa.array(rows, mask=rows < 0))

    def _is_replaced_by(self, newer: "Catalogue") -> bool:
        """Whether a newer table is the whole of this one. In doubt, it is a question."""
        current = ~mask(pc.equal(self._at(AVAILABLE, np.arange(len(self))), _DELETED))
        kept = newer.ids.find(self.ids.labels[current]) >= 0
        own, given = ({name.casefold() for name in t.columns} - {AVAILABLE} for t in (self, newer))
        if 2 * len(own & given) <= len(own) or kept.sum() <= _PARTIAL * len(kept):
            log.info(
                "The items table lacks many of the model's items or columns, so it is taken as "
                "changes. If it is the whole table, add --items-mode full."
            )
            return False
        if kept.mean() < _FULL:
            raise DataError(
                f"The items table has {kept.sum():,} of the model's {len(kept):,} items. Add "
                "--items-mode full to retire the others, or --items-mode changes to keep them."
            )
        return True

    def without(self, labels: Sequence[str]) -> "Catalogue":
        """This table without the rows of these ids."""
        if not labels:
            return self
        kept = Ids(list(dict.fromkeys(labels))).find(self.ids.labels) < 0
        columns = {name: cells.filter(kept) for name, cells in self.columns.items()}
        as_of = self.dates(self.ids)[kept]
        return replace(self, ids=self.ids.select(kept), columns=columns, as_of=as_of)

    def fingerprint(self) -> str:
        """A digest of the ids and cells."""
        digest = hashlib.sha256()
        for name, cells in [("", pa.array(self.ids.labels.tolist(), TEXT)), *self.columns.items()]:
            digest.update("\0".join([name, *cells.fill_null("").to_pylist()]).encode())
        return digest.hexdigest()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The table as bytes in Arrow's stream format, for the model file."""
        about = [(self.what, "integer" if self.ids.integer else "text"), *self.kinds.items()]
        schema = pa.schema(pa.field(n, TEXT, metadata={"kind": str(kind)}) for n, kind in about)
        arrays = [pa.array(self.ids.labels.tolist(), TEXT), *map(self.columns.get, self.kinds)]
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, schema, options=options) as writer:
            writer.write_batch(pa.record_batch(arrays, schema=schema))
        table = {_ARRAYS[self.what]: np.frombuffer(sink.getvalue(), np.uint8)}
        return table if self.as_of is None else table | {f"{_ARRAYS[self.what]}.as_of": self.as_of}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], what: str = "item"
    ) -> "Catalogue | None":
        """The inverse of `to_arrays`, if they hold such a table. Damage is a `ValueError`."""
        if _ARRAYS[what] not in arrays:
            return None
        try:
            batch = pa.ipc.open_stream(pa.py_buffer(arrays[_ARRAYS[what]])).read_next_batch()
            batch.validate(full=True)
        except (pa.ArrowException, OSError, StopIteration) as error:
            raise ValueError(f"the {what}s table cannot be read") from error
        first, *kinds = (column.metadata[b"kind"].decode() for column in batch.schema)
        names = batch.schema.names[1:]
        ids = Ids(batch.column(0).to_pylist(), first == "integer")
        columns = dict(zip(names, batch.columns[1:], strict=True))
        if "catalogue.untyped" in arrays:
            return cls(ids, *_with_types(columns, {}, None, what))
        as_of = arrays.get(f"{_ARRAYS[what]}.as_of")
        as_of = None if as_of is None else as_of.reshape(len(ids))
        return cls(ids, columns, dict(zip(names, map(Kind, kinds), strict=True)), as_of, what)


def nearest(wrong: str, known: Sequence[str]) -> str:
    """A sentence for an error message, which names the known names most like a wrong one."""
    folded = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(wrong.casefold(), folded, 5):
        return f"Did you mean {listed([folded[name] for name in close])}?"
    return f"It has {listed(known) or 'none'}."


def _read_columns(table: TableReader, what: str) -> tuple[pa.Array, bool, dict[str, pa.Array]]:
    """The ids of the rows that have one, whether they were integers, and the other columns."""
    cells = table.read(range(len(table.names)))
    at, columns = table.parts[what], {}
    integer = pa.types.is_integer(cells[at].type) or not len(cells[at])
    labels = pa.chunked_array([ids_text(chunk) for chunk in cells[at].chunks], pa.string())
    for number, name in enumerate(table.names):
        name = AVAILABLE if name.casefold() == AVAILABLE else name
        if name in columns:
            raise DataError(f"{table.where} has two columns named {name!r}. Rename one.")
        if number != at:
            chunks = [as_text(chunk) for chunk in cells[number].chunks]
            columns[name] = pa.chunked_array(chunks, TEXT).combine_chunks()
    columns = {n: c for n, c in columns.items() if n or c.null_count < len(c)}  # a stray separator
    labels = labels.combine_chunks()
    totals = has(labels, f"(?i)^({_TOTAL.pattern})$")
    if totals.any():  # Further up, a row with every cell filled is an item of that name.
        totals[:-1] &= np.any([mask(cells.is_null())[:-1] for cells in columns.values()], axis=0)
    kept = has(labels, "(?s).") & ~totals
    if skipped := len(labels) - kept.sum():
        why = "are totals or " * bool(totals.any()) + f"have no {what} id"
        _warn(f"{table.where}: skipped {skipped:,} of {len(labels):,} rows, which {why}.")
    return labels.filter(kept), integer, {name: c.filter(kept) for name, c in columns.items()}


def _with_types(
    columns: Mapping[str, pa.Array], reading: Mapping[str, Any], where: str | None, what: str
) -> tuple[dict[str, pa.Array], dict[str, Kind]]:
    """The columns in their types' spelling, and the types. With `where`, doubts are warnings."""
    spelled, kinds = dict(columns), dict.fromkeys(columns, Kind.CONTROL)
    for name, cells in columns.items():
        if (what, name) != ("item", AVAILABLE):
            spelled[name], kinds[name], doubt = typed(name, cells, reading)
            if doubt and where:
                _warn(f"{where}: column {name!r} {doubt}")
    return spelled, kinds


def _one_row_each(cells: pa.Array, row: np.ndarray, count: int) -> pa.Array:
    """One cell for each item: the distinct filled cells of its rows, joined."""
    if len(row) == count:
        return cells.take(np.argsort(row))
    codes = cells.dictionary_encode().indices.fill_null(-1).to_numpy()
    first = np.flatnonzero(~pd.DataFrame({"row": row, "cell": codes}).duplicated().to_numpy())
    first = first[np.argsort(row[first], kind="stable")]
    return join(row[first], cells.take(first), count)


def _warn(message: str) -> None:
    warnings.warn(message, WinnowWarning, stacklevel=4)
