"""One loaded model's answers, as plain data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.errors import SettingsError, WinnowError
from winnowrec.data.pairs import Pairs
from winnowrec.recommender import Recommender
from winnowrec.recommender.edge.requests import Audience, Resolver, positions
from winnowrec.recommender.explanation import Reason
from winnowrec.recommender.lists.candidates import rank_candidates
from winnowrec.recommender.lists.routing import SOURCES, Route
from winnowrec.server import schemas
from winnowrec.server.batches import Wish, rank_together
from winnowrec.server.precomputed import Precomputed

Answer = dict[str, Any]

_NONE = np.empty(0, np.int32)


class Listed(NamedTuple):
    answer: Answer
    precomputed: bool


class Answers:
    """A model, with a table of ready lists for its most active users."""

    def __init__(self, model: Recommender, precompute: int) -> None:
        self.model, self.table = model, Precomputed(model, precompute)
        # A trial, which also builds the scorers and id tables before any request waits on them.
        for source in Route:
            model.router.scorer_for(source)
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
            return Listed(self._list(request, known, *found, {}), precomputed=True)
        return None

    def recommend(self, requests: Sequence[schemas.ListRequest]) -> list[Listed | Exception]:
        """Each request's list, or what is wrong with that request."""
        outcomes: dict[int, Listed | Exception] = {}
        open_places, wishes, unknown = [], [], []
        for place, request in enumerate(requests):
            try:
                wish = self._wish(request, resolver := self.model.resolver())
                counts, known = self._counts(resolver), wish.asked.known
            except WinnowError as error:
                outcomes[place] = error
                continue
            plain = not (request.history or request.friends or request.repeats or request.max_per)
            if plain and (found := self.table.top(known[0], wish.k, wish.denied)):
                outcomes[place] = Listed(self._list(request, known, *found, counts), True)
            else:
                open_places.append(place)
                wishes.append(wish)
                unknown.append(counts)
        for at, source, items, scores in rank_together(self.model.router, wishes):
            request, known = requests[open_places[at]], wishes[at].asked.known
            answer = self._list(request, known, source, items, scores, unknown[at])
            outcomes[open_places[at]] = Listed(answer, precomputed=False)
        return [outcomes[place] for place in range(len(requests))]

    def _wish(self, request: schemas.ListRequest, resolver: Resolver) -> Wish:
        self.model.attributes(_NONE, request.show)  # An unknown column is refused before ranking.
        asked = self._audience(request, resolver)
        filters = resolver.filters(asked.labels, repeats=request.repeats, **_filters(request))
        denied = _NONE if filters.banned is None else filters.banned
        if filters.denied is not None:
            denied = np.union1d(denied, filters.denied.indices)
        return Wish(asked, request.k, filters, denied, repr(request.max_per))

    def similar(self, request: schemas.SimilarRequest) -> Answer:
        model, resolver = self.model, self.model.resolver()
        what, ids = ("item", model.items) if request.user is None else ("user", model.users)
        if what == "user" and request.show:
            raise SettingsError("show applies to lists of items, not of users.")
        targets = positions(ids, [str(getattr(request, what))], what)
        filters = resolver.filters([], what=what, **_filters(request))
        lists = model.nearest(what, targets, request.k, filters)
        columns = {"id": ids.take(lists.item).tolist(), "score": lists.score.tolist()}
        entries = self._entries(columns, lists.item, request.show)
        return {"similar": entries, "unknown": self._counts(resolver)}

    def rank(self, request: schemas.RankRequest) -> Answer:
        resolver, given = self.model.resolver(), {str(item): item for item in request.items}
        asked = self._audience(request, resolver)
        resolver.find(self.model.items, list(given), "items")
        candidates = Pairs.of(asked.labels * len(given), list(given))
        ranked = rank_candidates(self.model, asked, candidates)
        named = np.array(list(given.values()), object)[ranked.label]
        named[ranked.item >= 0] = self.model.items.take(ranked.item[ranked.item >= 0]).tolist()
        columns = {
            "item": named.tolist(),
            "score": [None if np.isnan(score) else score for score in ranked.score.tolist()],
            "source": ranked.source.tolist(),
        }
        entries = self._entries(columns, ranked.item, request.show)
        user = self._name(request.user, asked.known)
        return {"user": user, "items": entries, "unknown": self._counts(resolver)}

    def people(self, request: schemas.PeopleRequest) -> Answer:
        model, resolver = self.model, self.model.resolver()
        known = positions(model.users, [str(request.user)], "user")
        allow, deny = _texts(request.allow), _texts(request.deny)
        banned = resolver.filters([], allow=allow, deny=deny, what="user").banned
        lists = model.people_finder.suggest(known, min(request.k, len(model.users)), banned)
        found = zip(model.users.take(lists.item).tolist(), lists.score.tolist(), strict=True)
        return {
            "user": self._name(request.user, known),
            "people": [{"friend": friend, "score": score} for friend, score in found],
            "unknown": self._counts(resolver),
        }

    def explain(self, request: schemas.ExplainRequest, show_friends: bool) -> Answer:
        model, resolver = self.model, self.model.resolver()
        item = int(positions(model.items, [str(request.item)], "item")[0])
        asked = self._audience(request, resolver)
        query, source = model.router.resolve(
            asked.known, asked.history, asked.friends, request.repeats
        )
        user = self._name(request.user, asked.known)
        found = model.explain_query(user, query, source[0], item, request.k)
        if not show_friends:
            found = replace(found, reasons=_without_friends(found.reasons))
        return found.to_dict() | {"unknown": self._counts(resolver)}

    def _audience(self, person: schemas.Person, resolver: Resolver) -> Audience:
        label = "" if person.user is None else str(person.user)  # No real id is empty.
        history = friends = None
        if label:
            resolver.find(self.model.users, [label], "user")
        if person.history:
            self.model.router.require_fold_in("recommend from a history")
            entries = [vars(e) if isinstance(e, schemas.Event) else e for e in person.history]
            history = resolver.history({label: entries})
        if person.friends:
            friends = Pairs.of([label] * len(person.friends), list(map(str, person.friends)))
        return resolver.audience([label], history, friends)

    def _name(self, given: str | int | None, known: np.ndarray) -> str | int | None:
        """The user's id in the model's type or, for a stranger, as it was given."""
        return given if known[0] < 0 else self.model.users.take(known).item()

    def _list(
        self,
        request: schemas.ListRequest,
        known: np.ndarray,
        source: int,
        items: np.ndarray,
        scores: np.ndarray,
        unknown: dict[str, int],
    ) -> Answer:
        columns = {"item": self.model.items.take(items).tolist(), "score": scores.tolist()}
        return {
            "user": self._name(request.user, known),
            "source": SOURCES[source],
            "items": self._entries(columns, items, request.show),
            "unknown": unknown,
        }

    def _entries(
        self, columns: dict[str, list[Any]], items: np.ndarray, show: list[str] | str
    ) -> list[Answer]:
        """An object for each entry, with the shown attributes after its own columns."""
        for name, cells in self.model.attributes(items, show).items():
            while name in columns:
                name = f"item_{name}"
            columns[name] = cells.to_pylist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _counts(self, resolver: Resolver) -> dict[str, int]:
        """How many ids of each field were unknown. Known ids joined by commas are refused."""
        for name, unknown in resolver.unknown.items():
            joined = (label.split(",") for label in unknown.labels if "," in label)
            for pieces in joined if name != "user" else ():
                if any(
                    (ids.find(pieces) >= 0).all() for ids in (self.model.items, self.model.users)
                ):
                    raise SettingsError(
                        f"{name}: commas do not separate ids. In a query, repeat the parameter: "
                        f"{name}=a&{name}=b."
                    )
        return {name: unknown.rows for name, unknown in resolver.unknown.items()}


def _texts(ids: list[str | int] | None) -> list[str] | None:
    return None if ids is None else list(map(str, ids))


def _filters(request: schemas.Steered) -> dict[str, Any]:
    allow, deny = _texts(request.allow), _texts(request.deny)
    return {"allow": allow, "deny": deny, "where": request.where, "max_per": request.max_per}


def _without_friends(reasons: list[Reason]) -> list[Reason]:
    """One row for all friends' shares of the score, and none for what any of them did."""
    share = sum(r.value for r in reasons if "friend" in r.kind and r.basis == "exact")
    kept = [reason for reason in reasons if "friend" not in reason.kind]
    return [*kept, Reason("friends", None, share, "exact")] if share else kept
