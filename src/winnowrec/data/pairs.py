"""Rows that come with ids of their own: a history, an update or a request."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions, Role


class Pairs(NamedTuple):
    """Events over lists of ids, each list in the order of first mention.

    For a table of ties, the items are the friends.
    """

    users: list[str]
    items: list[str]
    events: Interactions

    @classmethod
    def of(cls, users: Sequence[str], items: Sequence[str], **columns: np.ndarray) -> "Pairs":
        """Pairs from parallel lists of ids, with any columns of `Interactions`."""
        (user_labels, user), (item_labels, item) = _codes(users), _codes(items)
        shape = len(user_labels), len(item_labels)
        return cls(user_labels, item_labels, Interactions.of(user, item, shape, **columns))

    @classmethod
    def among(cls, users: Ids, items: Ids, events: Interactions) -> "Pairs":
        """Pairs from events that are numbered by these ids. Ids without an event are left out."""
        order = np.argsort(events.column("row"), kind="stable")
        labels, positions = [], []
        for ids, codes in ((users, events.user), (items, events.item)):
            named, position = pd.unique(codes[order]), np.full(len(ids), -1, np.int32)
            position[named] = np.arange(len(named))
            labels.append(ids.labels[named].tolist())
            positions.append(position)
        shape = len(labels[0]), len(labels[1])
        renumbered = events.without("row").reindexed(positions[0], positions[1], shape)
        return cls(labels[0], labels[1], renumbered)

    def select(self, mask: np.ndarray) -> "Pairs":
        """The events where `mask` is true, and only their ids."""
        if mask.all():
            return self
        return Pairs.among(Ids(self.users), Ids(self.items), self.events.select(mask))

    def placed(self, users: Ids, items: Ids) -> Interactions:
        """The events by their positions among these ids, without those that name another id."""
        shape = len(users), len(items)
        return self.events.reindexed(users.find(self.users), items.find(self.items), shape)


def with_distrust(ties: Interactions, distrust: Interactions) -> Interactions:
    """The ties, and as rejections the pairs in which one user distrusts the other."""
    if not len(distrust):
        return ties
    return ties.joined(distrust.with_columns(role=np.full(len(distrust), Role.REJECTED, np.int8)))


def _codes(labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
    code: dict[str, int] = {}
    codes = np.fromiter((code.setdefault(label, len(code)) for label in labels), np.int32)
    return list(code), codes
