"""Ages and ratings on scales that mean the same in every data set."""

from dataclasses import dataclass

import numpy as np

from winnowrec.data.interactions import Interactions

_KNOTS = 1024
OLDEST = 1e3
"""The age of an event without a time."""


@dataclass(frozen=True, eq=False)
class Scales:
    """Turns a time into an age, and a rating into its percentile among all ratings.

    An age counts the events that came later, in periods of a fixed number of events. So it needs
    no unit of time, and neither a gap in the log nor a few wild dates can distort it.
    """

    times: np.ndarray
    ages: np.ndarray
    ratings: np.ndarray
    percentiles: np.ndarray

    @classmethod
    def of(cls, events: Interactions, period: float) -> "Scales":
        """The scales of these events, where `period` events make one period."""
        times, ratings = (_sorted(column) for column in (events.time, events.rating))
        # The knots are densest among the latest events, where a small difference matters most.
        back = np.geomspace(1, len(times), _KNOTS).astype(int) if len(times) else np.empty(0, int)
        time_knots = np.unique(times[-back])
        rating_knots = np.unique(np.append(ratings[:: len(ratings) // _KNOTS + 1], ratings[-1:]))
        ages = (len(times) - _mean_place(times, time_knots)) / period
        percentiles = _mean_place(ratings, rating_knots) / max(1, len(ratings))
        return cls(time_knots, ages, rating_knots, percentiles)

    @property
    def timed(self) -> bool:
        """Whether the events have at least two different times."""
        return len(self.times) > 1

    def age(self, events: Interactions) -> np.ndarray:
        """Each event's age in periods."""
        if events.time is None or not self.timed:
            return np.full(len(events), OLDEST, np.float32)
        ages = np.interp(events.time, self.times, self.ages).astype(np.float32)
        ages[np.isnan(ages)] = OLDEST
        return ages

    def rating(self, events: Interactions) -> np.ndarray:
        """Each event's percentile, from -1 to 1, and NaN if it has no rating."""
        if events.rating is None or len(self.ratings) < 2:
            return np.full(len(events), np.nan, np.float32)
        return 2 * np.interp(events.rating, self.ratings, self.percentiles).astype(np.float32) - 1


def _sorted(column: np.ndarray | None) -> np.ndarray:
    return np.empty(0) if column is None else np.sort(column[~np.isnan(column)])


def _mean_place(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2
