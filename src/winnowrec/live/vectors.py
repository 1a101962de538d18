"""Items' vectors that follow their users, by the rule that `Factors.updated` learns."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import row_sizes, scale_columns, scale_rows
from winnowrec.recommender import Factors, Query
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts.factors import _examples, _rules


class Vectors:
    """Changes the part's tables in place, so they must be a copy that no other model has."""

    def __init__(self, part: Factors, graphs: Graphs) -> None:
        plain = replace(part, weight=1.0, activity_power=0.0, idle_power=0.0, event_weights=None)
        self._plain = replace(plain, inputs=None if part.inputs is None else part.inputs.copy())
        self._tables, self._users = part._item_tables, graphs.support.copy()
        holders = scale_columns(graphs.weighted_holders, _damping(graphs.seen))
        self._sums = holders @ plain.user_vectors(Query.everyone(graphs))
        some = _examples(np.flatnonzero(self._users), self._sums.shape[1])
        targets = [table[some] for table in self._tables]
        self._rules = _rules(self._sums[some], np.maximum(self._users[some], 1), targets)

    def move(self, query: Query, change: csr_array) -> None:
        """`change` holds these users by items: how much more each counts among an item's users."""
        items = np.unique(change.indices)
        sums, users, change = self._sums[items], self._users[items], change[:, items]
        damped = scale_rows(change, _damping(query.history))
        self._sums[items] += damped.T @ self._plain.user_vectors(query)
        self._users[items] += change.sum(axis=0)
        for table, rule in zip(self._tables, self._rules, strict=True):
            table[items] += rule(self._sums[items], self._users[items]) - rule(sums, users)


def _damping(seen: csr_array) -> np.ndarray:
    return np.maximum(row_sizes(seen), 1) ** -0.5
