"""One loaded model's answers, as plain data."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.errors import SettingsError, WinnowError
from winnowrec.core.kernels import start_loops
from winnowrec.data.ids import Ids
from winnowrec.data.pairs import Pairs
from winnowrec.recommender import Recommender
from winnowrec.recommender.edge.frames import free_name
from winnowrec.recommender.edge.records import history_pairs
from winnowrec.recommender.edge.resolver import Resolver, Rules
from winnowrec.recommender.lists.engine import MARKS, OneList, Ordered
from winnowrec.recommender.lists.precomputed import Precomputed
from winnowrec.recommender.lists.pruning import index_for
from winnowrec.recommender.lists.reasons import Reason
from winnowrec.recommender.lists.request import Audience, Request
from winnowrec.recommender.lists.routing import Route
from winnowrec.server import schemas

Answer = dict[str, Any]

_NONE = np.empty(0, np.int32)


class Listed(NamedTuple):
    answer: Answer
    precomputed: bool


class _Candidates(NamedTuple):
    audience: Audience
    items: np.ndarray
    given: list[str | int]
    unknown: dict[str, int]


class Answers:
    """A model, with a table of ready lists for its most active users."""

    def __init__(self, model: Recommender, precompute: int, version: str = "") -> None:
        self.model, self.table = model, Precomputed(model.engine, model.audience_at, precompute)
        self.version = version
        # A trial, which also builds the loops, scorers and id tables ahead of any request.
        start_loops()
        for source in Route:
            index_for(model.router.scorer_for(source), users=1)
        user, deny = next(iter(model.users.labels[:1]), None), [*model.items.labels[:1]]
        (trial,) = self.recommend([schemas.ListRequest.model_construct(user=user, deny=deny)])
        if isinstance(trial, Exception):
            raise trial

    def look_up(self, request: schemas.ListRequest) -> Listed | None:
        """The list, if the request names just a user and the table has theirs. It is instant."""
        if request.user is None or not request.model_fields_set <= {"user", "k", "show"}:
            return None
        known = self.model.users.find([request.user])
        if found := self.table.top(known[0], request.k):
            return Listed(self._list(request, known, found, {}), precomputed=True)
        return None

    def recommend(self, requests: Sequence[schemas.ListRequest]) -> list[Listed | Exception]:
        """Each request's list, or what is wrong with that request."""
        outcomes: dict[int, Listed | Exception] = {}
        waiting: dict[int, tuple[Request, dict[str, int]]] = {}
        for place, request in enumerate(requests):
            try:
                self.model.attributes(_NONE, request.show)  # An unknown column is refused first.
                audience = self._audience(request, resolver := Resolver(self.model))
                filters, counts = resolver.filters(_rules(request)), self._counts(resolver)
                reserve = resolver.reserve(request.reserve, request.k - request.offset)
            except WinnowError as error:
                outcomes[place] = error
                continue
            asked = Request(audience, request.k, filters, request.repeats, request.again, reserve)
            if found := self.table.answer(asked):
                outcomes[place] = Listed(self._list(request, audience.known, found, counts), True)
            else:
                waiting[place] = asked, counts
        lists = self.model.engine.recommend_each([asked for asked, _ in waiting.values()])
        for (place, (asked, counts)), found in zip(waiting.items(), lists, strict=True):
            answer = self._list(requests[place], asked.audience.known, found, counts)
            outcomes[place] = Listed(answer, precomputed=False)
        return [outcomes[place] for place in range(len(requests))]

    def similar(self, request: schemas.SimilarRequest) -> Answer:
        what, resolver = "item" if request.user is None else "user", Resolver(self.model)
        if what == "user" and (request.show or request.together):
            raise SettingsError("show and together apply to lists of items, not of users.")
        targets = resolver.positions(what, [str(getattr(request, what))])
        filters = resolver.filters(_rules(request), what=what)
        way = "together" if request.together else what
        lists = self.model.engine.similar(way, targets, request.k, filters)
        entries = _entries("id", resolver.ids(what), lists.item, lists.score)
        self._show(entries, lists.item, request.show)
        return {"similar": entries, "unknown": self._counts(resolver)}

    def rank_each(self, requests: Sequence[schemas.RankRequest]) -> list[Answer | Exception]:
        """Each request's candidates in order, or what is wrong with that request."""
        outcomes: dict[int, Answer | Exception] = {}
        waiting: dict[int, _Candidates] = {}
        for place, request in enumerate(requests):
            resolver, given = (
                Resolver(self.model),
                dict(zip(map(str, request.items), request.items, strict=True)),
            )
            try:
                self.model.attributes(_NONE, request.show)
                audience = self._audience(request, resolver)
                items = resolver.find("item", list(given), "items")
                counts = self._counts(resolver)
                waiting[place] = _Candidates(audience, items, list(given.values()), counts)
            except WinnowError as error:
                outcomes[place] = error
        asked = waiting.values()
        found = self.model.engine.order_each([c.audience for c in asked], [c.items for c in asked])
        for (place, candidates), ordered in zip(waiting.items(), found, strict=True):
            outcomes[place] = self._ranked(requests[place], candidates, ordered)
        return [outcomes[place] for place in range(len(requests))]

    def _ranked(self, request: schemas.RankRequest, asked: _Candidates, ordered: Ordered) -> Answer:
        items = asked.items[ordered.given]
        named = self.model.items.take(items).tolist()
        for at in (items < 0).nonzero()[0].tolist():
            named[at] = asked.given[ordered.given[at]]
        rows = zip(named, ordered.score.tolist(), ordered.mark.tolist(), strict=True)
        entries = [
            {"item": item, "score": None if isnan(score) else score, "source": MARKS[mark]}
            for item, score, mark in rows
        ]
        self._show(entries, items, request.show)
        user = self._name(request.user, asked.audience.known)
        return {"user": user, "items": entries, "unknown": asked.unknown}

    def people(self, request: schemas.PeopleRequest) -> Answer:
        resolver = Resolver(self.model)
        known = resolver.positions("user", [str(request.user)])
        filters = resolver.filters(Rules(_texts(request.allow), _texts(request.deny)), what="user")
        lists = self.model.engine.people(known, request.k, filters)
        return {
            "user": self._name(request.user, known),
            "people": _entries("friend", self.model.users, lists.item, lists.score),
            "unknown": self._counts(resolver),
        }

    def audience(self, request: schemas.AudienceRequest) -> Answer:
        model, resolver = self.model, Resolver(self.model)
        item = resolver.positions("item", [str(request.item)])
        filters = resolver.filters(Rules(_texts(request.allow), _texts(request.deny)), what="user")
        filters = model.reachable(item, filters)
        lists = model.engine.audience(item, request.k, filters, request.repeats)
        entries = _entries("user", model.users, lists.item, lists.score)
        return {"users": entries, "unknown": self._counts(resolver)}

    def explain(self, request: schemas.ExplainRequest, show_friends: bool) -> Answer:
        resolver = Resolver(self.model)
        item = int(resolver.positions("item", [str(request.item)])[0])
        audience = self._audience(request, resolver)
        explained = self.model.engine.explain(audience, item, request.k, request.repeats)
        found = resolver.explanation(self._name(request.user, audience.known), item, explained)
        if not show_friends:
            found = replace(found, reasons=_without_friends(found.reasons))
        return found.to_dict() | {"unknown": self._counts(resolver)}

    def _audience(self, person: schemas.Person, resolver: Resolver) -> Audience:
        label = "" if person.user is None else str(person.user)  # No real id is empty.
        history = friends = None
        if person.history:
            entries = [dict(e) if isinstance(e, schemas.Event) else e for e in person.history]
            history = history_pairs({label: entries}, self.model.reading)
        if person.friends:
            friends = Pairs.of([label] * len(person.friends), list(map(str, person.friends)))
        audience = resolver.audience([label], history, friends, person.attributes)[1]
        # A live model knows more users than its ids do, and so may a users table.
        described = audience.segments is not None and audience.segments.nnz
        if label and audience.known[0] == -1 and not described:
            resolver.find("user", [label], "user")
        return audience

    def _name(self, given: str | int | None, known: np.ndarray) -> str | int | None:
        """The user's id in the model's type or, for a stranger, as it was given."""
        return given if known[0] < 0 else self.model.users.take(known).item()

    def _list(
        self, request: schemas.ListRequest, known: np.ndarray, found: OneList, unknown: Answer
    ) -> Answer:
        entries = _entries("item", self.model.items, found.items, found.scores)
        self._show(entries, found.items, request.show)
        return {
            "user": self._name(request.user, known),
            "source": MARKS[found.source],
            "items": entries,
            "unknown": unknown,
        }

    def _show(self, entries: list[Answer], items: np.ndarray, show: list[str] | str) -> None:
        """Add the shown attributes of these items to their entries."""
        for name, cells in self.model.attributes(items, show).items():
            key = free_name(name, entries[0] if entries else {})
            for entry, value in zip(entries, cells.to_pylist(), strict=True):
                entry[key] = value

    def _counts(self, resolver: Resolver) -> dict[str, int]:
        """How many ids of each field were unknown. Known ids joined by commas are refused."""
        for name, unknown in resolver.unknown.items():
            joined = (label.split(",") for label in unknown.labels if "," in label)
            for pieces in joined if name not in ("user", "attributes") else ():
                if any(
                    (ids.find(pieces) >= 0).all() for ids in (self.model.items, self.model.users)
                ):
                    raise SettingsError(
                        f"{name}: commas do not separate ids. In a query, repeat the parameter: "
                        f"{name}=a&{name}=b."
                    )
        return {name: unknown.rows for name, unknown in resolver.unknown.items()}


def _entries(key: str, ids: Ids, at: np.ndarray, scores: np.ndarray) -> list[Answer]:
    rows = zip(ids.take(at).tolist(), scores.tolist(), strict=True)
    return [{key: name, "score": score} for name, score in rows]


def _texts(ids: list[str | int] | None) -> list[str] | None:
    return None if ids is None else list(map(str, ids))


def _rules(request: schemas.Steered) -> Rules:
    return Rules(_texts(request.allow), _texts(request.deny), request.where, request.max_per)


def _without_friends(reasons: list[Reason]) -> list[Reason]:
    """One row for all friends' shares of the score, and none for what any of them did."""
    share = sum(r.value for r in reasons if "friend" in r.kind and r.basis == "exact")
    kept = [reason for reason in reasons if "friend" not in reason.kind]
    return [*kept, Reason("friends", None, share, "exact")] if share else kept
