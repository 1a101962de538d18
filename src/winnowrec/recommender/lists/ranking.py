"""One scorer's lists, in three steps: find candidates, score them, and keep the best."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import Lists
from winnowrec.core.threads import map_blocks
from winnowrec.recommender.lists.caps import Top, capped
from winnowrec.recommender.lists.pruning import Index, index_for
from winnowrec.recommender.lists.request import NO_FILTERS, Caps, Filters, Reserve
from winnowrec.recommender.lists.reserving import reserving
from winnowrec.recommender.lists.selection import ROUNDING, best, find_candidates
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Block, Scorer


def rank(
    scorer: Scorer,
    query: Query,
    k: int,
    filters: Filters = NO_FILTERS,
    block: int | None = None,
    reserve: Reserve | None = None,
) -> Lists:
    """Each user's best `k` items, of those that the query and the filters leave.

    Equal scores go to the more popular item. Lists do not depend on `block`.
    """

    def top_for(scored: Block, own: Filters, suited: Reserve | None = None) -> Top:
        """With `suited`, only of the items to whose scores the sparse parts add."""
        if index is None:
            return _among_all(scored, own, suited is not None)
        return _among_few(index, scored, own, suited)

    def rank_rows(rows: slice) -> Lists:
        scored, own = Block(scorer, query.select(rows)), filters.select(rows)
        own = own.denying(scored.query.excluded)
        top = top_for(scored, own)
        if reserve is not None and reserve.share * k >= 0.5:
            kept = top_for(
                scored, own.banning(reserve.others), reserve if reserve.if_suited else None
            )
            top = reserving(top, kept, reserve.share)
        lists = _lists(top, len(scored.users), k, own.caps)
        return lists._replace(row=lists.row + rows.start) if rows.start else lists

    index = index_for(scorer, len(query)) if k else None
    if index is not None and block is None:
        block = index.block_size(k)
    blocks = scorer.blocks(len(query), block)
    if len(blocks) == 1:
        return rank_rows(blocks[0])
    _ = scorer.longest_item  # once, not in each thread
    return Lists.joined(map_blocks(rank_rows, blocks))


def top_of(scores: np.ndarray, k: int, popularity: np.ndarray, caps: Caps | None = None) -> Lists:
    """The best `k` columns of each row, of those with a finite score. Caps overwrite `scores`."""
    top = _from_scores(scores, popularity, lambda row, item: scores[row, item])
    return _lists(top, len(scores), k, caps)


def _lists(top: Top, count: int, k: int, caps: Caps | None) -> Lists:
    return top(np.arange(count), k, None) if caps is None else capped(count, k, caps, top)


def _among_few(index: Index, scored: Block, filters: Filters, suited: Reserve | None) -> Top:
    def top(rows: np.ndarray, depth: int, struck: csr_array | None) -> Lists:
        found = index.candidates(scored, rows, depth, filters.denying(struck), suited)
        pieces = [
            best(row, item, scored.of_pairs(row, item, sparse), depth, popularity)
            for row, item, sparse in found
        ]
        return pieces[0] if len(pieces) == 1 else Lists.joined(pieces)

    popularity = scored.query.graphs.popularity
    return top


def _among_all(scored: Block, filters: Filters, linked: bool) -> Top:
    def exact(row: np.ndarray, item: np.ndarray) -> np.ndarray:
        return scored.of_pairs(row, item, scored.sparse[row, item] if scored.products else None)

    filters.apply(rough := scored.all())
    if linked:
        rough[scored.sparse <= 0] = -np.inf
    return _from_scores(rough, scored.query.graphs.popularity, exact, ROUNDING * scored.bounds)


def _from_scores(
    scores: np.ndarray,
    popularity: np.ndarray,
    exact: Callable[[np.ndarray, np.ndarray], np.ndarray],
    slack: np.ndarray | None = None,
) -> Top:
    """Lists by the `exact` scores of rows and items, which lie within `slack` of `scores`."""

    def top(rows: np.ndarray, depth: int, struck: csr_array | None) -> Lists:
        Filters(denied=struck).apply(scores)
        some = scores if len(rows) == len(scores) else scores[rows]
        at, item = find_candidates(some, depth, 0 if slack is None else slack[rows])
        return best(rows[at], item, exact(rows[at], item), depth, popularity)

    return top


def score_pairs(scorer: Scorer, query: Query, row: np.ndarray, item: np.ndarray) -> np.ndarray:
    """The scores that `rank` gives these pairs. `row` counts the query's users, ascending."""
    scores = np.empty(len(row), np.float32)
    for rows in scorer.blocks(len(query)):
        at = slice(*row.searchsorted((rows.start, rows.stop)).tolist())
        scores[at] = Block(scorer, query.select(rows)).of_pairs(row[at] - rows.start, item[at])
    return scores
