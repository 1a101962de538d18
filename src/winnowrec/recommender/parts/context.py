"""What a part is told when a model grows or shrinks, and what it fills in to explain a score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import take_rows
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.query import Query


@dataclass(frozen=True, eq=False)
class Growth:
    """An update. New users and items come after the old ones."""

    old: Graphs
    new: Graphs
    attributes: tuple[csr_array, Sequence[str]] | None = None
    """Items by attributes, and the attributes' names, if there is a catalogue."""

    @cached_property
    def fitted(self) -> Graphs:
        """The events that the fit learned from, in the new shape.

        A part works out its change from these, so several updates give what one would.
        """
        events = self.new.events
        if "update" not in events.columns:
            return self.new
        return Graphs(events.select(events.columns["update"] == 0))


@dataclass(frozen=True, eq=False)
class Removal:
    """Users and items leave. `users` and `items` are the old positions of those that stay."""

    old: Graphs
    new: Graphs
    users: np.ndarray
    items: np.ndarray

    @cached_property
    def orphaned(self) -> np.ndarray:
        """Marks the items that stay but lost every user. What was learned of them must go."""
        return (self.new.popularity == 0) & (self.old.popularity[self.items] > 0)


class Shares:
    """One user's score for one item, split among their items, friends and the rest."""

    def __init__(self, query: Query, item: int) -> None:
        self.query, self.item = query, item
        self.items, self.friends = query.events.ones().indices, query.friends.indices
        self.holders = take_rows(query.graphs.holders, np.array([item])).indices
        self.of_items, self.of_friends = np.zeros(len(self.items)), np.zeros(len(self.friends))
        self.of_attributes: dict[str, Any] = Counter()
        self.rest = dict.fromkeys(("friends of friends", "own vector", "item bias"), 0.0)


def rows_of(array: np.ndarray | None, at: np.ndarray) -> Any:
    return None if array is None else array[at]


def padded(array: np.ndarray | None, height: int) -> Any:
    """A copy, with rows of zeros added."""
    if array is None:
        return None
    return np.concatenate([array, np.zeros((height - len(array), *array.shape[1:]), array.dtype)])
