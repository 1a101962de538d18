"""NDCG on held-out rows, for a fixed sample of users."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from winnowrec.core.metrics import ndcg
from winnowrec.core.sparse import row_sizes, scale_columns
from winnowrec.data import Role
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.recommender import Graphs, Lists, Part, Query, Scorer
from winnowrec.recommender.lists.ranking import rank
from winnowrec.recommender.lists.request import Filters

K = 20
METRIC = f"ndcg@{K}"
MAX_USERS = 5000
_MIN_USERS, _MAX_SCORES = 1000, 1 << 29  # a large catalogue gets a smaller sample
_BLOCK_SCORES, _BLOCK_USERS = 1 << 23, 1 << 17


@dataclass(frozen=True, eq=False)
class Validation:
    """Scores a model by ranking all items for at most `MAX_USERS` users who have held-out ones."""

    graphs: Graphs
    """The rows that are not held out."""
    held: csr_array
    """Users by items: what was taken in the held-out rows. A hit counts for its weight here."""
    seed: int = 0
    new_users: bool = False
    """Whether the sample is of users who have no likes in `graphs`, or of the others."""
    repeats: bool = False
    """Whether the items that a user has already taken count, and may be listed."""
    viewed: bool = True
    """The same for the items that they have only viewed. Where whole pairs are held out, those
    could never be hits, and a model would learn to bury them."""
    unit: float = 1.0
    """A factor for scores, so that a usual hit on a well-known item counts one, as in a test."""

    @cached_property
    def absent(self) -> np.ndarray:
        """Items whose every like is held out. No list has them, as no final model would."""
        return np.flatnonzero(self.graphs.popularity == 0)

    @cached_property
    def _scorable(self) -> csr_array:
        everyone, pieces = np.arange(self.held.shape[0]), []
        for users in np.split(everyone, range(_BLOCK_USERS, len(everyone), _BLOCK_USERS)):
            held = self.held[users]
            pieces.append(held - held.multiply(self._query(users).excluded > 0))
        wanted = scale_columns(csr_array(vstack(pieces, "csr")), self.graphs.popularity > 0)
        wanted.eliminate_zeros()
        return wanted

    def _query(self, users: np.ndarray) -> Query:
        query = Query.of(self.graphs, users, self.repeats)
        if self.viewed or "role" not in (columns := query.events.columns):
            return query
        role = np.where(query.events.role == Role.INTEREST, np.int8(Role.TAKEN), columns["role"])
        return replace(query, events=query.events.with_columns(role=role))

    @cached_property
    def population(self) -> np.ndarray:
        """Every user who could be in the sample."""
        new = row_sizes(self.graphs.seen) == 0
        return np.flatnonzero((row_sizes(self._scorable) > 0) & (new == self.new_users))

    @cached_property
    def users(self) -> np.ndarray:
        """The sample, in random order, so that the first few are a fair sample too."""
        count = min(MAX_USERS, max(_MIN_USERS, _MAX_SCORES // self.held.shape[1]))
        return np.random.default_rng(self.seed).permutation(self.population)[:count]

    @cached_property
    def wanted(self) -> csr_array:
        """The sample by items: the held-out items that a list could hold."""
        return self._scorable[self.users]

    @cached_property
    def query(self) -> Query:
        return self._query(self.users)

    def lists(self, parts: Sequence[Part], query: Query, k: int = K) -> Lists:
        return rank(Scorer(parts, self.graphs), query, k, Filters(self.absent))

    def per_user(self, parts: Sequence[Part], rows: slice = slice(None)) -> np.ndarray:
        query = self.query.select(rows)
        if not len(query):
            return np.empty(0)
        return self._ndcg(self.lists(parts, query), self.wanted[rows])

    def score(self, parts: Sequence[Part]) -> float:
        return float(self.per_user(parts).sum() / max(1, len(self.users)))

    @cached_property
    def popular(self) -> float:
        """The score of the most popular items."""
        return self.score(Scorer([], self.graphs).popular.parts)

    @cached_property
    def popular_lately(self) -> float:
        """The score of the items with the most users among the latest events."""
        return self.score(Scorer([], self.graphs).popular_lately.parts)

    def of_vectors(self, users: Tensor, items: Tensor, rows: slice = slice(None)) -> np.ndarray:
        """Each user's NDCG, ranked on the vectors' device. `users` has a row for each of ours."""
        users, step = users[rows], max(64, _BLOCK_SCORES // len(items))
        excluded, wanted = self.query.excluded[rows], self.wanted[rows]
        blocks = [np.empty(0)]
        for start in range(0, len(users), step):
            some = slice(start, start + step)
            blocks.append(self.of_scores(users[some] @ items.T, excluded[some], wanted[some]))
        return np.concatenate(blocks)

    def of_scores(self, scores: Tensor, excluded: csr_array, wanted: csr_array) -> np.ndarray:
        """Each user's NDCG from a block of scores, which this overwrites."""
        seen = SparseMatrix.from_scipy(excluded, scores.device)
        scores[seen.rows, seen.columns] = -torch.inf
        scores.index_fill_(1, torch.from_numpy(self.absent).to(scores.device), -torch.inf)
        top = scores.topk(min(K, scores.shape[1])).indices.cpu().numpy()
        row, rank = np.divmod(np.arange(top.size), top.shape[1])
        return self._ndcg(Lists(row, top.ravel(), rank, np.empty(0)), wanted)

    def _ndcg(self, lists: Lists, wanted: csr_array) -> np.ndarray:
        gains = np.zeros((wanted.shape[0], K))
        if len(lists.row):
            gains[lists.row, lists.rank] = wanted[lists.row, lists.item]
        return self.unit * ndcg(gains, np.diff(wanted.indptr), K)


def values_at(matrix: csr_array, items: np.ndarray) -> np.ndarray:
    """For a row of items for each user, the matrix's value at each."""
    rows = np.repeat(np.arange(len(items)), items.shape[1])
    return np.asarray(matrix[rows, items.ravel()], np.float32).reshape(items.shape)
