"""Examples to learn strays from: real events, and other items in the places of events."""

from typing import NamedTuple, Self

import numpy as np

from winnowrec.core.sparse import stable_order
from winnowrec.strays.evidence import Evidence
from winnowrec.strays.mixture import shares_of

_MAX_EVENTS, _MAX_DECOYS = 100_000, 60_000  # the decoys are of each kind
_FEWEST = 200  # of each kind
_NEAREST, _FURTHEST = 1 / 300, 1 / 3  # of the log: how far off a decoy's item was really taken


class Examples(NamedTuple):
    features: np.ndarray
    kind: np.ndarray
    """0 for a real event, 1 for any item, and 2 for one that somebody took at about that time."""
    first: np.ndarray
    """Marks those whose user has no other like of the item."""

    @classmethod
    def drawn(cls, evidence: Evidence, places: np.ndarray, rng: np.random.Generator) -> Self:
        real = rng.choice(places, min(len(places), _MAX_EVENTS), replace=False)
        even, timely = rng.choice(places, (2, min(len(places), _MAX_DECOYS)))
        anything = rng.choice(np.flatnonzero(np.bincount(evidence.item)), len(even))
        candidates = evidence.item[real], anything, evidence.item[_near(evidence, timely, rng)]
        pairs = np.concatenate([real, even, timely]), np.concatenate(candidates)
        kind = np.repeat(np.arange(3, dtype=np.int8), list(map(len, candidates)))
        return cls(evidence.features(*pairs), kind, ~evidence.repeated(*pairs))

    def shares(self, log_ratios: np.ndarray) -> np.ndarray:
        """Of each kind of stray among the real events, or NaN if too few can tell.

        Whether strays repeat a pair depends on how the log was kept, so repeats are left out.
        """
        ratios, kind = log_ratios[self.first], self.kind[self.first]
        if np.bincount(kind, minlength=3).min() < _FEWEST:
            return np.full(2, np.nan)
        return shares_of(ratios, kind)


def _near(evidence: Evidence, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each place, that of a random like from about its time: some close, and some far off."""
    count = len(evidence.item)
    if evidence.moment is None:
        return rng.integers(count, size=len(places))
    mixed = rng.permutation(np.arange(count, dtype=np.int32))
    by_time, rank = mixed[stable_order(evidence.moment[mixed])], np.empty(count, np.int32)
    rank[by_time] = np.arange(count, dtype=np.int32)
    reach = count * np.exp(rng.uniform(np.log(_NEAREST), np.log(_FURTHEST), len(places)))
    other = np.abs(rank[places] + (reach * rng.uniform(-1, 1, len(places))).astype(np.int64))
    return by_time[np.minimum(other, 2 * (count - 1) - other)]
