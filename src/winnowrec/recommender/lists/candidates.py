"""Putting each user's own candidates in order."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import entry_rows, firsts, pair_keys
from winnowrec.data.interactions import Role
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.edge.requests import Audience, places
from winnowrec.recommender.lists.routing import SOURCES

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender

_MARKS = np.array([*SOURCES, "seen", "unknown", "unavailable", "rejected"], object)
_SEEN, _UNKNOWN, _UNAVAILABLE, _REJECTED = range(len(SOURCES), len(_MARKS))
_BLOCK_USERS = 20_000


class Ranked(NamedTuple):
    """Parallel arrays, sorted by `row` and then by `rank`."""

    row: np.ndarray
    """The user's place in the audience."""
    label: np.ndarray
    """The item's place in the candidates' list of items."""
    item: np.ndarray
    """The item's position in the model, or -1."""
    rank: np.ndarray
    """From 0."""
    score: np.ndarray
    """NaN for an item that is unknown, unavailable or rejected."""
    source: np.ndarray
    """The name of the user's route, or else "seen", "unknown", "unavailable" or "rejected"."""


def rank_candidates(model: "Recommender", asked: Audience, candidates: Pairs) -> Ranked:
    """Each user's distinct candidates by score, and then those without a score.

    Every user of `candidates` must be in the audience.
    """
    events = candidates.events.only().select(candidates.events.first_of_pair)
    found = model.items.find(candidates.items)
    row = places(candidates.users, asked.labels)[events.user]
    by_row = np.argsort(row, kind="stable")
    row, label = row[by_row], events.item[by_row]
    item = found[label]
    score, mark = np.full(len(row), np.nan, np.float32), np.full(len(row), _UNKNOWN)
    for rows in model.scorer.blocks(len(asked), _BLOCK_USERS):
        at = np.arange(*np.searchsorted(row, [rows.start, rows.stop]))
        at = at[item[at] >= 0]
        score[at], mark[at] = _scored(model, asked.select(rows), row[at] - rows.start, item[at])
    score[mark >= _UNKNOWN] = np.nan
    popularity = np.where(mark >= _UNKNOWN, 0, model.scorer.popularity[item])
    by_score = -np.nan_to_num(score)
    order = np.lexsort((label, item, -popularity, by_score, np.maximum(mark, _SEEN), row))
    place = np.arange(len(row))
    rank = place - np.maximum.accumulate(np.where(firsts(row), place, 0))
    return Ranked(row, label[order], item[order], rank, score[order], _MARKS[mark[order]])


def _scored(
    model: "Recommender", asked: Audience, row: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score and the mark of each pair."""
    query, source = model.router.resolve(asked.known, asked.history, asked.friends)
    score, mark = np.empty(len(row), np.float32), source[row].astype(np.int64)
    for scorer, some, rows in model.router.by_source(query, source):
        at = np.flatnonzero(np.isin(row, rows))
        score[at] = scorer.pair_scores(some, np.searchsorted(rows, row[at]), item[at])

    def among(matrix: csr_array) -> np.ndarray:
        return np.isin(pair_keys(row, item), pair_keys(entry_rows(matrix), matrix.indices))

    mark[among(query.excluded)] = _SEEN
    if model.scorer.unlisted is not None:
        mark[np.isin(item, model.scorer.unlisted)] = _UNAVAILABLE
    mark[among(query.events.ones(query.events.column("role") == Role.REJECTED))] = _REJECTED
    return score, mark
