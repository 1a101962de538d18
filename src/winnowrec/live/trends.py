"""The items' features and the links between them, carried forward without reading the log."""

from dataclasses import replace

import numpy as np

from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.features.trends import (
    AGE,
    FADING,
    FEATURES,
    NO_COUNTS,
    age_feature,
    ages_of,
    item_features,
    with_derived,
)
from winnowrec.recommender.parts import Transitions

_HALF_LIVES = np.array([FADING.get(name, np.inf) for name in FEATURES])
_COUNTS = np.array([name not in NO_COUNTS for name in FEATURES])
_GOAL, _LASTING = map(FEATURES.index, ("goal", "users, half-life 4"))
_KNOTS = 32  # added to the scale of ages at a time


class Trends:
    """Most features are sums over users, of terms that fade at a fixed rate as events pass.

    So the sums fade as a whole, and only the terms of the users who acted are counted again.
    """

    def __init__(self, events: Interactions, scales: Scales) -> None:
        self.scales, self.features = scales, item_features(events, scales)
        self._sums = np.expm1(self.features[:, _COUNTS])
        self._linked = self._totals()
        self._has_goal = bool(self.features[:, _GOAL].any())
        self._ages = np.where(self._sums[:, 0] > 0, ages_of(self.features), -np.inf)

    def advance(self, times: np.ndarray, weights: np.ndarray) -> None:
        """Let later events pass, whose rising `times` these are. `weights` are in periods."""
        scales, passed = self.scales, float(weights.sum())
        if not scales.timed or not len(times):
            return
        at = np.unique(np.linspace(0, len(times) - 1, _KNOTS).astype(int))
        ages = passed - (np.cumsum(weights) - weights / 2)[at]
        self.scales = replace(
            scales,
            times=np.append(scales.times, times[at]),
            ages=np.append(scales.ages + passed, ages),
        )
        fading = np.exp2(-passed / _HALF_LIVES).astype(np.float32)
        self._sums *= fading[_COUNTS]
        self._linked *= fading[_LASTING]
        self._ages += passed

    def recount(self, before: Interactions, after: Interactions) -> None:
        """Replace what some users' events added with what they add now."""
        items = np.unique(after.item)
        old, new = (self._of(events, items) for events in (before, after))
        self._sums[items] += np.expm1(new[:, _COUNTS]) - np.expm1(old[:, _COUNTS])
        liked = items[new[:, 0] > 0]
        self._ages[liked] = np.maximum(self._ages[liked], ages_of(new[new[:, 0] > 0]))
        features = self.features.copy()
        features[:, _COUNTS] = np.log1p(np.maximum(self._sums, 0, out=self._sums))
        if self.scales.timed:
            features[:, AGE] = age_feature(self._ages)
        self.features = with_derived(features)

    def _of(self, events: Interactions, items: np.ndarray) -> np.ndarray:
        """The features of these items, by these events alone."""
        events = replace(events, item=items.searchsorted(events.item), n_items=len(items) + 1)
        if self._has_goal:  # The goal is counted only beside other likes, so one is made up.
            shape, one = (events.shape[0] + 1, events.n_items), np.ones(1, np.int8)
            user, item = np.array([shape[0] - 1]), np.array([len(items)])
            events = events.joined(Interactions.of(user, item, shape, role=one * Role.INTEREST))
        return item_features(events, self.scales)[:-1]

    def _totals(self) -> np.ndarray:
        return np.expm1(self.features[:, _LASTING if self.scales.timed else 0])

    def relinked(self, part: Transitions, recent: Interactions) -> Transitions:
        return part.with_recent(recent, self.scales, self._linked, self._totals())
