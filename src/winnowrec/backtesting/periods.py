"""Cutting a log into the periods that a backtest predicts."""

import math
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.sparse import firsts
from winnowrec.data import Interactions

MAX_PERIODS = 50
_SHARE, _TOTAL_SHARE = 0.1, 0.5  # of the events: in one period, and at most in all
_THIN = 0.25  # of a usual period's events: a last period with fewer holds only stragglers
_DAY = 86_400
_DATES = 10**8, 10**10  # seconds from 1973 to 2286. Other times are shown as numbers.


class Periods(NamedTuple):
    """The periods, earliest first, and the one that each event lies in."""

    labels: list[str]
    of_event: np.ndarray
    """From 1. It is 0 before the first period, one too many after the last, and NaN where the
    event has no time or order."""
    timed: bool


def check_periods(count: int, days: float | None) -> None:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_PERIODS:
        raise SettingsError(f"--periods is a whole number from 1 to {MAX_PERIODS}, not {count!r}.")
    if days is not None and not (isinstance(days, int | float) and 0 < days < math.inf):
        raise SettingsError(f"--days must be a number above 0, not {days!r}.")


def cut(events: Interactions, count: int, days: float | None = None) -> Periods:
    """At most `count` periods at the end of the log: by time if it varies, or else by order."""
    time = events.column("time")
    known = np.sort(time[~np.isnan(time)])
    if len(known) and known[0] < known[-1]:
        known = known if days is None else _without_stragglers(known, days * _DAY)
        starts = _by_share(known, count) if days is None else _by_days(known, count, days)
        bounds = np.append(np.searchsorted(known, starts), len(known))
        labels = [_span(known[a], known[b - 1]) for a, b in pairwise(bounds)]
        of_event = np.searchsorted(starts, time, "right") + (time > known[-1])
        of_event = np.where(np.isnan(time), np.nan, of_event)
        return Periods(labels, of_event, True)
    if "order" not in events.columns:
        problem = "Every event has the same time" if len(known) else "The events have no times"
        raise DataError(
            f"{problem}, so there is no past to fit on. Name the time column with --time-col, or "
            "one that orders each user's rows with --order-col. Without either, hold out rows at "
            "random and use `winnowrec evaluate`."
        )
    if days is not None:
        raise SettingsError("--days needs times, and these events have only an order.")
    return _by_order(events, count)


def _by_share(times: np.ndarray, count: int) -> np.ndarray:
    """The first moment of each period. Events of one moment stay together."""
    later = min(_SHARE, _TOTAL_SHARE / count) * np.arange(count, 0, -1)
    starts = times[np.minimum(np.rint((1 - later) * len(times)).astype(int), len(times) - 1)]
    return np.unique(np.maximum(starts, times[np.searchsorted(times, times[0], "right")]))


def _without_stragglers(times: np.ndarray, span: float) -> np.ndarray:
    """The times up to the last at which a period of this span could end and not be thin.

    A usual period is the median of those that end at each of the last tenth of the events.
    """
    ends = np.searchsorted(times, times[-math.ceil(_SHARE * len(times)) :], "right")
    sizes = ends - np.searchsorted(times, times[ends - 1] - span, "right")
    return times[: ends[sizes >= _THIN * np.median(sizes)][-1]]


def _by_days(times: np.ndarray, count: int, days: float) -> np.ndarray:
    """The same for periods of equal length. One that would be empty moves back past the gap."""
    span, end, starts = days * _DAY, times[-1], list[float]()
    for _ in range(count):
        if (latest := times[times.searchsorted(end, "right") - 1]) <= end - span:
            end = latest
        end -= span
        if end < times[0] and starts and times[0] <= times[-1] - count * span:
            break  # gaps leave room for fewer periods
        if end < times[0]:
            raise DataError(
                f"The log spans {(times[-1] - times[0]) / _DAY:,.1f} days, so {count} periods of "
                f"{days:g} days leave nothing to fit on. Lower --days or --periods."
            )
        starts.append(times[min(times.searchsorted(end, "right"), len(times) - 1)])
    return np.unique(starts)


def _by_order(events: Interactions, count: int) -> Periods:
    """The last period is each user's last step, the one before it their step before, and so on."""
    place = events.columns["order"]
    order = np.lexsort((-place, events.user))
    step = np.cumsum(firsts(events.user) | firsts(place[order]))
    back = np.empty(len(events))
    back[order] = step - step[events.indptr[events.user]]
    back[np.isnan(place)] = np.nan
    count = min(count, int(np.fmax.reduce(back, initial=0)))
    if not count:
        raise DataError("No user has two steps in --order-col, so there is no past to fit on.")
    labels = [f"{n} before the last step" if n else "last step" for n in reversed(range(count))]
    return Periods(labels, np.maximum(count - back, 0), False)


def _span(first: float, last: float) -> str:
    if not _DATES[0] <= first <= last <= _DATES[1]:
        return f"{first:.12g} to {last:.12g}"
    form = "%Y-%m-%d" if last - first > 3 * _DAY else "%Y-%m-%d %H:%M"
    return " to ".join(datetime.fromtimestamp(time, UTC).strftime(form) for time in (first, last))
