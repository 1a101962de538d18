"""Interactions and ties over one index of users."""

import hashlib
import json
import os
import warnings
from collections.abc import Sized
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data import rules
from winnowrec.data.edges import Edges, drop_unused_ids
from winnowrec.data.ids import Ids, encode
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.cells import Cells, read_cells
from winnowrec.data.io.columns import Options
from winnowrec.data.io.reading import Rows, Table, read_rows
from winnowrec.data.io.sources import TableReader, open_source
from winnowrec.data.report import Fate, Report, RowFates, TableReport
from winnowrec.data.splits import holdout_mask


@dataclass(frozen=True)
class _Origin:
    """A table that was read: enough to read it again, and what became of its rows."""

    table: Table
    stamp: tuple[int, int] | None
    options: Options
    rows: RowFates
    report: TableReport


def _stamp(table: Table) -> tuple[int, int] | None:
    return (table.stat().st_size, table.stat().st_mtime_ns) if isinstance(table, Path) else None


def _origin(
    table: Table,
    options: Options,
    source: TableReader,
    rows: RowFates,
    ratings: np.ndarray | None = None,
) -> _Origin:
    if isinstance(table, str | os.PathLike):
        table = Path(table).absolute()
    elif isinstance(table, pd.DataFrame):
        table = table.copy(deep=False)
    return _Origin(table, _stamp(table), options, rows, rules.table_report(source, rows, ratings))


def _read(table: Table, kind: str, options: Options) -> tuple[TableReader, Cells]:
    source = open_source(table, kind, options)
    cells = read_cells(source, kind)
    if not len(cells.ids[0]):
        raise DataError(f"{source.where} is empty: it has no data rows.")
    return source, cells


class Dataset:
    """Who interacted with what and, optionally, who knows whom.

    `events` and `social` are paths, or pandas, Polars or Arrow tables. Columns with usual names
    are found; the `_col` keywords name others. `min_rating` keeps the rows rated at least that,
    and `min_count` the users and items with at least that many interactions.
    """

    users: Ids
    items: Ids
    events: Interactions
    """Every event that counts, with its columns."""
    ties: Edges | None
    """A mutual tie is stored once, with source < target."""
    directed: bool
    _origins: dict[str, _Origin]
    _time_problem: str | None = None

    def __init__(
        self,
        events: Table,
        social: Table | None = None,
        *,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        min_rating: float | None = None,
        min_count: int | None = None,
        directed: bool = False,
    ) -> None:
        rules.check_filters(min_rating, min_count)
        options = Options(
            user_col, item_col, rating_col, time_col, social_user_col, friend_col, format
        )
        source, cells = _read(events, "events", options)
        fate = rules.judge_values(source, cells, min_rating)
        ends = []
        if social is not None:
            tie_options = options if format == "no-header" else replace(options, format=None)
            tie_source, tie_cells = _read(social, "social", tie_options)
            ends = tie_cells.ids
        users, (user, *tied) = encode([cells.ids[0], *ends], cells.integer[0])
        items, (item,) = encode([cells.ids[1]], cells.integer[1])
        cells.ids.clear()  # the text is most of the memory
        pairs, rows = rules.merge(user, item, fate)
        del user, item
        if min_count:
            pairs, rows = rules.k_core(pairs, rows, min_count)
        interactions = rules.with_columns(pairs, rows, cells, (len(users), len(items)))
        del pairs, cells
        self._origins = {"events": _origin(events, options, source, rows, interactions.rating)}
        if not len(interactions):
            counts = self._origins["events"].report.lines("interaction")
            raise DataError("\n".join(["No interaction is left.", *counts]))
        ties = None
        if social is not None:
            fate = rules.judge_values(tie_source, tie_cells)
            fate[tied[0] == tied[1]] = Fate.SELF_LINK
            ties, rows = rules.merge(tied[0], tied[1], fate, mutual=not directed)
            self._origins["social"] = _origin(social, tie_options, tie_source, rows)
        self.users, self.items, self.events, self.ties = drop_unused_ids(
            users, items, interactions, ties
        )
        self.directed, self._time_problem = directed, source.time_problem
        if self.social is not None and not self._ties_reach_events():
            warnings.warn(
                f"No tie in {tie_source.where} involves a user of {source.where}. "
                "Check that both tables use the same user ids.",
                WinnowWarning,
                stacklevel=2,
            )

    @classmethod
    def from_edges(
        cls,
        users: Ids,
        items: Ids,
        events: Interactions,
        ties: Edges | None = None,
        directed: bool = False,
    ) -> "Dataset":
        """A data set made of exactly these parts."""
        data = cls.__new__(cls)
        data.users, data.items, data.events, data.ties = users, items, events, ties
        data.directed, data._origins = directed, {}
        return data

    def __len__(self) -> int:
        return len(self.interactions)

    def __repr__(self) -> str:
        text = f"{len(self.users):,} users, {len(self.items):,} items, {len(self):,} interactions"
        if self.ties is not None:
            text += f", {len(self.ties):,} {'directed' if self.directed else 'mutual'} ties"
        return f"Dataset({text})"

    @cached_property
    def interactions(self) -> Interactions:
        """The distinct pairs of a user and an item that they liked."""
        return self.events.pairs()

    @property
    def matrix(self) -> csr_array:
        """Users by items, with a one for each interaction, in the order of `interactions`."""
        return self.events.matrix

    @cached_property
    def social(self) -> csr_array | None:
        """Users by users, with a one for each tie; symmetric unless `directed`."""
        if self.ties is None:
            return None
        matrix = self.ties.matrix(len(self.users), len(self.users))
        return matrix if self.directed else (matrix + matrix.T).tocsr().sorted_indices()

    @cached_property
    def _active(self) -> np.ndarray:
        return np.bincount(self.interactions.user, minlength=len(self.users)) > 0

    def _ties_reach_events(self) -> bool:
        assert self.ties is not None
        return bool(self._active[self.ties.source].any() or self._active[self.ties.target].any())

    @cached_property
    def report(self) -> Report:
        """Every merged or skipped row, counted by cause."""

        def table(kind: str, edges: Sized) -> TableReport:
            origin = self._origins.get(kind)
            return origin.report if origin else TableReport(kind, len(edges), len(edges))

        events = table("events", self.interactions)
        if self.ties is None:
            return Report(events, None, self.directed, 0)
        return Report(events, table("social", self.ties), self.directed, int((~self._active).sum()))

    def _rows(self, kind: str, edges: Sized) -> RowFates:
        if kind in self._origins:
            return self._origins[kind].rows
        return RowFates(np.arange(len(edges), dtype=np.int32), np.zeros(len(edges), np.int8))

    @property
    def event_rows(self) -> RowFates:
        """What became of each row of `source_table("events")`."""
        return self._rows("events", self.interactions)

    @property
    def tie_rows(self) -> RowFates | None:
        """What became of each row of `source_table("social")`."""
        return None if self.ties is None else self._rows("social", self.ties)

    @property
    def files(self) -> dict[str, Path]:
        """The files that the "events" and "social" tables were read from, if they were files."""
        return {kind: o.table for kind, o in self._origins.items() if isinstance(o.table, Path)}

    def source_table(self, kind: str) -> Rows:
        """The "events" or "social" table, read again. A derived data set gives its own frame."""
        if kind not in ("events", "social"):
            raise SettingsError(f"A table is 'events' or 'social', not {kind!r}.")
        if origin := self._origins.get(kind):
            if _stamp(origin.table) != origin.stamp:
                raise DataError(f"{origin.table} has changed since it was read. Start again.")
            return read_rows(origin.table, kind, origin.options)
        if kind == "events":
            return Rows(self.to_frame(), ("user", "item"), True)
        return Rows(self.social_frame(), ("user", "friend"), True)

    def fingerprint(self) -> str:
        """A digest of the ids, interactions, times and ties, whatever form they were read from."""
        sizes = len(self), None if self.ties is None else (len(self.ties), self.directed)
        head = [self.users.labels.tolist(), self.items.labels.tolist(), sizes]
        digest = hashlib.sha256(json.dumps(head).encode())
        pairs = self.interactions
        arrays = [(pairs.user, "<i4"), (pairs.item, "<i4"), (pairs.time, "<f8")]
        if self.ties is not None:
            arrays += [(self.ties.source, "<i4"), (self.ties.target, "<i4")]
        for values, kind in arrays:
            if values is not None:
                digest.update(np.ascontiguousarray(values, kind).data)
        return digest.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """The interactions: `user`, `item` and, where known, `rating` and `timestamp`."""
        edges = self.interactions
        columns = {"user": self.users.take(edges.user), "item": self.items.take(edges.item)}
        if edges.rating is not None:
            columns["rating"] = edges.rating
        if edges.time is not None:
            whole = (edges.time % 1 == 0).all()
            columns["timestamp"] = edges.time.astype(np.int64) if whole else edges.time
        return pd.DataFrame(columns)

    def social_frame(self) -> pd.DataFrame:
        """The ties, as `user` and `friend`; no rows if there is no social table."""
        ends = ([], []) if self.ties is None else (self.ties.source, self.ties.target)
        return pd.DataFrame({"user": self.users.take(ends[0]), "friend": self.users.take(ends[1])})

    def _derive(self, interactions: Interactions, ties: Edges | None) -> "Dataset":
        parts = drop_unused_ids(self.users, self.items, interactions, ties)
        data = Dataset.from_edges(*parts, directed=self.directed)
        data._time_problem = self._time_problem
        return data

    def without_social(self) -> "Dataset":
        """The interactions alone, without the users who had only ties."""
        data = self._derive(self.interactions, None)
        data._origins = {k: origin for k, origin in self._origins.items() if k == "events"}
        return data

    def select(self, mask: np.ndarray) -> "Dataset":
        """The interactions where `mask` is true, and all ties. Ids left unused are dropped."""
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise SettingsError(f"The mask must be {len(self):,} booleans, one per interaction.")
        return self._derive(self.interactions.select(mask), self.ties)

    def split(
        self, test: float = 0.2, *, by: str = "random", seed: int = 0
    ) -> tuple["Dataset", "Dataset"]:
        """Train and test sets, holding out `test` at "random", for each "user", or by "time"."""
        if by == "time" and self._time_problem:
            raise DataError(f"Cannot split by time. {self._time_problem}")
        held = holdout_mask(self.interactions, test, by, seed)
        if not held.any():
            raise DataError(
                f"A test share of {test} holds out none of the {len(self):,} interactions."
            )
        return self.select(~held), self.select(held)
