"""What the blend learns from: a shortlist of items for each validation user, term by term."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.core.sparse import entry_rows, largest_in_rows, row_sizes, with_data
from winnowrec.models.auto.blend import Slot
from winnowrec.models.auto.members import Members
from winnowrec.models.auto.terms import term_scores
from winnowrec.recommender import AnyPart, Query, Scorer
from winnowrec.recommender.parts import IDLE_OFFSET
from winnowrec.training.validation import Validation

_MAX_USERS = 3000  # of one period
_HITS = 16  # of a user's held-out items, drawn at random
_DRAWN = 64  # items drawn at random, which stand for all those outside the shortlist
_BLOCK_CELLS = 1 << 24


@dataclass(frozen=True, eq=False)
class Examples:
    """Every tensor starts with users, and most go on with places."""

    items: Tensor
    log_counts: Tensor
    """How many items each place stands for in the softmax. Minus infinity at an empty place."""
    targets: Tensor
    """Each place's share of the user's held-out items."""
    evidence: Tensor
    """What each user counts for: the root of their number of targets."""
    users: Tensor
    """Users by two: the logs of their number of items and of their idle time."""
    features: Tensor
    """Users by places by item features."""
    scores: Tensor
    """Users by places by the terms of all parts."""

    def __len__(self) -> int:
        return len(self.items)

    def select(self, rows: Tensor) -> "Examples":
        return Examples(*(getattr(self, f.name).index_select(0, rows) for f in fields(self)))

    @classmethod
    def joined(cls, pieces: Sequence["Examples"]) -> "Examples":
        return cls(*(torch.cat([getattr(p, f.name) for p in pieces]) for f in fields(cls)))


def examples(
    validation: Validation,
    members: Members,
    slots: Sequence[Slot],
    features: np.ndarray,
    likely: Sequence[tuple[Sequence[AnyPart], int]],
    count: int = _MAX_USERS,
) -> Examples:
    """The examples of the first `count` validation users.

    `likely` has scorers' parts, each with the number of its best items that join the shortlist.
    """
    query, wanted = validation.query.select(slice(count)), validation.wanted[:count]
    random, scorer = np.random.default_rng(validation.seed), validation.base
    listed = [_best(validation, some, places, count) for some, places in likely]
    hits = _padded(largest_in_rows(with_data(wanted, random.random(wanted.nnz) + 1), _HITS), _HITS)
    # Popular items are drawn more often, since they matter more in the sum.
    chances = (scorer.popularity > 0) * np.sqrt(scorer.popularity + 1.0)
    chances /= chances.sum()
    drawn = random.choice(len(chances), (len(query), _DRAWN), p=chances)
    items = np.concatenate([*listed, hits, drawn], axis=1)
    counts = np.ones(items.shape, np.float32)
    counts[:, -_DRAWN:] = 1 / -np.expm1(_DRAWN * np.log1p(-chances[drawn].clip(max=1 - 1e-9)))
    order = np.argsort(items, axis=1, kind="stable")
    ordered, empty = np.take_along_axis(items, order, 1), items < 0
    again = np.pad(ordered[:, 1:] == ordered[:, :-1], ((0, 0), (1, 0)))
    empty |= np.take_along_axis(again, np.argsort(order, axis=1), 1)
    items = np.where(items < 0, items[:, :1].clip(0), items)
    empty |= _holds(query.excluded, items)
    targets = _holds(wanted, items) & ~empty & (counts == 1)
    step = max(1, min(256, _BLOCK_CELLS // len(chances)))
    scores = np.empty((*items.shape, sum(len(slot.terms) for slot in slots)), np.float32)
    for rows in scorer.blocks(len(query), step):
        block = query.select(rows)
        # An item at several places is scored at its last one, so the places are read backwards.
        found = [_scores(members, slot, scorer, block, items[rows, ::-1]) for slot in slots]
        scores[rows] = np.concatenate(found, axis=2)[:, ::-1] * ~empty[rows, :, None]
    users = np.stack(
        [np.maximum(row_sizes(query.history), 1), query.described.idle + IDLE_OFFSET], 1
    )
    arrays = (
        items,
        np.where(empty, -np.inf, np.log(counts)).astype(np.float32),
        (targets / targets.sum(axis=1, keepdims=True)).astype(np.float32),
        np.sqrt(targets.sum(axis=1), dtype=np.float32),
        np.log(users).astype(np.float32),
        features[items],
        scores,
    )
    return Examples(*map(torch.from_numpy, arrays))


def _scores(
    members: Members, slot: Slot, scorer: Scorer, query: Query, items: np.ndarray
) -> np.ndarray:
    parts = members[slot.member]
    if slot.part >= 0:
        return term_scores(parts[slot.part], slot.terms, scorer, query, items)
    return np.take_along_axis(scorer.with_parts(parts).scores(query), items, 1)[..., None]


def _best(validation: Validation, parts: Sequence[AnyPart], places: int, count: int) -> np.ndarray:
    query = validation.query.select(slice(count))
    lists = validation.scorer(parts).rank(query, places, validation.absent)
    items = np.full((len(query), places), -1)
    items[lists.row, lists.rank] = lists.item
    return items


def _padded(matrix: csr_array, width: int) -> np.ndarray:
    """Each row's columns, then -1."""
    columns, rows = np.full((matrix.shape[0], width), -1), entry_rows(matrix)
    columns[rows, np.arange(matrix.nnz) - matrix.indptr[rows]] = matrix.indices
    return columns


def _holds(matrix: csr_array, items: np.ndarray) -> np.ndarray:
    rows = np.repeat(np.arange(len(items)), items.shape[1])
    return np.asarray(matrix[rows, items.ravel()] > 0).reshape(items.shape)
