"""One scorer's lists, in three steps: find candidates, score them, and keep the best."""

from collections.abc import Callable

import numpy as np

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import entry_rows
from winnowrec.core.threads import map_blocks
from winnowrec.recommender.lists.caps import capped
from winnowrec.recommender.lists.request import NO_FILTERS, Caps, Filters
from winnowrec.recommender.lists.selection import ROUNDING, best, find_candidates
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Block, Scorer


def rank(
    scorer: Scorer, query: Query, k: int, filters: Filters = NO_FILTERS, block: int | None = None
) -> Lists:
    """Each user's best `k` items, of those that the query and the filters leave.

    Equal scores go to the more popular item. Lists do not depend on `block`.
    """

    def rank_rows(rows: slice) -> Lists:
        some = query.select(rows)
        scored, excluded = Block(scorer, some), some.excluded
        rough = scored.all()
        filters.select(rows).apply(rough)
        rough[entry_rows(excluded), excluded.indices] = -np.inf
        lists = top_of(rough, k, popularity, filters.caps, scored.of_pairs, scored.bounds)
        return lists._replace(row=lists.row + rows.start)

    popularity, blocks = scorer.graphs.popularity, list(scorer.blocks(len(query), block))
    if len(blocks) == 1:
        return rank_rows(blocks[0])
    _ = scorer.longest_item, scorer.item_columns  # once, not in each thread
    return Lists.joined(map_blocks(rank_rows, blocks))


def top_of(
    scores: np.ndarray,
    k: int,
    popularity: np.ndarray,
    caps: Caps | None = None,
    exact: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    bounds: np.ndarray | None = None,
) -> Lists:
    """The best `k` columns of each row, of those with a finite score.

    Args:
        scores: Rows by items. With caps, it is overwritten.
        k: The length of each list.
        popularity: What orders equal scores.
        caps: Limits on how many items of a list are in one group.
        exact: The exact scores of some rows and items, if `scores` are rounded.
        bounds: With `exact`, the size of the largest number that was rounded in each row.
    """

    def top(some: np.ndarray, rows: np.ndarray, depth: int) -> Lists:
        row, item = find_candidates(some, depth, 0 if bounds is None else ROUNDING * bounds[rows])
        score = some[row, item] if exact is None else exact(rows[row], item)
        return best(row, item, score, depth, popularity)

    return top(scores, np.arange(len(scores)), k) if caps is None else capped(scores, k, caps, top)


def score_pairs(scorer: Scorer, query: Query, row: np.ndarray, item: np.ndarray) -> np.ndarray:
    """The scores that `rank` gives these pairs. `row` counts the query's users, ascending."""
    scores = np.empty(len(row), np.float32)
    for rows in scorer.blocks(len(query)):
        at = slice(*np.searchsorted(row, [rows.start, rows.stop]))
        scores[at] = Block(scorer, query.select(rows)).of_pairs(row[at] - rows.start, item[at])
    return scores
