"""Interactions and ties over one index of users."""

import hashlib
import json
import warnings
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from datetime import date
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.files import is_private
from winnowrec.core.html import small_table
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.edges import Edges, drop_unused_ids
from winnowrec.data.ids import Ids, encode
from winnowrec.data.interactions import SIGNAL, Interactions, Role
from winnowrec.data.io.columns import Options, ReadOptions
from winnowrec.data.io.reading import Rows, Table, read_rows
from winnowrec.data.pairs import Pairs
from winnowrec.data.report import Report, RowFates, TableReport
from winnowrec.data.splits import holdout_mask, times_of
from winnowrec.data.tables import EventTable, Origin, TieTable
from winnowrec.data.values import moment


class Dataset:
    """Who did what with which item and, optionally, who knows whom and what the items are.

    An event is a row of the events table. An interaction is a distinct pair of a user and an
    item that they liked, and `len(data)` counts those. Columns with usual names are found.

    Args:
        events: A path or glob, a pandas, Polars or Arrow table, or a SciPy matrix.
        social: A table of who knows whom.
        items: A table with an item column and any attributes.
        users: A table with a user column and any attributes, such as country or age.
        goal: The event types that lists are to predict.
        min_count: Keep only users and items with at least this many interactions.
        directed: Ties run one way, from user to friend.
        items_are_users: Whether an item and a user with one id are the same, as in a table of who
            follows whom. Unset, the fit decides from the pairs, and asks if they do not say.
        reading: Another data set's `reading`, which decides what the other keywords leave open.
        **keywords: Those of `ReadOptions`, such as `user_col`, `min_rating` and `date_format`.

    Example:
        >>> data = Dataset("events.csv", social="follows.csv", goal="purchase")
        >>> train, test = data.split("2024-06-01", by="time")
    """

    users: Ids
    items: Ids
    events: Interactions
    """Every event, with repeats and with those that are no likes."""
    ties: Edges | None
    """A mutual tie is stored once, with source < target."""
    distrust: Pairs | None = None
    """The rows of the social table whose value is zero or less."""
    directed: bool
    catalogue: Catalogue | None = None
    user_table: Catalogue | None = None
    reading: dict[str, Any]
    """How the tables were read, as plain JSON values. A model keeps it for later tables."""
    split_at_random: bool = False
    """Whether this is, or comes from, the training set of a split that ignored time."""
    private: bool = False
    """Whether any of it comes from a file that is closed to other accounts."""
    _origins: dict[str, Origin]
    _time_problem: str | None = None

    def __init__(
        self,
        events: Table,
        social: Table | None = None,
        *,
        items: Table | Catalogue | None = None,
        users: Table | Catalogue | None = None,
        goal: str | Sequence[str] | None = None,
        min_count: int | None = None,
        directed: bool = False,
        items_are_users: bool | None = None,
        reading: Mapping[str, Any] | None = None,
        **keywords: Unpack[ReadOptions],
    ) -> None:
        options = replace(Options.of(keywords), goal=goal).after(reading)
        if min_count is not None and not min_count >= 1:
            raise SettingsError(f"--min-count must be 1 or more, not {min_count}.")
        table = EventTable(events, options)
        friends = None if social is None else TieTable(social, options.beside())
        for read in (table, friends):
            if read is not None and not len(read.fate):
                raise DataError(f"{read.source.where} is empty: it has no data rows.")
        if social is None and items is None and users is None and not table.source.is_text:
            for name in filter(keywords.get, ("sep", "encoding")):
                where = table.source.where
                raise SettingsError(f"--{name} is for text files, and {where} is not one.")
        ends = friends.ids if friends else []
        people, (user, *tied) = encode([table.ids[0], *ends], table.integer[0])
        item_ids, kept = table.gathered(people, user, min_count)
        self._origins, self.reading = {"events": table.origin()}, table.reading()
        if items_are_users is not None:
            self.reading["items_are_users"] = bool(items_are_users)
        if not kept.liked.any():
            counts = self._origins["events"].report.lines("interaction")
            raise DataError("\n".join(["No interaction is left.", *counts]))
        ties = None
        if friends:
            friends.placeholders = table.placeholders
            ties = friends.merged(people, tied[0], tied[1], mutual=not directed)
            if len(friends.distrust):
                self.distrust = Pairs.among(people, people, friends.distrust)
            self._origins["social"] = friends.origin()
            self.reading["tables"]["social"] = friends.layout()
        self.users, self.items, self.events, self.ties = drop_unused_ids(
            people, item_ids, kept, ties
        )
        self.directed, self._time_problem = directed, table.facts.get("time_problem")
        self.private = is_private(events, social, items, users)
        if items is not None:
            named = Options(items_id_col=options.items_id_col, available_col=options.available_col)
            self.catalogue = Catalogue.read(items, named.after(self.reading))
            self.catalogue.check_overlap(self.items)
        if users is not None:
            self.user_table = Catalogue.read(users, Options().after(self.reading), "user")
            self.user_table.check_overlap(self.users)
        if friends and not self._ties_reach_events():
            warnings.warn(
                f"No tie in {friends.source.where} involves a user of {table.source.where}. "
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
        like: "Dataset | None" = None,
    ) -> "Dataset":
        """A data set made of exactly these parts, with the reading and catalogue of `like`."""
        data = cls.__new__(cls)
        data.users, data.items, data.events, data.ties = users, items, events, ties
        data.directed, data._origins = directed, {}
        data.reading = like.reading if like is not None else {"event_types": [], "goal": []}
        if like is not None:
            data.catalogue, data._time_problem = like.catalogue, like._time_problem
            data.split_at_random, data.private = like.split_at_random, like.private
            data.distrust = None if ties is None else like.distrust
            data.user_table = like.user_table
        return data

    def __len__(self) -> int:
        return len(self.interactions)

    def __repr__(self) -> str:
        text = f"{len(self.users):,} users, {len(self.items):,} items, {len(self):,} interactions"
        if self.ties is not None:
            text += f", {len(self.ties):,} {'directed' if self.directed else 'mutual'} ties"
        return f"Dataset({text})"

    def _repr_html_(self) -> str:
        facts: dict[str, object] = {"users": len(self.users), "items": len(self.items)}
        facts |= {"events": len(self.events), "interactions": len(self)}
        if self.ties is not None:
            facts["directed ties" if self.directed else "mutual ties"] = len(self.ties)
        for name, values in (("event types", self.event_types), ("goal", self.reading["goal"])):
            if values:
                facts[name] = ", ".join(values)
        return small_table("Dataset", facts)

    @property
    def event_types(self) -> list[str]:
        """The names of the event types. The `event` column of `events` holds their positions."""
        return self.reading["event_types"]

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
        return np.diff(self.events.indptr) > 0

    def _ties_reach_events(self) -> bool:
        assert self.ties is not None
        return bool(self._active[self.ties.source].any() or self._active[self.ties.target].any())

    @cached_property
    def report(self) -> Report:
        """Every merged or skipped row, counted by cause."""

        def table(kind: str, edges: Sized) -> TableReport:
            origin = self._origins.get(kind)
            return origin.report if origin else TableReport(kind, len(edges), len(edges))

        events = table("events", self)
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
        return self._rows("events", self)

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
            origin.check_unchanged()
            return read_rows(origin.table, kind, origin.options)
        if kind == "events":
            return Rows(self.to_frame(), ("user", "item"), True)
        return Rows(self.social_frame(), ("user", "friend"), True)

    def fingerprint(self) -> str:
        """A digest of the ids, events, ties and catalogue, whatever form they were read from."""
        events, ties = self.events.without("row"), self.ties
        about: list[Any] = [
            self.users.labels.tolist(),
            self.items.labels.tolist(),
            sorted(events.columns),
        ]
        about += [self.event_types, self.reading["goal"], None if ties is None else self.directed]
        about.append(None if self.catalogue is None else self.catalogue.fingerprint())
        if distrust := self.distrust:
            ends = distrust.placed(self.users, self.users)
            about.append([ends.user.tolist(), ends.item.tolist()])
        digest = hashlib.sha256(json.dumps(about).encode())
        for positions in (
            events.indptr,
            events.item,
            *((ties.source, ties.target) if ties else ()),
        ):
            digest.update(np.ascontiguousarray(positions, "<i4").data)
        for name in sorted(events.columns):
            digest.update(np.ascontiguousarray(events.columns[name], "<f8").data)
        return digest.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """A row for each interaction: `user`, `item`, highest `rating` and first `timestamp`."""
        return self._frame(self.interactions.without("role", "session"))

    def event_frame(self) -> pd.DataFrame:
        """A row for each event, with its `event` type, `order`, hashed `session` and `role`."""
        return self._frame(self.events)

    def _frame(self, events: Interactions) -> pd.DataFrame:
        columns: dict[str, Any] = {
            "user": self.users.take(events.user),
            "item": self.items.take(events.item),
        }
        if events.rating is not None:
            columns["rating"] = events.rating
        columns |= {name.removeprefix(SIGNAL): events.columns[name] for name in events.signals}
        for name, title in (("time", "timestamp"), ("order", "order")):
            if (values := events.columns.get(name)) is not None:
                columns[title] = values.astype(np.int64) if (values % 1 == 0).all() else values
        if (session := events.columns.get("session")) is not None:
            columns["session"] = pd.arrays.IntegerArray(session, session < 0)
        for name, labels in (("event", self.event_types), ("role", [r.name.lower() for r in Role])):
            if name in events.columns:
                columns[name] = pd.Categorical.from_codes(events.columns[name], labels)
        return pd.DataFrame(columns)

    def social_frame(self) -> pd.DataFrame:
        """The ties, as `user` and `friend`; no rows if there is no social table."""
        ends = ([], []) if self.ties is None else (self.ties.source, self.ties.target)
        return pd.DataFrame({"user": self.users.take(ends[0]), "friend": self.users.take(ends[1])})

    def _derive(self, events: Interactions, ties: Edges | None) -> "Dataset":
        if not events.column("role").any():
            events = events.without("role")
        parts = drop_unused_ids(self.users, self.items, events, ties)
        return Dataset.from_edges(*parts, directed=self.directed, like=self)

    def with_events(self, events: Interactions) -> "Dataset":
        """Other events, numbered by this data set's ids, with its ties, reading and catalogue.

        Ids left unused are dropped. `data.with_events(data.interactions)` is the bare likes.
        """
        return self._derive(events, self.ties)

    def without_social(self) -> "Dataset":
        """The events alone, without the users who had only ties."""
        data = self._derive(self.events, None)
        data._origins = {k: origin for k, origin in self._origins.items() if k == "events"}
        return data

    def interaction_of_events(self) -> np.ndarray:
        """For each event, the position of its pair in `interactions`, or -1 if it has no like."""
        if self.interactions is self.events:
            return np.arange(len(self))
        pair = np.cumsum(self.events.first_of_pair) - 1
        liked = np.bincount(pair, self.events.liked) > 0
        return np.where(liked, np.cumsum(liked) - 1, -1)[pair]

    def select(self, mask: np.ndarray) -> "Dataset":
        """The interactions where `mask` is true, each with all its events, and all ties.

        Rejections and impressions of other pairs stay, unless their user or item loses every
        interaction. Ids left unused are dropped.

        Args:
            mask: One boolean for each row of `to_frame()`.

        Example:
            >>> good = data.select((data.to_frame().rating >= 4).to_numpy())
        """
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise SettingsError(f"The mask must be {len(self):,} booleans, one per interaction.")
        pair, events = self.interaction_of_events(), self.events
        kept = np.append(mask, True)[pair]
        if (pair < 0).any():
            for ends in (events.user, events.item):
                had, has = (np.bincount(ends, (pair >= 0) & some) > 0 for some in (True, kept))
                kept &= (has | ~had)[ends]
        return self.with_events(events.select(kept))

    def split(
        self, test: float | str | date = 0.2, *, by: str | None = None, seed: int = 0
    ) -> tuple["Dataset", "Dataset"]:
        """Train and test sets. Both keep all ties.

        Args:
            test: The share to hold out, or the date on which the test period starts.
            by: "random" (the default for a share) and "user" hold out whole pairs: any, or some
                of each user's. "time" cuts the events at one moment, so a pair that recurs may
                be on both sides. Events without a time stay in the training set.
            seed: Seeds a random split.

        Example:
            >>> train, test = data.split(0.2, by="user", seed=0)
            >>> past, future = data.split("2024-06-01", by="time")
        """
        share = float(test) if isinstance(test, Real) else None
        by = by or ("time" if share is None else "random")
        if by == "time":
            if self._time_problem:
                raise DataError(f"Cannot split by time. {self._time_problem}")
            if share is None:
                held = times_of(self.events) >= moment(test, self.reading)
            else:
                held = holdout_mask(self.events, share, by, seed)
        elif share is None:
            raise SettingsError(f"A split at the date {test} is by 'time', not {by!r}.")
        else:
            pairs = holdout_mask(self.interactions, share, by, seed)
            held = np.append(pairs, False)[self.interaction_of_events()]
        for side, amount in ((held, "none"), (~held, "all")):
            if not (side & self.events.liked).any():
                what = f"A split at {test}" if share is None else f"A test share of {test}"
                raise DataError(f"{what} holds out {amount} of the {len(self):,} interactions.")
        train, rest = (self.with_events(self.events.select(side)) for side in (~held, held))
        train.split_at_random |= by != "time"
        return train, rest
