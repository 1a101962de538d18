"""The chance that a user takes one of their items again soon."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.special import expit

from winnowrec.core.sparse import empty_rows, has_entries, ones_at, row_counts, with_data
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts.neighbours import Counted
from winnowrec.recommender.query import Query

_SOON, _CUTS = 0.5, 5  # periods ahead, and how many such spans it learns from
_USERS, _EXAMPLES = 4000, 40_000  # from each
_DAY, _OLDEST = 1 / 32, 20  # in periods: the shortest gap that matters, and the longest
_HALF_LIVES = (3, 1, 1 / 4)
_ITEM_FEATURES, _FEATURES = 6, 19
_START = np.array([-2.0, 1.0] + [0.0] * (_FEATURES - 2))  # the user's own decayed counts
_PRIOR = 5.0  # how hard the coefficients are pulled to those
_USER_PRIOR = 0.5  # and each user's own constant to zero


@dataclass(frozen=True, eq=False, kw_only=True)
class Due(Counted):
    """A logistic regression on how often and how lately, the usual gap, and the item's trend.

    Each item links to itself. The term counts only in lists with repeats.
    """

    coefficients: np.ndarray
    of_items: np.ndarray
    """Items by what is counted of each. The first is its usual gap."""

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        """Learn, at a few past moments, which pairs came again among the users who came again."""
        (taken, age), random = _taken(events, scales), np.random.default_rng(0)
        rows, labels, groups = [], [], list[np.ndarray]()
        for cut in _SOON * np.arange(1, _CUTS + 1):
            before, after = (
                taken.select(age > cut),
                taken.select((age <= cut) & (age > cut - _SOON)),
            )
            ages, again = age[age > cut] - cut, after.ones()
            of_items, active = _item_features(before, ages), np.flatnonzero(row_counts(again))
            drawn = np.isin(before.user, random.permutation(active)[:_USERS])
            table = _features(before := before.select(drawn), ages[drawn], of_items)
            user, item = (ends[before.first_of_pair] for ends in (before.user, before.item))
            # The likelier pairs decide a list, so more of them are drawn.
            share = np.exp(table[:, 1]).clip(max=2)
            at = np.flatnonzero(random.random(len(share)) * share.sum() < share * _EXAMPLES)
            rows.append(table[at])
            labels.append(has_entries(again, user[at], item[at]))
            groups.append(user[at] * np.int64(_CUTS) + len(groups))
        group = np.unique(np.concatenate(groups), return_inverse=True)[1]
        table = np.concatenate(rows, dtype=np.float64)
        coefficients = _regression(table, np.concatenate(labels), group)
        links = eye_array(events.n_items, dtype=np.float32, format="csr")
        return cls(links=links, coefficients=coefficients, of_items=_item_features(taken, age))

    @property
    def for_repeats(self) -> bool:
        return True

    @property
    def weighs_events(self) -> bool:
        return False

    def history(self, query: Query) -> csr_array:
        if not query.repeats or query.graphs.scales is None:
            return empty_rows(*query.events.shape)
        taken, age = _taken(query.events, query.graphs.scales)
        table = _features(taken, age, self.of_items)[:, : len(self.coefficients)]
        logits = np.einsum("pf,f->p", table, self.coefficients)
        return with_data(taken.ones(), expit(logits))

    def recounted(self, graphs: Graphs) -> Self:
        assert graphs.scales is not None
        links = eye_array(graphs.shape[1], dtype=np.float32, format="csr")
        return replace(
            self, links=links, of_items=_item_features(*_taken(graphs.counted, graphs.scales))
        )

    def fits(self, users: int, items: int) -> bool:
        known = self.coefficients.ndim == 1 and len(self.coefficients) <= _FEATURES
        return (
            super().fits(users, items) and known and self.of_items.shape == (items, _ITEM_FEATURES)
        )


def _taken(events: Interactions, scales: Scales) -> tuple[Interactions, np.ndarray]:
    taken = events.only("time", "weight").select(events.role == Role.TAKEN)
    return taken, np.minimum(scales.age(taken), _OLDEST)


def _spans(taken: Interactions, age: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each pair: its first position, its count, its latest age, and its events' span."""
    starts = np.flatnonzero(taken.first_of_pair)
    last, first = np.minimum.reduceat(age, starts), np.maximum.reduceat(age, starts)
    return starts, np.diff(starts, append=len(taken)).astype(np.float32), last, first - last


def _item_features(taken: Interactions, age: np.ndarray) -> np.ndarray:
    starts, count, _, span = _spans(taken, age)
    item, items, weight = taken.item[starts], taken.n_items, taken.weight
    spans, repeats, users = (np.bincount(item, each, items) for each in (span, count - 1, None))
    gap = (spans + 3 * spans.sum() / max(1, repeats.sum())) / (repeats + 3)
    long, middle, short, ever = (
        np.bincount(taken.item, weight * halved(age, life), items) for life in (*_HALF_LIVES, 1e3)
    )
    ratios = [
        (repeats + 0.5) / (users + 3),
        long + 1,
        (middle + 1) / (long / 3 + 1),
        (short + 1) / (long / 8 + 1),
        (short + 0.5) / (ever / 24 + 0.5),
    ]
    return np.stack([gap, *np.log(ratios)], axis=1, dtype=np.float32)


def _features(taken: Interactions, age: np.ndarray, of_items: np.ndarray) -> np.ndarray:
    """Pairs by features. A model file stores a weight for each, so add new ones at the end."""
    starts, count, last, span = _spans(taken, age)
    own = of_items[taken.item[starts]]
    idle, gap = np.log1p(last / _DAY), np.log1p((span + own[:, 0]) / count / _DAY)
    overdue = (idle - gap) * (count > 1)
    # A purchase just after another of the same item says little more, and is hardly counted.
    anew = 1 - halved(np.abs(np.diff(age, prepend=0)), 4 * _DAY) * ~taken.first_of_pair
    spaced = np.add.reduceat(anew * halved(age, _HALF_LIVES[0]), starts)
    known_for = 1.5 + 4 * (1 - halved(last + span, _HALF_LIVES[0]))
    columns = [
        np.ones(len(starts)),
        *(np.log(np.add.reduceat(halved(age, life), starts) + 0.05) for life in _HALF_LIVES),
        *(np.log(count), count == 1, idle, idle**2 / 4, gap),
        *(np.maximum(overdue, 0), np.minimum(overdue, 0), np.minimum(overdue + 1, 0)),
        *own.T[1:],
        *(np.log(spaced + 0.05), np.log((spaced + 0.3) / known_for)),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _regression(table: np.ndarray, labels: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Newton's method from zero, where its steps do not overshoot.

    Each group, a user at one moment, has a constant of its own. It takes up how much they bought
    in all, so that the weights need only put one user's items in order.
    """
    groups = int(group.max(initial=-1)) + 1
    weights, own = np.zeros(_FEATURES), np.zeros(groups)
    sums = ones_at(group, np.arange(len(group)), (groups, len(group)))
    for _ in range(8):
        chance = expit(table @ weights + own[group])
        errors, spread = labels - chance, chance * (1 - chance)
        weighed = table * spread[:, None]
        mixed, own_curvature = sums @ weighed, sums @ spread + _USER_PRIOR
        own_step = (sums @ errors - _USER_PRIOR * own) / own_curvature
        curvature = weighed.T @ table - (mixed.T / own_curvature) @ mixed
        slope = table.T @ errors - mixed.T @ own_step - _PRIOR * (weights - _START)
        step = np.linalg.solve(curvature + _PRIOR * np.eye(_FEATURES), slope)
        weights, own = weights + step, own + own_step - mixed @ step / own_curvature
    return weights
