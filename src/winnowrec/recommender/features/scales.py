"""Ages, ratings and signals on scales that mean the same in every data set."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from winnowrec.data.interactions import Interactions, Role

_KNOTS = 1024
OLDEST = 1e3
"""The age of an event without a time."""


@dataclass(frozen=True, eq=False)
class Scales:
    """Turns a time into an age, and a rating or a signal into its percentile.

    An age counts the events that came later, in periods of a fixed number of events. So it needs
    no unit of time, and neither a gap in the log nor a few wild dates can distort it.
    """

    times: np.ndarray
    ages: np.ndarray
    percentiles: dict[str, tuple[np.ndarray, np.ndarray]]
    """For the rating and each signal that varies: some values, and their percentiles."""

    @classmethod
    def of(cls, events: Interactions, period: float) -> "Scales":
        """The scales of these events, where `period` events make one period."""
        times, percentiles = _sorted(events.time), {}
        # The knots are densest among the latest events, where a small difference matters most.
        back = np.geomspace(1, len(times), _KNOTS).astype(int) if len(times) else np.empty(0, int)
        time_knots = np.unique(times[-back])
        ages = _later(times, time_knots)
        if "update" in events.columns and "role" in events.columns and events.time is not None:
            ages = _paced(events, time_knots)
        for name in ("rating", *events.signals):
            values = _sorted(events.columns.get(name))
            knots = np.unique(np.append(values[:: len(values) // _KNOTS + 1], values[-1:]))
            if len(knots) > 1:
                percentiles[name] = knots, _mean_place(values, knots) / len(values)
        return cls(time_knots, ages / period, percentiles)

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

    def grade(self, events: Interactions, names: Iterable[str] | None = None) -> np.ndarray:
        """The mean percentile of each event's rating and signals, from -1 to 1, or else NaN."""
        total, count = np.zeros((2, len(events)), np.float32)
        for name in self.percentiles if names is None else names:
            if name in events.columns and name in self.percentiles:
                found = np.interp(events.columns[name], *self.percentiles[name]).astype(np.float32)
                total += np.nan_to_num(2 * found - 1)
                count += ~np.isnan(found)
        return total / np.where(count, count, np.float32(np.nan))


def _paced(events: Interactions, knots: np.ndarray) -> np.ndarray:
    """`_later`, where updates count as if they had as many impressions as the fit's log had."""
    time, fitted = events.column("time"), events.column("update") <= 0
    acts = events.column("role") != Role.SHOWN
    pace = fitted.sum() / max(1, np.count_nonzero(fitted & acts))
    own, added = (_later(_sorted(time[some]), knots) for some in (fitted, ~fitted & acts))
    return own + pace * added


def _later(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return len(ordered) - _mean_place(ordered, values)


def _sorted(column: np.ndarray | None) -> np.ndarray:
    return np.empty(0) if column is None else np.sort(column[~np.isnan(column)])


def _mean_place(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2
