"""What follows what: links between items that users took within a few steps of each other."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from winnowrec.core.sparse import (
    entry_rows,
    half_precision,
    largest_in_rows,
    scale_columns,
    scale_rows,
)
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.history import halved, in_sequence
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.parts.neighbours import Counted

_HALF_LIFE = 4  # periods
_LINKS = 100  # kept for each item
_BRANCHES, _BLOCK = 40, 4096  # links that a walk may take from an item; items at a time
_MAX_EVENTS = 2_000_000  # the latest, which bounds the memory


@dataclass(frozen=True, eq=False, kw_only=True)
class Transitions(Counted):
    """Links from each item to those that users took around it."""

    window: ClassVar[int] = 10
    backward: ClassVar[float] = 0.5

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        return cls(links=transition_links(events, scales, cls.window, cls.backward))

    @property
    def sequels(self) -> csr_array:
        return self.links

    def with_recent(
        self, recent: Interactions, scales: Scales, before: np.ndarray, now: np.ndarray
    ) -> Self:
        """The part with the links of some recent events too, without counting the others again.

        A link is divided by powers of its items' totals of likes, so the two sets are first brought
        from their own totals to those of `now`. Pairs of a recent and an older event are left out.
        """
        own, links = np.bincount(recent.item, recent.weight * recent.liked, recent.n_items), []
        for part, totals in ((self, before), (self.of(recent, scales), own)):
            share = np.minimum((totals + 2) / (now + 2), 1)
            links.append(scale_rows(scale_columns(part.links, share**0.5), share**0.75))
        return replace(self, links=links[0] + links[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class NextItems(Transitions):
    """Links from each item to those that users took right after it."""

    window: ClassVar[int] = 2
    backward: ClassVar[float] = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoSteps(Counted):
    """Links from each item to those that its own `Transitions` lead on to."""

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        return cls.along(Transitions.of(events, scales).links)

    @classmethod
    def along(cls, transitions: csr_array) -> Self:
        step = largest_in_rows(transitions, _BRANCHES)
        step = scale_rows(step, 1 / (step.sum(axis=1) + np.float32(1e-9)))
        blocks = []
        for start in range(0, step.shape[0], _BLOCK):
            reached = step[start : start + _BLOCK] @ step
            reached.data *= reached.indices != start + entry_rows(reached)
            blocks.append(largest_in_rows(reached, _LINKS))
        links = csr_array(vstack(blocks, format="csr"))
        half_precision(links.data)
        return cls(links=links)


def transition_links(
    events: Interactions, scales: Scales, window: int, backward: float
) -> csr_array:
    """Items by items: how often one was followed by the other within `window` steps.

    Two likes that lie d steps apart count `d ** -0.5`, less the older they are, and `backward`
    times as much against their order. A link is divided by powers of both items' totals.
    """
    liked = events.liked
    if np.count_nonzero(liked) > _MAX_EVENTS:
        late = np.nan_to_num(events.column("time"), nan=-np.inf) if scales.timed else -events.user
        oldest = np.partition(late[liked], -_MAX_EVENTS)[-_MAX_EVENTS]
        later, tied = liked & (late > oldest), np.flatnonzero(liked & (late == oldest))
        later[tied[: _MAX_EVENTS - np.count_nonzero(later)]] = True
        liked = later
    likes = events.select(liked)
    order, begins = in_sequence(likes)
    moment = np.cumsum(begins)
    # The events of one moment are shuffled, so that neighbouring ids are not linked more.
    order = order[np.argsort(moment + np.random.default_rng(0).random(len(order)))]
    user, item = likes.user[order], likes.item[order]
    recency = halved(scales.age(likes)[order], _HALF_LIFE) if scales.timed else np.ones(len(order))
    weight = likes.weight[order]
    recency = recency * weight
    square = events.n_items, events.n_items
    counts = csr_array(square, dtype=np.float32)
    for step in range(1, window + 1):
        at = np.flatnonzero((user[:-step] == user[step:]) & (item[:-step] != item[step:]))
        weights = (recency[at] * weight[at + step] * step**-0.5).astype(np.float32)
        weights[moment[at] == moment[at + step]] *= (1 + backward) / 2
        counts += csr_array((weights, (item[at], item[at + step])), square)
    counts = csr_array(counts + counts.T * np.float32(backward))
    totals = np.bincount(item, recency, events.n_items) + 2
    links = largest_in_rows(scale_rows(scale_columns(counts, totals**-0.5), totals**-0.75), _LINKS)
    half_precision(links.data)
    return links
