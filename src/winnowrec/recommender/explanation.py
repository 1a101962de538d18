"""Why an item scores as it does for a user: the score's terms, and evidence where it has none."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from winnowrec.core.sparse import row_sizes, take_rows
from winnowrec.recommender.parts import Attributes, Bias, Factors, Neighbours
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


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One user's score for one item, and what led to it."""

    user: Any
    item: Any
    score: float
    source: str
    seen: bool
    """The user has taken or rejected the item, so their list leaves it out."""
    reasons: list[Reason]

    @property
    def exact(self) -> bool:
        """Whether every reason is a term of the score."""
        return all(reason.basis == "exact" for reason in self.reasons)

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.reasons, columns=list(Reason._fields), dtype=object)
        return frame.astype({"kind": str, "value": float, "basis": str, "has_item": "boolean"})

    def to_dict(self) -> dict[str, Any]:
        reasons = [reason._asdict() for reason in self.reasons]
        return vars(self) | {"exact": self.exact, "reasons": reasons}

    def note(self) -> str:
        text = f"Score {self.score:.4g} (source: {self.source}). The exact rows add up to it."
        if not self.exact:
            text += " Evidence rows support it, but are no share of it: their values are cosines."
        return text + " The user has this item already, so no list holds it." * self.seen

    def __repr__(self) -> str:
        return f"{self.to_frame()}\n{self.note()}"


class _Terms:
    """One score, split among the user's items and friends and what is left."""

    def __init__(self, scorer: Scorer, query: Query, item: int) -> None:
        self.query, self.item = query, item
        self.history, self.friends = query.events.ones().indices, query.friends.indices
        self.of_attributes: dict[str, float] = {}
        self.holders = take_rows(scorer.holders, np.array([item])).indices
        self.of_items, self.of_friends = np.zeros(len(self.history)), np.zeros(len(self.friends))
        self.rest = dict.fromkeys(("friends of friends", "own vector", "item bias"), 0.0)
        for part in scorer.parts:
            strength = float(part.strength(query)[0])
            if isinstance(part, Factors):
                self._add_factors(part, strength)
            elif isinstance(part, Bias):
                self.rest["item bias"] += strength * float(part.item_vectors[item, 0])
            elif isinstance(part, Attributes):
                shared = part.scaled_links[:, [item]].tocoo()
                votes = part.votes(query, scorer.seen)[:, shared.row].toarray()[0]
                for at, value in zip(shared.row, votes * shared.data, strict=True):
                    self.of_attributes[part.names[at]] = float(value)
            elif isinstance(part, Neighbours):
                sources = self.friends if part.of_friends else self.history
                terms = self.of_friends if part.of_friends else self.of_items
                votes = part.votes(query, scorer.seen)[:, sources].toarray()[0]
                terms += votes * take_rows(part.scaled_links, sources)[:, [item]].toarray()[:, 0]
            else:
                votes = np.zeros(scorer.seen.shape[0])
                cast = part.votes(query, scorer.counted.matrix).toarray()[0]
                votes[self.holders] = cast[self.holders] * part.scaled_values[item]
                self.of_friends += votes[self.friends]
                votes[self.friends] = 0
                self.rest["friends of friends"] += float(votes.sum())

    def _add_factors(self, part: Factors, strength: float) -> None:
        target, user = part.items[self.item].astype(np.float64), self.query.known[0]
        target *= 1 if part.scale is None else part.scale[self.item]
        if part.estimated and user >= 0:  # its terms would be a guess at what training did
            self.rest["own vector"] += float(part.user_vectors(self.query)[0] @ target)
            return
        if part.own is not None and user >= 0:
            self.rest["own vector"] += strength * float(part.own[user] @ target)
        if part.inputs is not None:
            target *= strength * float(part.damping(self.query)[0])
            weights = part.history(self.query)[:, self.history].toarray()[0]
            self.of_items += weights * (part.inputs[self.history] @ target)
            if part.friend_inputs is not None:
                self.of_friends += part.friend_inputs[self.friends] @ target


def reasons_for(scorer: Scorer, query: Query, item: int, k: int) -> tuple[float, list[Reason]]:
    """One user's score for `item` and its reasons, which name at most `k` of a kind by position."""
    terms = _Terms(scorer, query, item)
    history, friends = terms.history, terms.friends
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
        shared = take_rows(scorer.holders, history)[:, terms.holders].sum(axis=1)
        cosines = _cosines(shared, scorer.popularity[history], len(terms.holders))
        found += [
            Reason("item", history[at], cosines[at], "evidence") for at in _largest(cosines, k)
        ]
    has_item[of_friends] = False
    others = take_rows(scorer.seen, friends[has_item])
    cosines = _cosines(others[:, history].sum(axis=1), row_sizes(others), len(history))
    for at in np.argsort(-cosines, kind="stable")[:k]:
        found.append(Reason("friend", friends[has_item][at], cosines[at], "evidence", True))
    return score, [reason._replace(value=float(reason.value)) for reason in found]


def _largest(values: np.ndarray, k: int) -> list[int]:
    order = np.argsort(-values, kind="stable")
    return order[values[order] != 0][:k].tolist()


def _cosines(shared: np.ndarray, sizes: np.ndarray, size: int) -> np.ndarray:
    return shared / np.sqrt(np.maximum(sizes * size, 1))
