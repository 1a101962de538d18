"""Validation on each user's next event, given all that came before it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from winnowrec.core.sparse import row_sizes
from winnowrec.data import Interactions, Role
from winnowrec.recommender import Query
from winnowrec.recommender.features.history import in_sequence
from winnowrec.training.fold import Fold
from winnowrec.training.validation import Validation

_MOMENTS = 4000  # to learn from, over all cuts
_HISTORY = 200_000, 1_000_000  # events in all their histories: thrice the log's, within these
_MAX_CUTS, _CUT_EVENTS = 8, 2_000_000  # each cut counts the trends of the whole log again
_LASTING = 0.5  # of the rows
_SPAN = 1 / 64  # of a period: how stale the trends may get after a cut, if moments are plenty


@dataclass(frozen=True, eq=False)
class NextEvents(Validation):
    """Each row is a moment or a short span of one user: what they took, and their events before."""

    before: Query = field(kw_only=True)

    def _query(self, users: np.ndarray) -> Query:
        return replace(self.before.select(users), repeats=self.repeats)

    @cached_property
    def population(self) -> np.ndarray:
        return np.flatnonzero(row_sizes(self._scorable) > 0)


def cuts(fold: Fold) -> list[tuple[Fold, NextEvents]]:
    """Some times in the validation period: the log up to each, and the moments that came next.

    A later event has its full weight in a history, as it would in a request.
    """
    assert fold.later is not None
    later, total = fold.later.trusting(), len(fold.events) + len(fold.later)
    user, time = _moments(later, row_sizes(fold.matrix) > 0)
    lengths = np.diff(fold.events.indptr) + np.diff(later.indptr)
    count = int(np.clip(_CUT_EVENTS // total, 2, _MAX_CUTS))
    span = max(_SPAN * len(time), _MOMENTS / count)
    firsts = np.unique(time[len(time) * np.arange(count) // count]) if len(time) else time
    rng = np.random.default_rng(0)
    found: list[tuple[Fold, NextEvents]] = []
    for start, stop in zip(firsts, [*firsts[1:], np.inf], strict=False):
        first, last = np.searchsorted(time, [start, stop])
        # Moments of one time stay together, since their order means nothing.
        last = np.searchsorted(time, time[min(last, first + int(span)) - 1], "right")
        some = rng.permutation(np.arange(first, last))[: _MOMENTS // len(firsts)]
        sizes = lengths[user[some]]
        some = some[np.cumsum(sizes) - sizes < np.clip(3 * total, *_HISTORY) / len(firsts)]
        cut = fold
        if found:  # The first cut is at the period's start.
            events = fold.events.joined(later.select(later.column("time") < start))
            cut = replace(fold, events=events, later=None)
        # A list is not always made anew after each click, so some must last from the cut onwards.
        lasts = (rng.random(len(some)) < _LASTING) & (row_sizes(cut.matrix)[user[some]] > 0)
        times = np.where(lasts, start, time[some]), np.where(lasts, time[last - 1], time[some])
        found.append((cut, _next_events(cut, fold, user[some], *times)))
    return found


def _moments(events: Interactions, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The users and the ascending times of the moments with a sale that follow an earlier like.

    `known` marks the users who have one before these events.
    """
    likes = events.only("time", "role").select(events.liked)
    order, begins = in_sequence(likes)
    user, time = likes.user[order], likes.column("time")[order]
    taken = np.maximum.reduceat(likes.role[order] == Role.TAKEN, at := np.flatnonzero(begins))
    at = at[taken & (known[user[at]] | (at > likes.indptr[user[at]]))]
    at = at[np.argsort(time[at], kind="stable")]
    return user[at], time[at]


def _next_events(
    cut: Fold, fold: Fold, user: np.ndarray, first: np.ndarray, last: np.ndarray
) -> NextEvents:
    assert fold.later is not None
    then = fold.later.of_users(user)
    own = fold.events.of_users(user).joined(then.trusting())
    before = own.select(~(own.column("time") >= first[own.user]))
    inside = (first[then.user] <= then.column("time")) & (then.column("time") <= last[then.user])
    held = then.heaviest(inside & (then.role == Role.TAKEN))
    query = replace(Query.of(cut.graphs, user), events=before)
    return NextEvents(cut.graphs, held, cut.seed, before=query)
