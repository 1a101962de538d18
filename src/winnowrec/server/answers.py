"""One loaded model's answers, as plain data."""

from dataclasses import replace
from typing import Any

import numpy as np

from winnowrec.data.pairs import Pairs
from winnowrec.recommender import Query, Recommender
from winnowrec.recommender.explanation import Reason
from winnowrec.recommender.requests import Resolver, positions
from winnowrec.recommender.routing import SOURCES, Route
from winnowrec.server.schemas import ExplainRequest, ListRequest, Person

Answer = dict[str, Any]

DEPTH = 50  # of a precomputed list
_BLOCK_SCORES = 1 << 22


class Answers:
    """A model, with a table of ready lists for its most active users."""

    def __init__(self, model: Recommender, precompute: int) -> None:
        self.model = model
        activity = np.diff(model.scorer.seen.indptr)
        self._queue = np.argsort(-activity, kind="stable")[:precompute]
        self._slot = np.full(len(activity), len(self._queue), np.int32)
        self._slot[self._queue] = np.arange(len(self._queue))
        self._items = np.zeros((len(self._queue), DEPTH), np.int32)
        self._scores = np.zeros((len(self._queue), DEPTH), np.float32)
        self._lengths, self._sources = np.zeros((2, len(self._queue)), np.int8)
        self.ready = 0
        """How many users' lists are in the table. It rises only after they are written."""
        # A trial, which also builds the scorers and id tables before any request waits on them.
        for source in Route:
            model.router.scorer_for(source)
        self.recommend(ListRequest(user=model.users.labels[0], deny=[model.items.labels[0]]))

    def precompute(self) -> bool:
        """Fill one more block of the table. False if it was full."""
        start = self.ready
        users = self._queue[
            start : start + max(16, _BLOCK_SCORES // max(4096, len(self.model.items)))
        ]
        if len(users):
            query, source = self.model.router.resolve(users)
            lists = self.model.router.rank(query, source, DEPTH)
            at, block = (start + lists.row, lists.rank), slice(start, start + len(users))
            self._items[at], self._scores[at] = lists.item, lists.score
            self._lengths[block] = np.bincount(lists.row, minlength=len(users))
            self._sources[block] = source
            self.ready += len(users)
        return len(users) > 0

    def look_up(self, user: str, k: int) -> Answer | None:
        """The user's list, if the table has it."""
        known = self.model.users.find([user])
        if known[0] < 0 or k > DEPTH or (slot := self._slot[known[0]]) >= self.ready:
            return None
        top = slice(min(k, self._lengths[slot]))
        name = self.model.users.take(known).item()
        return self._list(
            name, self._sources[slot], self._items[slot, top], self._scores[slot, top], {}
        )

    def recommend(self, request: ListRequest) -> Answer:
        resolver = self.model.resolver()
        user, query, source = self._resolve(request, resolver)
        allow, deny = (ids if ids is None else _texts(ids) for ids in (request.allow, request.deny))
        banned = resolver.banned(self.model.items, allow, deny)
        lists = self.model.router.rank(query, source, request.k, banned)
        return self._list(user, source[0], lists.item, lists.score, _counts(resolver))

    def similar(self, what: str, target: str, k: int) -> Answer:
        model = self.model
        ids = model.items if what == "item" else model.users
        targets = positions(ids, [target], what)
        lists = (model.item_space if what == "item" else model.user_space).nearest(targets, k)
        found = zip(ids.take(lists.item).tolist(), lists.score.tolist(), strict=True)
        return {"similar": [{"id": other, "score": score} for other, score in found]}

    def explain(self, request: ExplainRequest, show_friends: bool) -> Answer:
        resolver = self.model.resolver()
        item = int(positions(self.model.items, [str(request.item)], "item")[0])
        user, query, source = self._resolve(request, resolver)
        found = self.model.explain_query(user, query, source[0], item, request.k)
        if not show_friends:
            found = replace(found, reasons=_without_friends(found.reasons))
        return found.to_dict() | {"unknown": _counts(resolver)}

    def _resolve(self, person: Person, resolver: Resolver) -> tuple[Any, Query, np.ndarray]:
        label = "" if person.user is None else str(person.user)  # no id is empty
        if label:
            resolver.find(self.model.users, [label], "user")
        if person.history:
            self.model.router.require_fold_in("recommend from a history")
        history, friends = (
            Pairs.of([label] * len(ids), _texts(ids)) if ids else None
            for ids in (person.history, person.friends)
        )
        asked = resolver.audience([label], history, friends)
        name = person.user if asked.known[0] < 0 else self.model.users.take(asked.known).item()
        return name, *self.model.router.resolve(asked.known, asked.history, asked.friends)

    def _list(
        self, user: Any, source: int, items: np.ndarray, scores: np.ndarray, unknown: dict[str, int]
    ) -> Answer:
        found = zip(self.model.items.take(items).tolist(), scores.tolist(), strict=True)
        listed = [{"item": item, "score": score} for item, score in found]
        return {"user": user, "source": SOURCES[source], "items": listed, "unknown": unknown}


def _texts(ids: list[Any]) -> list[str]:
    return list(map(str, ids))


def _counts(resolver: Resolver) -> dict[str, int]:
    return {name: unknown.rows for name, unknown in resolver.unknown.items()}


def _without_friends(reasons: list[Reason]) -> list[Reason]:
    """One row for all friends' shares of the score, and none for what any of them did."""
    social = ("friend", "other friends", "friends of friends")
    share = sum(r.value for r in reasons if r.kind in social and r.basis == "exact")
    kept = [reason for reason in reasons if reason.kind not in social]
    return [*kept, Reason("friends", None, share, "exact")] if share else kept
