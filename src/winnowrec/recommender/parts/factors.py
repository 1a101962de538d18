"""Vectors for users and items, and the rules that extend them to new ones without training."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import half_precision, row_counts, row_sizes, scale_columns, take_rows
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts.base import DensePart, has_shape
from winnowrec.recommender.parts.context import Growth, Removal, Shares, padded, rows_of
from winnowrec.recommender.query import Query

_EXAMPLES = 2000  # for a regression: at least so many, and four for each column
_SHRINK = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class Factors(DensePart):
    """The dot product of a user's vector and an item's.

    A user with n items and f friends has the vector

        own + (n + friend_weight * f) ** -power * (sum of `inputs` over their items
                                                   + sum of `friend_inputs` over their friends)

    so that new users and new events need no training. Absent arrays count as zero.
    """

    items: np.ndarray
    own: np.ndarray | None = None
    inputs: np.ndarray | None = None
    friend_inputs: np.ndarray | None = None
    friend_weight: float = 0.0
    power: float = 0.0
    estimated: bool = False
    """The rule was fitted to the known users' vectors afterwards; it did not make them."""
    fitted_rows: csr_array | None = None
    """The rows of `items` and `inputs` that updates changed, side by side, as the fit left them."""
    fitted_users: int | None = None
    """How many rows of `friend_inputs` come from the fit, once updates have added others."""

    @property
    def table(self) -> np.ndarray:
        return self.items

    def _degree(self, query: Query) -> np.ndarray:
        return row_sizes(query.history) + self.friend_weight * row_sizes(query.friends)

    def _damping(self, query: Query) -> np.ndarray:
        """The factor on each user's summed inputs."""
        degree = self._degree(query)
        return np.where(degree > 0, degree, np.float32(1)) ** -self.power

    def folded(self, query: Query) -> np.ndarray:
        """The share of each user's vector that their items and friends give."""
        if self.inputs is None:
            return np.zeros((len(query), self.items.shape[1]), np.float32)
        total = self.history(query) @ self.inputs
        if self.friend_inputs is not None:
            total += query.friends @ self.friend_inputs * np.float32(self.rest_weight)
        return total * self._damping(query)[:, None] if self.power else total

    def user_vectors(self, query: Query) -> np.ndarray:
        vectors = self.folded(query)
        if self.own is not None:
            known = query.known >= 0
            vectors[known] += self.own[query.known[known]]
        return vectors * self.strength(query)[:, None]

    def explain(self, shares: Shares) -> None:
        query, user = shares.query, shares.query.known[0]
        target = self.items[shares.item].astype(np.float64)
        target *= 1 if self.scale is None else self.scale[shares.item]
        if self.estimated and user >= 0:  # its terms would be a guess at what training did
            shares.rest["own vector"] += float(self.user_vectors(query)[0] @ target)
            return
        target *= float(self.strength(query)[0])
        if self.own is not None and user >= 0:
            shares.rest["own vector"] += float(self.own[user] @ target)
        if self.inputs is not None:
            target *= float(self._damping(query)[0])
            weights = self.history(query)[:, shares.items].toarray()[0]
            shares.of_items += weights * (self.inputs[shares.items] @ target)
            if self.friend_inputs is not None:
                shares.of_friends += self.friend_inputs[shares.friends] @ target * self.rest_weight

    @property
    def reads_history(self) -> bool:
        return self.inputs is not None

    @property
    def needs_training(self) -> bool:
        return self.inputs is None

    def embedding(self, users: Query | None = None) -> np.ndarray | None:
        if not self.weight:
            return None
        return self.items if users is None else self.user_vectors(users)

    @property
    def weighs_events(self) -> bool:
        return self.inputs is not None and self.own is None and not self.power

    def scores_by_history(
        self, query: Query, histories: list[csr_array], items: np.ndarray
    ) -> np.ndarray:
        vectors = [history @ self.inputs for history in histories]
        vectors += [query.friends @ self.friend_inputs] if self.has_rest else []
        return self.vectors_of(items) @ np.stack(vectors, axis=2)

    @property
    def has_rest(self) -> bool:
        return self.friend_inputs is not None

    def narrowed(self) -> Self:
        for table in (self.items, self.own, self.inputs, self.friend_inputs):
            if table is not None:
                half_precision(table)
        return self

    @property
    def _item_tables(self) -> list[np.ndarray]:
        return [table for table in (self.items, self.inputs) if table is not None]

    def updated(self, growth: Growth) -> Self:
        """Users' vectors follow their rows. Items have no such rule, so one is learned.

        It is a regression of the fit's item vectors on the sum of their users' vectors, and is
        applied to the items that are new or whose users changed.
        """
        part, fitted, new = self._as_fitted(*growth.new.shape), growth.fitted, growth.new
        everyone = Query.everyone(new)
        plain = replace(part, weight=1.0, activity_power=0.0, idle_power=0.0, event_weights=None)
        vectors = plain.user_vectors(everyone)
        if part.friend_inputs is not None and (known := part.fitted_users) != len(vectors):
            degree = part._degree(everyone)
            examples = _examples(np.flatnonzero(degree[:known]), vectors.shape[1])
            (rule,) = _rules(vectors[examples], degree[examples], [part.friend_inputs[examples]])
            part.friend_inputs[known:] = half_precision(rule(vectors[known:], degree[known:]))

        before, after = fitted.support, new.support
        if not len(moved := np.flatnonzero(after != before)):
            return part
        damping, tables = np.maximum(row_sizes(new.seen), 1) ** -0.5, part._item_tables

        def of_users(graphs: Graphs, items: np.ndarray) -> np.ndarray:
            return scale_columns(take_rows(graphs.weighted_holders, items), damping) @ vectors

        examples = _examples(np.flatnonzero(before), vectors.shape[1])
        targets = [table[examples] for table in tables]
        rules = _rules(of_users(fitted, examples), np.maximum(before[examples], 1), targets)
        was, now = of_users(fitted, moved), of_users(new, moved)
        rows = _whole_rows(np.hstack([table[moved] for table in tables]), after != before)
        for table, rule in zip(tables, rules, strict=True):
            change = rule(now, after[moved]) - rule(was, before[moved])
            table[moved] = half_precision(table[moved] + change)
        return replace(part, fitted_rows=rows)

    def _as_fitted(self, users: int, items: int) -> Self:
        """A copy as the fit left it, with zeros for the users and items that came later."""
        known, friends = self.fitted_users, self.friend_inputs
        if friends is not None:
            friends = friends[:known]
            known = len(friends)
        part = replace(
            self,
            items=padded(self.items, items),
            inputs=padded(self.inputs, items),
            own=padded(self.own, users),
            friend_inputs=padded(friends, users),
            fitted_rows=None,
            fitted_users=known,
        )
        if self.fitted_rows is not None:
            at, tables = np.flatnonzero(row_counts(self.fitted_rows)), part._item_tables
            saved = np.hsplit(take_rows(self.fitted_rows, at).toarray(), len(tables))
            for table, rows in zip(tables, saved, strict=True):
                table[at] = rows
        return part

    def without(self, removal: Removal) -> Self:
        users, items, orphaned = removal.users, removal.items, removal.orphaned
        rows, known = self.fitted_rows, self.fitted_users
        part = replace(
            self,
            items=self.items[items],
            inputs=rows_of(self.inputs, items),
            own=rows_of(self.own, users),
            friend_inputs=rows_of(self.friend_inputs, users),
            fitted_rows=None if rows is None else take_rows(rows, np.where(orphaned, -1, items)),
            fitted_users=None if known is None else int(np.count_nonzero(users < known)),
        )
        for table in part._item_tables:
            table[orphaned] = 0
        return part

    def fits(self, users: int, items: int) -> bool:
        width, rows = self.items.shape[1], self.fitted_rows
        tables = [(table, items) for table in self._item_tables]
        tables += [(table, users) for table in (self.own, self.friend_inputs) if table is not None]
        return all(table.shape == (height, width) for table, height in tables) and (
            rows is None or has_shape(rows, items, width * len(self._item_tables))
        )


def _whole_rows(rows: np.ndarray, where: np.ndarray) -> csr_array:
    """A matrix that has these rows, with their zeros, at the places that `where` marks."""
    count, width = rows.shape
    starts = np.append(0, np.cumsum(where)) * width
    return csr_array((rows.ravel(), np.tile(np.arange(width), count), starts), (len(where), width))


def _examples(candidates: np.ndarray, width: int) -> np.ndarray:
    count = min(len(candidates), max(_EXAMPLES, 4 * width))
    return np.sort(np.random.default_rng(0).choice(candidates, count, replace=False))


Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _rules(features: np.ndarray, degree: np.ndarray, targets: list[np.ndarray]) -> list[Rule]:
    """For each table of targets, the best fit of the form `degree ** power * features @ W`."""
    lengths = _lengths(features)
    unit = features / np.where(lengths > 0, lengths, 1)[:, None]
    gram = (unit.T @ unit).astype(np.float64)
    gram[np.diag_indices_from(gram)] += _SHRINK * gram.diagonal().mean() + 1e-12
    inverse = np.linalg.inv(gram).astype(np.float32)

    def fit(target: np.ndarray) -> Rule:
        sizes = _lengths(target)
        usable = (sizes > 0) & (lengths > 0)
        power = _slope(np.log(degree[usable]), np.log(sizes[usable] / lengths[usable]))
        scale = np.where(usable, lengths * degree**power, np.inf).astype(np.float32)
        weights = inverse @ (unit.T @ (target / scale[:, None]))
        return lambda rows, n: rows @ weights * np.maximum(n, 1, dtype=np.float32)[:, None] ** power

    return [fit(target) for target in targets]


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    """Of the least-squares line, within the range that sums and means of vectors span."""
    if not len(x) or np.ptp(x) == 0:
        return -0.5
    x = x - x.mean()
    return float(np.clip(x @ y / (x @ x), -1.5, 0.5))
