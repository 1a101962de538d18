"""NDCG on held-out rows, for a fixed sample of users."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.core.metrics import hit_table, ndcg
from winnowrec.data import Interactions
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.recommender import AnyPart, Bias, Lists, Scorer

K = 20
METRIC = f"ndcg@{K}"
MAX_USERS = 5000
_MIN_USERS, _MAX_SCORES = 1000, 1 << 29  # a large catalogue gets a smaller sample
_BLOCK_SCORES = 1 << 23


class Validation:
    """Scores a model by ranking all unseen items for at most `MAX_USERS` users."""

    def __init__(
        self, events: Interactions, social: csr_array | None, held: csr_array, seed: int
    ) -> None:
        users = np.flatnonzero(np.diff(held.indptr))
        count = min(MAX_USERS, max(_MIN_USERS, _MAX_SCORES // events.n_items))
        self.users = np.random.default_rng(seed).permutation(users)[:count]
        """In random order, so that the first few are a fair sample too."""
        self.wanted = held[self.users]
        self._graphs = events, social
        self.query = self.scorer([]).query(self.users)
        self.absent = np.flatnonzero(self.scorer([]).popularity == 0)
        """Items whose every row is held out. No list has them, as no final model would."""

    def scorer(self, parts: Sequence[AnyPart]) -> Scorer:
        return Scorer(parts, *self._graphs)

    def per_user(self, parts: Sequence[AnyPart], rows: slice = slice(None)) -> np.ndarray:
        lists = self.scorer(parts).rank(self.query.select(rows), K, self.absent)
        return self._ndcg(lists, self.wanted[rows])

    def score(self, parts: Sequence[AnyPart]) -> float:
        return float(self.per_user(parts).mean())

    @cached_property
    def popular(self) -> float:
        """The score of the most popular items."""
        return self.score([Bias(values=self.scorer([]).popularity.astype(np.float32))])

    def of_vectors(self, users: Tensor, items: Tensor, rows: slice = slice(None)) -> np.ndarray:
        """Each user's NDCG, ranked on the vectors' device. `users` has a row for each of ours."""
        users, step = users[rows], max(64, _BLOCK_SCORES // len(items))
        history, wanted = self.query.history[rows], self.wanted[rows]
        blocks = [np.empty(0)]
        for start in range(0, len(users), step):
            some = slice(start, start + step)
            blocks.append(self.of_scores(users[some] @ items.T, history[some], wanted[some]))
        return np.concatenate(blocks)

    def of_scores(self, scores: Tensor, history: csr_array, wanted: csr_array) -> np.ndarray:
        """Each user's NDCG from a block of scores, which this overwrites."""
        seen = SparseMatrix.from_scipy(history, scores.device)
        scores[seen.rows, seen.columns] = -torch.inf
        scores.index_fill_(1, torch.from_numpy(self.absent).to(scores.device), -torch.inf)
        top = scores.topk(min(K, scores.shape[1])).indices.cpu().numpy()
        row, rank = np.divmod(np.arange(top.size), top.shape[1])
        return self._ndcg(Lists(row, top.ravel(), rank, np.empty(0)), wanted)

    @staticmethod
    def _ndcg(lists: Lists, wanted: csr_array) -> np.ndarray:
        return ndcg(hit_table(lists, wanted, K), np.diff(wanted.indptr), K)
