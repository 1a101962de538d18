"""A fitted model and the events since, as one snapshot for the engine."""

import threading
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.sparse import eye_array

from winnowrec.data.interactions import Interactions, Role
from winnowrec.data.pairs import Pairs
from winnowrec.live.ignored import Ignored, learned_factor
from winnowrec.live.recent import Recent, SpareIds
from winnowrec.live.trends import Trends
from winnowrec.live.vectors import Vectors
from winnowrec.live.window import Window
from winnowrec.recommender import Bias, Factors, Part, Query, Recommender, Scorer
from winnowrec.recommender.changes.forgetting import FORGOTTEN
from winnowrec.recommender.changes.merging import as_latest
from winnowrec.recommender.changes.updating import with_catalogue
from winnowrec.recommender.features.trends import LATELY, item_scale, users_lately
from winnowrec.recommender.lists.request import Audience, Request
from winnowrec.recommender.lists.routing import Router
from winnowrec.recommender.parts import Transitions

UPDATE_SHARE, FEWEST_FOR_UPDATE = 1 / 32, 2000
"""An update is due when the recent events are this share of the model's own, and this many."""
_SPARE_SHARE, _FEWEST_SPARE = 1 / 16, 512  # positions for new items
_LINKS_FOR_EVENT, _FEWEST_FOR_LINKS, _MOST_FOR_LINKS = 2000, 256, 50_000
_STEP_EVENTS, _MOST_STEPS = 4000, 16  # for counting the trends again
_INSTANT = 2.0**-16  # seconds
_AFTER_UPDATES = 1 << 20
_KEPT_BY_ROUTERS = "_walk", "prior", "_leads_to_items"


@dataclass(frozen=True, eq=False, kw_only=True)
class _Scorer(Scorer):
    recent: Recent

    def query(self, users: np.ndarray, repeats: bool = False) -> Query:
        events = self.recent.of_users(np.asarray(users))
        return Query.of(self.graphs, np.maximum(users, -1), repeats, events)


@dataclass(frozen=True)
class _ByUser:
    """An array whose last entry stands for every new user, whatever their number."""

    values: np.ndarray

    def __getitem__(self, users: np.ndarray) -> np.ndarray:
        return self.values[np.maximum(users, -1)]


@dataclass(frozen=True, eq=False)
class _Router(Router):
    """Sinks what a user has ignored, whichever scorer serves them."""

    ignored: Ignored | None = None
    _sinking: dict[Scorer, Scorer] = field(default_factory=dict)

    def scorer_for(self, *arguments: Any, **keywords: Any) -> Scorer:
        scorer = super().scorer_for(*arguments, **keywords)
        if self.ignored is not None and scorer not in self._sinking:
            parts = [*scorer.parts, replace(self.ignored, scorer=scorer)]
            self._sinking[scorer] = scorer.with_parts(parts)
        return self._sinking.get(scorer, scorer)


class _Model(Recommender):
    def audience_at(self, known: np.ndarray, labels: Iterable[object] | None = None) -> Audience:
        audience = super().audience_at(known, labels)
        if labels is None or not isinstance(scorer := self.scorer, _Scorer):
            return audience
        return replace(audience, known=scorer.recent.find(list(map(str, labels)), known))


class Live:
    """`add` gives events to their users' own lists, and `renew` then moves everyone's trends.

    Neither reads the model's log. What does, such as the search for suspect accounts, waits for an
    update. When one is `due`, make a new `Live` of the updated model.
    """

    model: Recommender
    """It serves `recommend`, `order` and `explain`. Positions never change, but its engine does."""

    def __init__(self, base: Recommender) -> None:
        base.router.require_fold_in("follow events")
        self.base, self._adding = base, threading.Lock()
        items = SpareIds(base.items, max(_FEWEST_SPARE, int(_SPARE_SHARE * len(base.items))))
        wider = replace(base.graphs, events=replace(base.graphs.events, n_items=len(items)))
        self._start = scorer = with_catalogue(base.scorer.for_fresh, wider, items, base.catalogue)
        graphs, self._items, self._router = scorer.graphs, items, Router(scorer)
        for name in ("holders", "weighted_holders", "support", "now", "last_order"):
            getattr(graphs, name)  # counted once, for every copy
        self._graphs, self._lately = copy(graphs), users_lately(graphs.counted)
        self._popularity = graphs.popularity.astype(np.float64)
        self._recent, self._counted, self._linked_at = Recent(graphs.events, base.users), 0, 0
        self._linked: dict[Part, Part] = {}
        self._vectors: dict[Part, Vectors] = {}
        self._forgotten = frozenset(base.info.get(FORGOTTEN, []))
        self._window = Window(graphs) if base.info.get("settings", {}).get("defend") else None
        self._trends = None if graphs.scales is None else Trends(graphs.counted, graphs.scales)
        self._shown = bool((graphs.events.column("role") == Role.SHOWN).any())
        # Impressions pass time as often as they did in the model's log, however many are sent.
        self._acts = int((graphs.counted.column("role") != Role.SHOWN).sum()) or 1
        links = eye_array(len(items), dtype=np.float32, format="csr")
        self._ignored = Ignored(links=links, scorer=scorer, factor=learned_factor(graphs.counted))
        tables = base.catalogue, base.user_table
        self.model = _Model(base.users, items, scorer, base.info, *tables, private=base.private)
        vars(self.model)["items_are_users"] = base.items_are_users
        self._publish()

    def __len__(self) -> int:
        """How many events have been added."""
        return self._recent.count

    @property
    def crowded(self) -> bool:
        """Whether half of the positions for new items are taken. Those past all of them wait."""
        return 2 * self._items.used > len(self._items) + len(self.base.items)

    @property
    def due(self) -> bool:
        enough = max(FEWEST_FOR_UPDATE, UPDATE_SHARE * len(self.base.graphs.events))
        return len(self) >= enough or self.crowded

    def add(self, pairs: Pairs) -> None:
        """Take events as the latest. Their times, and then the column `row`, give their order."""
        with self._adding:
            recent, graphs, start = self._recent, self._graphs, self._start.graphs
            wanted = np.array([label not in self._forgotten for label in pairs.items], bool)
            pairs = pairs.select(wanted[pairs.events.item])
            events = as_latest(pairs.events, graphs, self.base.reading)
            user = recent.find(pairs.users, self.base.users.find(pairs.users), True)[events.user]
            columns = {name: events.column(name) for name in recent.names}
            columns |= {"user": user, "item": self._items.place(pairs.items)[events.item]}
            columns["update"] = np.full(len(events), _AFTER_UPDATES + recent.count)
            if start.discounted is not None:
                columns["weight"] = (user < 0) | ~start.discounted[np.maximum(user, 0)]
            order = np.lexsort((events.column("row"), events.column("time")))
            order = order[columns["item"][order] >= 0]
            columns = {name: values[order] for name, values in columns.items()}
            if start.now is not None and graphs.now is not None:
                columns["time"] = _rising(columns["time"], start.now, graphs.now)
                vars(graphs)["now"] = float(columns["time"].max(initial=graphs.now))
            if "order" in columns:
                vars(graphs)["last_order"] = float(columns["order"].max(initial=graphs.last_order))
            recent.append(columns)

    def renew(self, pause: Callable[[], object] = lambda: None) -> bool:
        """Count the added events in everyone's lists. False if there were none.

        `pause` is called between the steps, while no lock is held.
        """
        recent, start, trends = self._recent, self._start.graphs, self._trends
        with self._adding:  # The weights must not be written while the columns move.
            rows, stop = np.arange(self._counted, recent.count), recent.count
            if not len(rows):
                return False
            user, role, weight = recent["user"], recent["role"], recent["weight"]
            likes = rows[(role[rows] <= Role.INTEREST) & (weight[rows] > 0)]
            lower, weights, idle = rows[:0], weight[:0], rows[:0]
            if self._window is not None:
                item = recent["item"][likes]
                lower, weights, idle = self._window.weigh(user[likes], item, likes, weight)
            users = np.unique(user[np.append(lower, rows[weight[rows] > 0])])
            before = recent.of_users(users, self._counted)
            weight[lower] = weights
            after = recent.of_users(users)
            passing = weight[rows] * ((role[rows] != Role.SHOWN) & ~np.isin(rows, idle))
        self._counted, self._shown = stop, self._shown or bool((role[rows] == Role.SHOWN).any())
        pause()
        pairs = after.heaviest(after.liked) - before.heaviest(before.liked)
        self._popularity += (change := np.bincount(pairs.indices, pairs.data, pairs.shape[1]))
        query = Query.of(start, np.maximum(users, -1), events=after)
        for vectors in self._vectors.values() if pairs.nnz else ():
            vectors.move(query, pairs)
        fading = np.exp(-passing.sum() / (LATELY * self._acts))
        self._lately = np.maximum(self._lately * fading + change, 0)
        if trends is not None:
            if start.now is not None and start.period:
                later = (time := recent["time"][rows]) > start.now
                pace = len(start.counted) / self._acts / start.period
                trends.advance(time[later], passing[later] * pace)
            # Each step also passes over all items, so it takes at least as many events.
            steps = min(len(after) // max(_STEP_EVENTS, after.n_items) + 1, _MOST_STEPS)
            for some in np.array_split(np.arange(len(users)), max(1, min(steps, len(users)))):
                pause()
                trends.recount(before.of_users(some), after.of_users(some))
            self._relink(trends, pause)
        self._publish(pause)
        return True

    def _relink(self, trends: Trends, pause: Callable[[], object]) -> None:
        """Count what follows what in the recent events, once they are enough to pay for it."""
        parts, recent = [p for p in self._linked if isinstance(p, Transitions)], self._recent
        enough = max(_FEWEST_FOR_LINKS, sum(part.links.nnz for part in parts) // _LINKS_FOR_EVENT)
        if parts and self._counted - self._linked_at >= enough:
            at = slice(max(0, self._counted - _MOST_FOR_LINKS), self._counted)
            users, user = np.unique(recent["user"][at], return_inverse=True)
            columns = {name: recent[name][at] for name in recent.names}
            shape, self._linked_at = (len(users), len(self._items)), self._counted
            events = Interactions.of(user, recent["item"][at], shape, **columns)
            for part in parts:
                pause()
                self._linked[part] = trends.relinked(part, events)

    def _renewed(self, part: Part) -> Any:
        """One of the model's parts as it is now. Every part that serves passes through here."""
        if isinstance(part, Factors) and part not in self._vectors:
            self._vectors[part] = Vectors(part, self._start.graphs)
        part = self._linked.setdefault(part, part)
        if part.trend is not None and self._trends is not None:
            return replace(part, scale=item_scale(self._trends.features, part.trend))
        graphs = self._start.graphs
        if isinstance(part, Bias) and np.array_equal(part.values, graphs.support):
            return replace(part, values=graphs.support + (self._popularity - graphs.popularity))
        return part

    def _publish(self, pause: Callable[[], object] = lambda: None) -> None:
        """Build the engine that serves from now on. Whatever it would count from the log is set."""
        start, first = self._start, self._router
        popularity = np.ceil(self._popularity - 1e-3).astype(np.int64)
        with self._adding:
            self._graphs = graphs = copy(self._graphs)
        vars(graphs).update(popularity=popularity, scales=self._trends and self._trends.scales)
        own = {entry.name: getattr(start, entry.name) for entry in fields(start)}
        own |= {"graphs": graphs, "recent": self._recent}
        own["parts"] = [self._renewed(part) for part in start.parts]
        own["visitors"] = start.visitors and self._renewed(start.visitors)
        scorer = _Scorer(**own)

        hidden = np.arange(len(popularity)) >= len(self.base.items)
        hidden[start.hidden] = True
        hidden &= popularity == 0
        if graphs.unlisted is not None:
            hidden[graphs.unlisted] = True
        lately = scorer.with_parts([Bias(values=self._lately)])
        vars(scorer).update(hidden=np.flatnonzero(hidden), popular_lately=lately)

        router = _Router(scorer, self.model.segments, self._ignored if self._shown else None)
        vars(router).update({name: getattr(first, name) for name in _KEPT_BY_ROUTERS})
        vars(router)["_by_model"] = _ByUser(first._by_model)
        shared, added = first._shared_with_others, popularity - start.graphs.popularity
        vars(router)["_shared_with_others"] = None if shared is None else shared + added
        engine = replace(self.model.engine, scorer=scorer)
        vars(engine)["router"] = router
        for user in (0, -1):  # so that no request builds an index
            pause()
            engine.recommend(Request(Audience(np.array([user])), 1))
        vars(self.model).update(scorer=scorer, engine=engine)


def _rising(times: np.ndarray, start: float, now: float) -> np.ndarray:
    """Sorted times, of which those from `start` on are moved as little as puts them after `now`."""
    later = times >= start
    moments, moment = np.unique(times[later], return_inverse=True)
    times[later] = np.maximum(moments, now + _INSTANT * np.arange(1, len(moments) + 1))[moment]
    times[later] = np.maximum.accumulate(times[later])
    return times
