"""All that a fitted model holds. `Recommender` adds the methods that callers use."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from winnowrec.core.errors import SettingsError
from winnowrec.core.sparse import ones_at
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import Ids
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.lists.engine import Engine
from winnowrec.recommender.lists.item_table import ItemTable
from winnowrec.recommender.lists.request import Audience, Filters
from winnowrec.recommender.lists.routing import Router
from winnowrec.recommender.lists.segments import WEIGHTS, Segments
from winnowrec.recommender.lists.selves import items_are_users
from winnowrec.recommender.lists.shelves import Shelves
from winnowrec.recommender.scorer import Scorer


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    users: Ids
    items: Ids
    scorer: Scorer
    info: dict[str, Any]
    """The model's name and settings, and what was measured on validation."""
    catalogue: Catalogue | None = None
    """The items table, if the fit or an update was given one."""
    user_table: Catalogue | None = None
    """The users' attributes, in the same way. It may have users who have no events."""
    private: bool = field(default=False, kw_only=True)
    """Whether it holds rows of a private file. It then replaces no file that stays open to all."""

    @property
    def graphs(self) -> Graphs:
        return self.scorer.graphs

    @property
    def directed(self) -> bool:
        """Whether ties run one way."""
        return bool(self.info.get("directed", False))

    @property
    def reading(self) -> dict[str, Any] | None:
        """How the fit read its tables. A file of format 1 does not say."""
        return self.info.get("reading")

    @cached_property
    def items_are_users(self) -> bool:
        """As in a table of who follows whom. The fit decides it; without its word, the pairs do."""
        if "items_are_users" in self.info:
            return self.info["items_are_users"]
        return bool(items_are_users(self.users, self.items, self.graphs.seen))

    @property
    def anonymous(self) -> np.ndarray:
        """Marks the users who are known only by a session."""
        return self.users.visitors & ("session" in self.graphs.events.columns)

    def reachable(self, items: np.ndarray, filters: Filters) -> Filters:
        """Filters of users that also bar those who cannot be offered each item.

        They are the anonymous and, where the items are the users, the item itself.
        """
        if self.items_are_users:
            own, shape = self.users.find(self.items.labels[items]), (len(items), len(self.users))
            filters = filters.denying(ones_at(np.arange(len(items)), own, shape))
        return filters.banning(np.flatnonzero(self.anonymous))

    @cached_property
    def engine(self) -> Engine:
        shelves = Shelves(self.graphs, self._item_table)
        return Engine(self.scorer, shelves, self.directed, self.segments)

    @cached_property
    def segments(self) -> Segments | None:
        """The users' segments, if any column of a users table counts."""
        if not self.user_table or not (weights := self.info.get(WEIGHTS)):
            return None
        return Segments(self.user_table, self.users, self.graphs, weights)

    @property
    def router(self) -> Router:
        return self.engine.router

    def audience_at(self, known: np.ndarray, labels: Iterable[object] | None = None) -> Audience:
        """The users at these positions. With `labels`, those at -1 are looked up by id too."""
        if not self.items_are_users and self.segments is None:
            return Audience(known)
        labels = self.users.labels[known] if labels is None else labels
        as_items = self.items.find(labels) if self.items_are_users else None
        segments = None if self.segments is None else self.segments.of(labels)
        return Audience(known, as_items=as_items, segments=segments)

    @cached_property
    def _item_table(self) -> ItemTable | None:
        return None if self.catalogue is None else ItemTable(self.catalogue, self.items)

    def item_table(self, flag: str) -> ItemTable:
        """The items' attributes. A model without any refuses the flag that needs them."""
        if self._item_table is None:
            raise SettingsError(
                f"{flag} needs an items table, and this model has none. "
                "Give one to fit or update with --items."
            )
        return self._item_table

    def attributes(self, items: np.ndarray, show: str | Iterable[str]) -> dict[str, pa.Array]:
        """These columns of the items table, for the items at these positions."""
        return self.item_table("--show").cells(items, show) if show else {}


Model = TypeVar("Model", bound=Snapshot)
"""A change gives back the class that it was given."""
