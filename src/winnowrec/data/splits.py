"""Choosing the interactions to hold out."""

import numpy as np

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.data.interactions import Interactions


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers of their own for each purpose, so that one seed can serve them all."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise SettingsError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    return np.random.default_rng([int(seed), *purpose.encode()])


def holdout_mask(
    interactions: Interactions, share: float, by: str = "random", seed: int = 0
) -> np.ndarray:
    """Mark about `share` of the interactions: any of them, each user's, or the latest.

    One without a time is never among the latest.
    """
    if not 0 <= share < 1:
        raise SettingsError(f"The share to hold out must be at least 0 and below 1, not {share}.")
    rng, count = generator(seed, "split"), len(interactions)
    if by == "random":
        return rng.permutation(count) < min(round(share * count), count - 1)
    if by == "user":
        return _by_user(interactions.user, share, rng)
    if by == "time":
        return _latest(times_of(interactions), share)
    raise SettingsError(f"A split is by 'random', 'user' or 'time', not {by!r}.")


def times_of(events: Interactions) -> np.ndarray:
    """The events' times, for a split that cannot do without them."""
    if events.time is None:
        raise DataError("A split by time needs a readable time column. Name it with --time-col.")
    return events.time


def _by_user(user: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    degree = np.bincount(user)
    # Rounding at random keeps the total right when most users have only a few rows.
    quota = np.minimum(np.floor(share * degree + rng.random(len(degree))), degree - 1)
    shuffled = np.argsort(user + rng.random(len(user)) / 2)
    held = np.zeros(len(user), bool)
    held[shuffled] = np.arange(len(user)) < (np.cumsum(degree) - degree + quota)[user]
    return held


def _latest(time: np.ndarray, share: float) -> np.ndarray:
    """Cut between two moments, never within one, as near to `share` as that allows."""
    if share == 0:
        return np.zeros(len(time), bool)
    timed = time[~np.isnan(time)]
    moments, counts = np.unique(timed, return_counts=True)
    if len(moments) < 2:
        raise DataError("Every interaction has the same time, so there is no split by time.")
    later = len(timed) - np.cumsum(counts[:-1])
    return time > moments[np.abs(later - share * len(time)).argmin()]
