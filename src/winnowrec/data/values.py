"""Times, event types and ratings that come as Python values: in a request, a dict or a call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.data import roles
from winnowrec.data.ids import id_text
from winnowrec.data.interactions import SIGNAL
from winnowrec.data.io.arrays import joined, to_arrow
from winnowrec.data.io.columns import listed
from winnowrec.data.io.numbers import read_numbers
from winnowrec.data.io.times import read_times


def event_columns(
    reading: Mapping[str, Any] | None,
    *,
    times: Sequence[object] | None = None,
    types: Sequence[object] | None = None,
    ratings: Sequence[object] | None = None,
    signals: Mapping[str, Sequence[object]] | None = None,
) -> dict[str, np.ndarray]:
    """Columns for `Interactions`, by the rules with which a model's data was read.

    The lists are parallel, and None stands for a missing value. An event with neither type nor
    rating is `TAKEN`. A value that cannot be read is a `DataError`.

    Args:
        reading: A `Dataset.reading` or `Options.rules`, or None for the default rules.
        times: Dates in any usual spelling, datetimes or numbers.
        types: Names of event types.
        ratings: Numbers.
        signals: Numbers, by the names of the model's signals.

    Returns:
        Those of `time`, `event`, `rating` and `role` that say something.

    Example:
        >>> event_columns(data.reading, times=["2024-03-25", None], types=["view", "buy"])
    """
    reading, columns = reading or {}, {}
    role = np.zeros(max(len(v) for v in (times, types, ratings, ()) if v is not None), np.int8)
    if times is not None and any(value is not None for value in times):
        columns["time"] = _seconds(times, reading)
    if types is not None and any(value is not None for value in types):
        distinct, codes = np.unique([id_text(value) or "" for value in types], return_inverse=True)
        known, own = reading.get("event_types", []), distinct.tolist()
        position, (by_type, unknown) = (
            roles.positions_among(own, known),
            roles.type_roles(own, reading),
        )
        if odd := [own[at] for at in np.flatnonzero(unknown) if position[at] < 0]:
            have = f"Its types are {listed(known)}" if known else "Its data had no types"
            raise DataError(f"The model knows no event type {listed(odd[:1])}. {have}.")
        role = by_type[codes]
        if len(known) > 1:
            columns["event"] = position[codes]
    if ratings is not None and any(value is not None for value in ratings):
        columns["rating"] = rating = _numbers(ratings, "Rating")
        roles.apply_ratings(role, rating, reading)
    for name, values in (signals or {}).items():
        columns[SIGNAL + name] = _numbers(values, name)
    if role.any():
        columns["role"] = role
    return columns


def _numbers(values: Sequence[object], name: str) -> np.ndarray:
    column = joined([to_arrow(list(values))])
    return read_numbers(column, lambda at: f"{name} {at + 1}", None, "Correct it.")


def _seconds(values: Sequence[object], reading: Mapping[str, Any]) -> np.ndarray:
    times = read_times(joined([to_arrow(list(values))]), lambda at: f"Time {at + 1}", reading)
    if times.problem:
        raise DataError(f"{times.problem} Write it as 2024-01-31T09:30Z.")
    return times.seconds


def moment(value: object, reading: Mapping[str, Any]) -> float:
    """A date that the caller gave, as seconds since 1970."""
    try:
        seconds = float(_seconds([value], {**reading, "dated": None})[0])
    except DataError:
        seconds = np.nan
    if np.isnan(seconds):
        raise SettingsError(f"{listed([value])} is not a clear date. Write it as 2024-01-31.")
    return seconds
