"""Giving a model a users table, and learning on held-out rows how much each column counts."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import hit_table, ndcg
from winnowrec.core.significance import beats
from winnowrec.core.sparse import row_counts, scale_columns, scale_rows, take_rows
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.interactions import Role
from winnowrec.data.io.columns import listed
from winnowrec.data.kinds import Kind
from winnowrec.recommender.changes.erasures import Erasures
from winnowrec.recommender.features.trends import item_features, item_scale, users_lately
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.lists.ranking import top_of
from winnowrec.recommender.lists.segments import WEIGHTS, Segments, lifts, recent_likes
from winnowrec.recommender.scorer import Scorer
from winnowrec.recommender.snapshot import Model

log = logging.getLogger(__name__)

_PERIODS, _FOLDS = 3, 4
_USERS, _CANDIDATES, _K = 1500, 1000, 20  # in a period
_TRIED = (0.25, 0.5, 1.0, 2.0)
_FEWEST_USERS = 20
_ERRORS = 2.5  # standard errors that a column must gain, since many are tried


def with_user_table(model: Model, table: Catalogue | None, logged: bool = False) -> Model:
    """The model with these rows of a users table. The weights are learned if a column is new.

    The outcome joins the model's notes, which a fit shows. For an update it is `logged` too.
    """
    if table is None:
        return model
    table = Erasures.of(model.info).left_of(table)
    old = model.user_table
    model = replace(model, user_table=table if old is None else old.overlaid(table))
    assert model.user_table is not None
    if old is not None and len(old.columns) == len(model.user_table.columns):
        return model
    names = [name for name, kind in model.user_table.kinds.items() if kind != Kind.TEXT]
    segments = Segments(model.user_table, model.users, model.graphs, dict.fromkeys(names, 1.0))
    weights, before, after = _learned(segments, model.scorer)
    note = (
        f"Visitors get their segment's list, by {listed([*weights])}. For held-out users that "
        f"raises ndcg@{_K} from {before:.4f} to {after:.4f}."
        if weights
        else "No column of the users table clearly helped held-out users, so lists use none."
    )
    if logged:
        log.info(note)
    notes = [*model.info.get("notes", ()), note]
    return replace(model, info=model.info | {WEIGHTS: weights, "notes": notes})


def _learned(segments: Segments, scorer: Scorer) -> tuple[dict[str, float], float, float]:
    """The columns that clearly help, with their weights. Then the NDCG without and with them.

    Each held-out user stands for a visitor. Their segments are counted without them, from the
    events before their period.
    """
    periods = [_Period(segments, scorer, *held) for held in _held_out(segments)]
    users, user = np.unique([u for period in periods for u in period.users], return_inverse=True)
    if len(users) < _FEWEST_USERS:
        return {}, 0, 0

    def scored(name: str) -> np.ndarray:
        return np.hstack([period.ndcg(name, _TRIED) for period in periods])

    now = start = np.concatenate([period.ndcg() for period in periods], axis=1)[0]
    weights, alone = dict[str, float](), {name: scored(name) for name in segments.columns}
    for name in sorted(alone, key=lambda name: -alone[name].sum(axis=1).max()):
        found = scored(name) if weights else alone[name]
        best = int(found.sum(axis=1).argmax())
        if beats(np.bincount(user, found[best]), np.bincount(user, now), _ERRORS):
            weights[name], now = _TRIED[best], found[best]
            for period in periods:
                period.factors += _TRIED[best] * period.lifts(name)
    return weights, float(start.mean()), float(now.mean())


def _held_out(segments: Segments) -> Iterator[tuple[Graphs, csr_array]]:
    """The events before each of the latest periods, and what the table's users took in it.

    A log without times is one period, which only the split of its users holds out.
    """
    events, scales = segments.graphs.counted.trusting(), segments.graphs.scales
    taken = (events.role == Role.TAKEN) & (segments.rows >= 0)[events.user]
    splits = [(events, taken)]
    if scales is not None and scales.timed:
        age = scales.age(events)
        cuts = range(1, _PERIODS + 1)
        splits = [(events.select(age > n), taken & (age <= n) & (age > n - 1)) for n in cuts]
    for earlier, held in splits:
        before = Graphs(earlier, period=segments.graphs.period)
        wanted = scale_columns(events.ones(held), before.popularity > 0).copy()
        wanted.eliminate_zeros()
        if wanted.nnz and segments.weights:
            yield before, wanted


class _Period:
    """Some users by the items that visitors were likeliest to be offered."""

    def __init__(self, segments: Segments, scorer: Scorer, before: Graphs, held: csr_array) -> None:
        visitors, scales = scorer.visitors, before.scales
        if visitors is None or visitors.trend is None or scales is None:
            base = users_lately(before.events) + 1e-3 * before.support / before.support.max()
        else:
            features = item_features(before.events, scales)
            base = visitors.values * item_scale(features, visitors.trend) * (before.popularity > 0)
        self.users = np.random.default_rng(0).permutation(np.flatnonzero(row_counts(held)))[:_USERS]
        items = np.argsort(-base, kind="stable")[:_CANDIDATES]
        self._base, self._relevant = base[items], row_counts(held)[self.users]
        self._wanted, self._spans = held[self.users][:, items], segments.spans
        self.factors = np.ones(self._wanted.shape, np.float32)
        members, likes = take_rows(segments.members, segments.rows), recent_likes(before)
        self._folds = []
        for users in np.array_split(self.users, _FOLDS):
            others = ~np.isin(np.arange(len(segments.rows)), users)
            self._folds.append(
                (members[users], lifts(members, scale_rows(likes, others))[:, items])
            )

    def lifts(self, name: str) -> np.ndarray:
        at = self._spans[name]
        return np.vstack([own[:, at] @ links[at].toarray() for own, links in self._folds])

    def ndcg(self, name: str | None = None, weights: tuple[float, ...] = (0,)) -> np.ndarray:
        """Weights by users: the score with one more column."""
        more, found = 0 if name is None else self.lifts(name), []
        for weight in weights:
            lists = top_of(self._base * (self.factors + np.float32(weight) * more), _K, self._base)
            found.append(ndcg(hit_table(lists, self._wanted, _K), self._relevant, _K))
        return np.array(found)
