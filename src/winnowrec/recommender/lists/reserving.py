"""Lists in which a share of the places goes to some items, such as promoted or new ones."""

import math

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import pair_keys
from winnowrec.recommender.lists.caps import Top


def reserving(top_of: Top, reserved_of: Top, share: float) -> Top:
    """The lists of `top_of`, with the best of `reserved_of` moved up as little as the share needs.

    A shorter list is the start of a longer one, so pages agree.
    """

    def top(rows: np.ndarray, depth: int, struck: csr_array | None) -> Lists:
        usual, kept = (
            top_of(rows, depth, struck),
            reserved_of(rows, math.ceil(share * depth), struck),
        )
        keys = pair_keys(usual.row, usual.item), pair_keys(kept.row, kept.item)
        _, in_usual, in_kept = np.intersect1d(*keys, assume_unique=True, return_indices=True)
        turn = _ranks(kept.row)
        place = np.ceil((turn + 0.5) / share - 1e-9) - 1
        place[in_kept] = np.minimum(place[in_kept], usual.rank[in_usual])
        rest = Lists(*(np.delete(column, in_usual) for column in usual))
        # Each is sorted by how many of the rest come before it.
        before, both = np.append(place - turn, _ranks(rest.row) + 0.5), Lists.joined([kept, rest])
        order = np.lexsort((before, both.row))
        rank = _ranks(both.row[order])
        order, rank = order[rank < depth], rank[rank < depth]
        return Lists(both.row[order], both.item[order], rank, both.score[order])

    return top


def _ranks(row: np.ndarray) -> np.ndarray:
    return np.arange(len(row)) - row.searchsorted(row)
