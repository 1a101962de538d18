"""What the blend learns from: a shortlist of items for each validation user, term by term."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.core.cluster import map_stage
from winnowrec.core.sparse import entry_rows, firsts, largest_in_rows, row_sizes, with_data
from winnowrec.models.auto.blend import Slot
from winnowrec.models.auto.members import Members
from winnowrec.models.auto.terms import term_scores
from winnowrec.recommender import Part, Query, Scorer
from winnowrec.recommender.parts.base import IDLE_OFFSET
from winnowrec.training.validation import Validation, values_at

_MAX_USERS = 3000  # of one period
_HITS = 16  # of a user's held-out items, drawn at random
_DRAWN = 64  # items drawn at random, which stand for all those outside the shortlist
_BLOCK_CELLS, _BLOCK_EVENTS = 1 << 24, 20_000


@dataclass(frozen=True, eq=False)
class Examples:
    """Every tensor starts with users, and most end with places."""

    items: Tensor
    log_counts: Tensor
    """How many items each place stands for in the softmax. Minus infinity at an empty place."""
    targets: Tensor
    """Each place's share of the user's held-out items."""
    evidence: Tensor
    """What each user counts for: the root of their targets' summed weights."""
    users: Tensor
    """Users by two: the logs of their number of items and of their idle time."""
    features: Tensor
    """Users by item features by places."""
    scores: Tensor
    """Users by the terms of all parts by places."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """All but `items`, for the compiled loss."""
        return tuple(getattr(self, field.name).numpy() for field in fields(self)[1:])

    def select(self, rows: Tensor) -> "Examples":
        return Examples(*(getattr(self, f.name).index_select(0, rows) for f in fields(self)))

    def tempered(self, power: float) -> "Examples":
        """With less weight on each target, the more hundredths of all targets its item has."""
        if not power or not (total := self.targets.sum()):
            return self
        shares = torch.bincount(self.items.ravel(), self.targets.ravel())[self.items] / total
        targets = self.targets * (1 + 100 * shares) ** -power
        return replace(self, targets=targets * (total / targets.sum()))

    @classmethod
    def joined(cls, pieces: Sequence["Examples"]) -> "Examples":
        return cls(*(torch.cat([getattr(p, f.name) for p in pieces]) for f in fields(cls)))


def examples(
    validation: Validation,
    members: Members,
    slots: Sequence[Slot],
    features: np.ndarray,
    likely: Sequence[tuple[Sequence[Part], int]],
    count: int = _MAX_USERS,
) -> Examples:
    """The examples of the first `count` validation users.

    `likely` has scorers' parts, each with the number of its best items that join the shortlist.
    """
    query, wanted = validation.query.select(slice(count)), validation.wanted[:count]
    listed = [_best(validation, parts, places, count) for parts, places in likely]
    items, counts = _shortlist(validation, query, wanted, listed)
    targets = values_at(wanted, items) * (counts == 1)

    def scores_of(rows: slice) -> np.ndarray:
        # An item at several places is scored at its last one, so the places are read backwards.
        block, backwards = query.select(rows), items[rows, ::-1]
        found = [_scores(members, slot, block, backwards).swapaxes(1, 2) for slot in slots]
        return np.concatenate(found, axis=1)[..., ::-1] * (counts[rows, None] > 0)

    terms = sum(len(slot.terms) for slot in slots)
    scores, blocks = np.empty((len(items), terms, items.shape[1]), np.float32), _blocks(query)
    for rows, found in zip(blocks, map_stage(scores_of, blocks), strict=True):
        scores[rows] = found
    activity, idle = np.maximum(row_sizes(query.history), 1), query.described.idle + IDLE_OFFSET
    hits = targets.sum(axis=1, dtype=np.float32)
    return Examples(
        torch.from_numpy(items),
        torch.from_numpy(counts).log(),
        torch.from_numpy(targets / np.where(hits > 0, hits, 1)[:, None]),
        torch.from_numpy(np.sqrt(hits)),
        torch.from_numpy(np.log(np.stack([activity, idle], axis=1), dtype=np.float32)),
        torch.from_numpy(features[items]).mT.contiguous(),
        torch.from_numpy(scores),
    )


def _shortlist(
    validation: Validation, query: Query, wanted: csr_array, listed: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's listed, held-out and drawn items, and how many items each place stands for."""
    random, popularity = np.random.default_rng(validation.seed), validation.graphs.popularity
    hits = _padded(largest_in_rows(with_data(wanted, random.random(wanted.nnz) + 1), _HITS), _HITS)
    # Popular items are drawn more often, since they matter more in the softmax's sum.
    chances = (popularity > 0) * np.sqrt(popularity + 1.0)
    chances /= chances.sum()
    drawn = random.choice(len(chances), (len(query), _DRAWN), p=chances)
    items = np.concatenate([*listed, hits, drawn], axis=1)
    counts = (items >= 0).astype(np.float32)
    counts[:, -_DRAWN:] = 1 / (1 - (1 - chances[drawn]) ** _DRAWN)
    order = np.argsort(items, axis=1, kind="stable")
    ordered = np.take_along_axis(items, order, 1)
    again = np.pad(ordered[:, 1:] == ordered[:, :-1], ((0, 0), (1, 0)))
    counts[np.take_along_axis(again, np.argsort(order, axis=1), 1)] = 0
    items = np.where(items < 0, items[:, :1].clip(0), items)
    return items, counts * (values_at(query.excluded, items) == 0)


def _blocks(query: Query) -> list[slice]:
    """Blocks of users with few enough events, and scores, to take bounded memory."""
    events = query.events
    load = np.diff(events.indptr) / _BLOCK_EVENTS + max(events.n_items / _BLOCK_CELLS, 1 / 256)
    bounds = [*np.flatnonzero(firsts(np.cumsum(load).astype(int))).tolist(), len(query)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _scores(members: Members, slot: Slot, query: Query, items: np.ndarray) -> np.ndarray:
    parts = members[slot.member]
    if slot.part >= 0:
        return term_scores(parts[slot.part], slot.terms, query, items)
    return np.take_along_axis(Scorer(parts, query.graphs).scores(query), items, 1)[..., None]


def _best(validation: Validation, parts: Sequence[Part], places: int, count: int) -> np.ndarray:
    query = validation.query.select(slice(count))
    lists = validation.lists(parts, query, places)
    items = np.full((len(query), places), -1)
    items[lists.row, lists.rank] = lists.item
    return items


def _padded(matrix: csr_array, width: int) -> np.ndarray:
    """Each row's columns, then -1."""
    columns, rows = np.full((matrix.shape[0], width), -1), entry_rows(matrix)
    columns[rows, np.arange(matrix.nnz) - matrix.indptr[rows]] = matrix.indices
    return columns
