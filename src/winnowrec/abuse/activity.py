"""The log as the detectors see it: one row for each account and item that it acted on."""

from functools import cached_property

import numpy as np

from winnowrec.abuse.arrays import per_row
from winnowrec.data.interactions import Interactions, Role

_MAX_SCALE_STEPS = 101


class Activity:
    """Distinct pairs, sorted by account and item, and what is known of each account.

    Attributes:
        time: When the pair first occurred, or NaN.
        rating: The pair's highest rating from 0 to 1, or NaN. None without a rating scale.
        liked: Whether the pair is an entry of `events.matrix`.
        against: Whether the pair is rejected, or rated in the lowest third of the scale.
        side: Twice the item, plus one if the pair is against it.
        rows: The number of pairs of each account.
        audience: The number of pairs of each item.
        first, last: The times of each account's first and last event, or NaN.
    """

    def __init__(self, events: Interactions) -> None:
        events = events.only("time", "rating", "role")
        if (shown := events.column("role") == Role.SHOWN).any():
            events = events.select(~shown)
        self.events = events
        self.n_accounts, self.n_items = events.shape
        starts = np.flatnonzero(events.first_of_pair)

        def merged(values: np.ndarray, how: np.ufunc) -> np.ndarray:
            return values if len(starts) == len(values) else how.reduceat(values, starts)

        time = events.column("time").astype(float)
        self.account = events.user[starts].astype(np.intp)
        self.item = events.item[starts].astype(np.intp)
        self.time = merged(time, np.fmin)
        self.rating = _on_scale(merged(events.column("rating"), np.fmax))
        self.liked = merged(events.liked, np.logical_or)
        self.against = ~self.liked if self.rating is None else ~self.liked | (self.rating < 1 / 3)
        self.side = 2 * self.item + self.against
        self.side_sizes = np.bincount(self.side, minlength=2 * self.n_items)
        self.rows = np.bincount(self.account, minlength=self.n_accounts)
        self.audience = np.bincount(self.item, minlength=self.n_items)
        self.indptr = np.append(0, np.cumsum(self.rows))
        self.first, self.last = (per_row(time, events.indptr, how) for how in (np.fmin, np.fmax))

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def life(self) -> np.ndarray:
        """The seconds from each account's first event to its last, or NaN."""
        return self.last - self.first

    @cached_property
    def span(self) -> float:
        """The seconds that the log covers, but for a stray date at either end. 0 without times."""
        known = self.time[np.isfinite(self.time)]
        return float(np.ptp(np.quantile(known, [0.001, 0.999]))) if len(known) else 0.0

    @cached_property
    def typical_audience(self) -> float:
        """The median, over pairs, of the item's audience."""
        return float(np.median(self.audience[self.item]))

    @cached_property
    def rarest_first(self) -> np.ndarray:
        """The order of the pairs by account, and then from its rarest item to its most popular."""
        rank = np.empty(self.n_items, np.intp)
        rank[np.argsort(self.audience, kind="stable")] = np.arange(self.n_items)
        return np.argsort(self.account * self.n_items + rank[self.item])

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each account's pairs."""
        return np.bincount(self.account, values, self.n_accounts)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean over each account's pairs, or 0 if it has none."""
        return self.total(values) / np.maximum(self.rows, 1)

    def company(self, values: np.ndarray, usual: float) -> np.ndarray:
        """The mean over an account's items of their other accounts' values, shrunk to `usual`."""
        own, weight = values[self.account], 1 / self.audience[self.item]
        others = np.bincount(self.item, own, self.n_items)[self.item] - own
        return (self.total(others * weight) + usual / 2) / (self.total(1 - weight) + 1 / 2)


def _on_scale(rating: np.ndarray) -> np.ndarray | None:
    """Ratings from 0 to 1. None for amounts, which take many values or are mostly small."""
    known = rating[np.isfinite(rating)]
    steps = np.unique(known)
    if not 2 <= len(steps) <= _MAX_SCALE_STEPS:
        return None
    low, high = float(steps[0]), float(steps[-1])
    if known.mean(dtype=float) < low + (high - low) / 3:
        return None
    return (np.where(np.isfinite(rating), rating, np.nan).astype(float) - low) / (high - low)
