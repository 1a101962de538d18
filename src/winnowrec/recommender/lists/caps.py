"""Lists in which only so many items share a category, a brand or another value."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import ones_in_rows, row_entries
from winnowrec.recommender.lists.request import Caps

_DEPTH = 4  # items looked at in a round, for each place in a list
_NONE = np.empty(0, np.int32)

Top = Callable[[np.ndarray, int, csr_array | None], Lists]
"""Given some rows and a length, their best items, leaving out the entries of a matrix."""


def capped(count: int, k: int, caps: Caps, top_of: Top) -> Lists:
    """The best `k` items of so many rows, passing over any item one of whose groups is full.

    A round reads the top of each unfinished row. Then the full groups' items are struck from that
    row, so every round adds to the list, however far down the next open group lies.
    """
    chosen: list[list[tuple[int, float]]] = [[] for _ in range(count)]
    counts: list[Counter[int]] = [Counter() for _ in range(count)]
    rows, depth, closed = list(range(count)), _DEPTH * k, [_NONE] * count
    struck = None
    while rows:
        top = top_of(np.array(rows), depth, struck)
        at, starts = row_entries(caps.of_items.indptr, top.item)
        groups, offsets = caps.of_items.indices[at], starts.tolist()
        limits = list(zip(groups.tolist(), caps.limits[groups].tolist(), strict=True))
        bounds = np.searchsorted(top.row, [*rows, count]).tolist()
        entries, unfinished = list(zip(top.item.tolist(), top.score.tolist(), strict=True)), []
        for place, user in enumerate(rows):
            first, last = bounds[place], bounds[place + 1]
            listed, taken = chosen[user], counts[user]
            full = []
            for n in range(first, last):
                own = limits[offsets[n] : offsets[n + 1]]
                if all(taken[group] < limit for group, limit in own):
                    listed.append(entries[n])
                    if len(listed) == k:
                        break
                    for group, limit in own:
                        taken[group] += 1
                        full += [group] * (taken[group] == limit)
            if len(listed) < k and last - first == depth:
                members = row_entries(caps.members.indptr, np.array(full, np.int64))[0]
                more = [closed[user], caps.members.indices[members], top.item[first:last]]
                closed[user] = np.concatenate(more, dtype=np.int32)
                unfinished.append(user)
            else:
                closed[user] = _NONE
        if rows := unfinished:
            struck = ones_in_rows(closed, caps.of_items.shape[0])
    sizes = np.array([len(listed) for listed in chosen], np.int64)
    flat = np.array([entry for listed in chosen for entry in listed]).reshape(-1, 2)
    row = np.repeat(np.arange(len(chosen)), sizes)
    rank = np.arange(len(row)) - (np.cumsum(sizes) - sizes)[row]
    return Lists(row, flat[:, 0].astype(np.int64), rank, flat[:, 1].astype(np.float32))
