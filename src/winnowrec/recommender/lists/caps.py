"""Lists in which only so many items share a category, a brand or another value."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import row_entries
from winnowrec.recommender.lists.request import Caps

_DEPTH = 4  # items looked at in a round, for each place in a list


def capped(
    scores: np.ndarray, k: int, caps: Caps, top_of: Callable[[np.ndarray, np.ndarray, int], Lists]
) -> Lists:
    """Each row's best `k` items, passing over any item one of whose groups is full.

    A round reads the top of each unfinished row. Then the full groups' items are struck from that
    row, so every round adds to the list, however far down the next open group lies.

    Args:
        scores: Users by items, with -inf for what must not be listed. It is overwritten.
        k: The length of each list.
        caps: The groups and their limits.
        top_of: Given some rows' scores, their numbers and a length, gives their best items.
    """
    chosen: list[list[tuple[int, float]]] = [[] for _ in scores]
    counts: list[Counter[int]] = [Counter() for _ in scores]
    rows, depth = list(range(len(scores))), _DEPTH * k
    while rows:
        top = top_of(scores, np.array(rows), depth)
        at, starts = row_entries(caps.of_items.indptr, top.item)
        groups, offsets = caps.of_items.indices[at], starts.tolist()
        limits = list(zip(groups.tolist(), caps.limits[groups].tolist(), strict=True))
        bounds = np.searchsorted(top.row, np.arange(len(rows) + 1)).tolist()
        entries, unfinished = list(zip(top.item.tolist(), top.score.tolist(), strict=True)), []
        for place, user in enumerate(rows):
            first, last = bounds[place], bounds[place + 1]
            listed, count = chosen[user], counts[user]
            full = []
            for n in range(first, last):
                own = limits[offsets[n] : offsets[n + 1]]
                if all(count[group] < limit for group, limit in own):
                    listed.append(entries[n])
                    if len(listed) == k:
                        break
                    for group, limit in own:
                        count[group] += 1
                        full += [group] * (count[group] == limit)
            if len(listed) < k and last - first == depth:
                members = row_entries(caps.members.indptr, np.array(full, np.int64))[0]
                scores[place, caps.members.indices[members]] = -np.inf
                scores[place, top.item[first:last]] = -np.inf
                unfinished.append(place)
        scores, rows = scores[unfinished], [rows[place] for place in unfinished]
    sizes = np.array([len(listed) for listed in chosen], np.int64)
    flat = np.array([entry for listed in chosen for entry in listed]).reshape(-1, 2)
    row = np.repeat(np.arange(len(chosen)), sizes)
    rank = np.arange(len(row)) - (np.cumsum(sizes) - sizes)[row]
    return Lists(row, flat[:, 0].astype(np.int64), rank, flat[:, 1].astype(np.float32))
