"""Distinct pairs of positions, such as ties, with the table row that each came from."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions


@dataclass(frozen=True, eq=False)
class Edges:
    """Parallel arrays of distinct pairs, sorted by (source, target)."""

    source: np.ndarray
    target: np.ndarray
    row: np.ndarray
    """The data row, counted from 1, where the pair first occurs; 0 for a generated pair."""

    def __len__(self) -> int:
        return len(self.source)

    def select(self, mask: np.ndarray) -> "Edges":
        """The edges where `mask` is true."""
        return Edges(self.source[mask], self.target[mask], self.row[mask])

    def matrix(self, height: int, width: int) -> csr_array:
        """A sparse matrix with a one for each edge, its entries in the order of the edges."""
        return Interactions.of(self.source, self.target, (height, width)).matrix


def drop_unused_ids(
    users: Ids, items: Ids, events: Interactions, ties: Edges | None
) -> tuple[Ids, Ids, Interactions, Edges | None]:
    """Remove the ids that no event or tie touches, and renumber the rest in the same order."""
    has_user, has_item = np.diff(events.indptr) > 0, np.zeros(len(items), bool)
    has_user = np.pad(has_user, (0, len(users) - len(has_user)))
    has_item[events.item] = True
    if ties is not None:
        has_user[ties.source] = has_user[ties.target] = True
    user, item = (np.cumsum(has, dtype=np.int32) - 1 for has in (has_user, has_item))
    starts = np.pad(events.indptr, (0, len(users) - events.shape[0]), mode="edge")
    # The order of the events stays as it is, so they need no new sort.
    events = Interactions(
        starts[np.append(has_user, True)].astype(np.int32),
        events.item if has_item.all() else item[events.item],
        int(has_item.sum()),
        events.columns,
    )
    if ties is not None:
        ties = replace(ties, source=user[ties.source], target=user[ties.target])
    return users.select(has_user), items.select(has_item), events, ties
