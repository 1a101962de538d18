"""Why an item scores as it does for a user: the score's terms, and evidence where it has none."""

from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.sparse import row_sizes, take_rows
from winnowrec.recommender.parts.context import Shares
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer


class Reason(NamedTuple):
    kind: str
    """item, friend, attribute, other ones of each, friends of friends, own vector, item bias."""
    id: Any
    """Of the item or friend, or the attribute's name; None for the other kinds."""
    value: float
    basis: str
    """`exact`: a term of the score, which these add up to. `evidence`: a cosine, from 0 to 1."""
    has_item: bool | None = None
    """Whether this friend has the item."""


def reasons_for(scorer: Scorer, query: Query, item: int, k: int) -> tuple[float, list[Reason]]:
    """One user's score for `item` and its reasons, which name at most `k` of a kind by position."""
    terms, graphs = Shares(query, item), scorer.graphs
    for part in scorer.parts:
        part.explain(terms)
    history, friends = terms.items, terms.friends
    has_item = np.isin(friends, terms.holders)
    of_items, of_friends = _largest(terms.of_items, k), _largest(terms.of_friends, k)
    found = [Reason("item", history[at], terms.of_items[at], "exact") for at in of_items]
    found += [
        Reason("friend", friends[at], terms.of_friends[at], "exact", bool(has_item[at]))
        for at in of_friends
    ]
    names, values = list(terms.of_attributes), np.array(list(terms.of_attributes.values()))
    of_attributes = _largest(values, k)
    found += [Reason("attribute", names[at], values[at], "exact") for at in of_attributes]
    rest = {
        "other attributes": np.delete(values, of_attributes).sum(),
        "other items": np.delete(terms.of_items, of_items).sum(),
        "other friends": np.delete(terms.of_friends, of_friends).sum(),
    }
    found += [Reason(kind, None, v, "exact") for kind, v in (rest | terms.rest).items() if v]
    score = float(sum(reason.value for reason in found))

    if terms.rest["own vector"] and not of_items:
        shared = take_rows(graphs.holders, history)[:, terms.holders].sum(axis=1)
        cosines = _cosines(shared, graphs.popularity[history], len(terms.holders))
        found += [
            Reason("item", history[at], cosines[at], "evidence") for at in _largest(cosines, k)
        ]
    has_item[of_friends] = False
    others = take_rows(graphs.seen, friends[has_item])
    cosines = _cosines(others[:, history].sum(axis=1), row_sizes(others), len(history))
    for at in np.argsort(-cosines, kind="stable")[:k]:
        found.append(Reason("friend", friends[has_item][at], cosines[at], "evidence", True))
    return score, [reason._replace(value=float(reason.value)) for reason in found]


def _largest(values: np.ndarray, k: int) -> list[int]:
    order = np.argsort(-values, kind="stable")
    return order[values[order] != 0][:k].tolist()


def _cosines(shared: np.ndarray, sizes: np.ndarray, size: int) -> np.ndarray:
    return shared / np.sqrt(np.maximum(sizes * size, 1))
