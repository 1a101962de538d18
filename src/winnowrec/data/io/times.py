"""Times as people and programs write them, as seconds since 1970."""

import re
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.data.ids import ids_text
from winnowrec.data.io.arrays import Column, Place, as_text, mask
from winnowrec.data.io.columns import listed
from winnowrec.data.io.numbers import MISSING, cast_all, floats

_DAY = 86_400
_YEAR = 366 * _DAY
_YEAR_1900, _YEAR_1980, _YEAR_5000 = -2_208_902_400, 315_532_800, 1e11
_EXCEL_1970 = 25_569  # Excel counts days from the end of 1899

_NUMBER = r"^[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?$"
_CLOCK = (
    r"(?i)^(?P<before>|.*?[\sT,_:-])(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?[\s\pZ]*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?(?P<after>.*)$"
)
_YEAR_LAST = re.compile(r"(?:[^\W\d]+\.?,? )?(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)\.?")
_FILLER = re.compile(r"\(.*\)|(?<=\d)T\s*$|\bat\b|\b[A-Z]{1,3}T\b(?<!OCT)(?<!SEPT)|日")


class Times(NamedTuple):
    """A column of times, and what was found out about it."""

    seconds: np.ndarray
    """NaN where a time is missing, unreadable or absurd."""
    day_first: bool | None
    """Whether 01/02/2024 is in February. None if no cell had that form."""
    dated: bool
    """Whether these are calendar times up to today, and not a counter."""
    absurd: int
    unreadable: int
    problem: str | None
    """Names the first unreadable cell."""


def read_times(column: Column, place: Place, reading: Mapping[str, Any]) -> Times:
    """The times of a column, by the `date_format`, `day_first` and `dated` of `reading`, if any."""
    form, dated = reading.get("date_format"), reading.get("dated")

    def first(cells: np.ndarray) -> str:
        at = int(cells.argmax())
        return f"{place(at)}: {listed(as_text(column[at : at + 1].combine_chunks()).to_pylist())}"

    readings = [_readings(chunk, form) for chunk in column.chunks]
    seconds, is_number, unreadable = (np.concatenate([r[n] for r in readings]) for n in (0, 2, 3))
    day_first = reading.get("day_first")
    if form or any(by_day is not by_month for by_day, by_month, _, _ in readings):
        by_month = np.concatenate([r[1] for r in readings])
        if not form and _has_short_year_first(column):
            raise DataError(
                f"{first(~np.isnan(seconds))} may have the year first. Add --date-format %y/%m/%d "
                "if so, or --date-format %d/%m/%y if the day is first."
            )
        day_first = _is_day_first(seconds, by_month, first, reading)
        # If the order stays open, each cell can be read in only one way.
        seconds = np.where(np.isnan(seconds) | (day_first is False), by_month, seconds)
    del readings
    given = ~np.isnan(seconds)
    seconds[is_number] = _from_numbers(seconds[is_number], dated)
    lost = given & is_number & ~((seconds > _YEAR) & (seconds < _YEAR_5000))
    dated = _blank_absurd(seconds, dated)
    problem = f"{first(unreadable)} is not a known form of date." if unreadable.any() else None
    absurd = given & np.isnan(seconds)
    if dated and 0.05 < lost.mean() < 1 and len(column.filter(lost).unique()) > 10:
        raise DataError(
            f"{first(lost)} is no plausible time in the form of the others, and nor are "
            f"{lost.sum() - 1:,} more. Write all in one way, or leave them out with --time-col ''."
        )
    return Times(seconds, day_first, dated, int(absurd.sum()), int(unreadable.sum()), problem)


def _readings(chunk: pa.Array, form: str | None) -> tuple[np.ndarray, ...]:
    """Each cell with the day first and the month first, which are numbers, and which no times."""
    none = np.zeros(len(chunk), bool)
    if pa.types.is_timestamp(chunk.type) or pa.types.is_date(chunk.type):
        return (seconds := _seconds(chunk)), seconds, none, none
    if not form and (numbers := floats(chunk)) is not None:
        return numbers, numbers, ~none, none
    text = ids_text(chunk) if pa.types.is_duration(chunk.type) else as_text(chunk)
    chunk = pc.if_else(pc.equal(text, ""), None, text)
    for zone in () if form else (None, "UTC"):
        if (moments := cast_all(chunk, pa.timestamp("us", zone))) is not None:
            return _readings(moments, form)
    coded = chunk.fill_null("").dictionary_encode()
    cells, codes = pc.utf8_trim_whitespace(coded.dictionary), coded.indices.to_numpy()
    both = np.full((2, len(cells)), np.nan)
    if form:
        both[:] = _by_format(cells.to_numpy(zero_copy_only=False), form)
    is_number = np.isnan(both[0]) & mask(pc.match_substring_regex(cells, _NUMBER))
    both[:, is_number] = floats(pc.replace_substring(cells.filter(is_number), ",", "."))
    rest = np.isnan(both[0]) & ~mask(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)))
    if rest.any():
        both[:, rest] = _spelled(cells.filter(rest), (form or "").startswith("%y"))
    return *both[:, codes], is_number[codes], (rest & np.isnan(both).all(axis=0))[codes]


def _spelled(cells: pa.Array, year_first: bool) -> np.ndarray:
    """Each cell with the day first, and with the month first.

    The clock is cut off and read for all cells at once. That leaves few distinct dates.
    """
    parts = pc.extract_regex(cells, _CLOCK)

    def number(name: str) -> np.ndarray:
        text = pc.replace_substring(pc.struct_field(parts, name).fill_null(""), ",", ".")
        return pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()).to_numpy()

    half = pc.utf8_lower(parts.field("half"))
    morning, evening = mask(pc.equal(half, "a")), mask(pc.equal(half, "p"))
    hour, minute, second = number("hour"), number("minute"), number("second")
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
    zone = number("zone_hour") * 3600 + number("zone_minute") * 60
    zone[mask(pc.equal(parts.field("sign"), "-"))] *= -1
    clock = np.where(valid, hour * 3600 + minute * 60 + second - zone, np.nan)
    around = pc.binary_join_element_wise(parts.field("before"), parts.field("after"), " ")
    dates = pc.if_else(parts.is_valid(), around, cells).dictionary_encode()
    midnights = np.array([_midnights(date, year_first) for date in dates.dictionary.to_pylist()])
    return midnights.T[:, dates.indices.to_numpy()] + clock


@lru_cache(maxsize=2**15)
def _midnights(date: str, year_first: bool) -> tuple[float, float]:
    """The start of a date, read with the day first and with the month first."""
    date = re.sub("[年月]", "-", _FILLER.sub("", date)).strip(" ,_:-")
    if match := _YEAR_LAST.fullmatch(date):
        first, second, year = map(int, match.groups())
        if len(match[3]) == 2:
            if year_first:
                return _midnights(
                    f"{first + (1900 if first >= 69 else 2000)}-{second}-{year}", True
                )
            year += 1900 if year >= 69 else 2000
        return _moment(year, second, first), _moment(year, first, second)
    whole = len(re.findall(r"\d+|[^\W\d]{3,}", date)) > 1 or len(date) > 7
    moment = _moment(date) if whole and re.search(r"\d{4}|\d\D+\d", date) else np.nan
    return moment, moment


def _moment(*date: Any) -> float:
    try:
        return pd.Timestamp(*date).timestamp()
    except (ValueError, OverflowError):
        return np.nan


def _has_short_year_first(column: Column) -> bool:
    """In 24/03/25, 24/03/26 and so on, the part that changes most is hardly the year."""
    sample = column.take(np.arange(0, len(column), len(column) // 10_000 + 1)).drop_null()
    short = re.compile(r"(\d\d)[-/. ](\d\d)[-/. ](\d\d)(?![\d:])")
    matches = map(short.match, map(str, sample.to_pylist()))
    parts = np.array([match.groups() for match in matches if match], int).reshape(-1, 3)
    years, days = len(set(parts[:, 2])), len(set(parts[:, 0]))
    return years > max(days, 2) and not (parts[:, 1:] > [12, 31]).any()


def _is_day_first(
    by_day: np.ndarray, by_month: np.ndarray, first: Any, reading: Mapping[str, Any]
) -> bool | None:
    """The order of day and month, for the whole column. `first` names the first cell of a mask."""
    form, known = reading.get("date_format") or "", reading.get("day_first")
    if "%d" in form and "%m" in form:
        known = form.index("%d") < form.index("%m")
    day, month = np.isnan(by_month) > np.isnan(by_day), np.isnan(by_day) > np.isnan(by_month)
    either = (by_day < by_month) | (by_day > by_month)
    advice = "Add --date-format %d/%m/%Y if the day comes first, or --date-format %m/%d/%Y."
    if day.any() and month.any():
        if not either.any():
            return None
        raise DataError(
            f"{first(day)} has the day first, but {first(month)} has the month first. "
            "Write all dates in one way, or leave them out with --time-col ''."
        )
    if known is None:
        if either.any() and not (day.any() or month.any()):
            raise DataError(f"{first(either)} may have the day or the month first. {advice}")
        return True if day.any() else False if month.any() else None
    if (other := month if known else day).any():
        raise DataError(
            f"{first(other)} cannot have the {'day' if known else 'month'} first, as "
            f"{f'the form {form}' if form else 'the data of the model'} has. {advice}"
        )
    return known


def _seconds(moments: pa.Array) -> np.ndarray:
    if pa.types.is_date(moments.type):
        moments = moments.cast(pa.timestamp("ms"))
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[moments.type.unit]
    whole, part = np.divmod(moments.cast(pa.int64()).fill_null(0).to_numpy(), per_second)
    return np.where(mask(moments.is_valid()), whole + part / per_second, np.nan)


def _by_format(cells: np.ndarray, form: str) -> np.ndarray:
    try:
        return _seconds(pa.array(pd.to_datetime(cells, format=form, utc=True, errors="coerce")))
    except (ValueError, re.error) as error:
        raise SettingsError(f"--date-format {form!r} is not a strptime format: {error}.") from None


def _from_numbers(values: np.ndarray, dated: bool | None) -> np.ndarray:
    """Numbers as seconds: they may be 20240325, Excel's days, or count finer than seconds."""
    sample = values[:: len(values) // 10_000 + 1]
    if not len(sample := sample[np.isfinite(sample) & (sample > 0)]):
        return values
    middle = float(np.quantile(sample, 0.5, method="lower"))
    strays = max(len(sample) // 20, len(sample) > 2)
    if dated is not False:
        for digits in (8, 12, 14):
            is_year = 1970 <= middle / 10 ** (digits - 4) < 2100
            if is_year and np.isnan(_from_digits(sample, digits)).sum() <= strays:
                return _from_digits(values, digits)
        excel = (sample - _EXCEL_1970) * _DAY
        if ((excel <= _YEAR_1980) | (excel >= time.time() + _YEAR)).sum() <= strays:
            return np.round((values - _EXCEL_1970) * _DAY)
    # A log may change from seconds to milliseconds, but a lone far value is a placeholder.
    unit = _unit(middle)
    seconds = values / unit
    odd = (values > _YEAR_1980) & ((seconds < _YEAR) | (seconds > 3 * _YEAR_5000))
    if middle > _YEAR_1980 and len(np.unique(values[odd])) > 1:
        seconds[odd] = values[odd] / _unit(values[odd])
    return seconds


def _unit(values: Any) -> np.ndarray:
    """How many of a Unix time's units make a second. 9999-12-31 in seconds stays in seconds."""
    return 1000.0 ** np.searchsorted(3 * _YEAR_5000 * 1000.0 ** np.arange(3), values)


def _from_digits(values: np.ndarray, digits: int) -> np.ndarray:
    """Numbers that spell year, month, day and perhaps hour, minute and second."""
    fits = (values >= 10 ** (digits - 1)) & (values < 10**digits)
    date, clock = np.divmod(np.where(fits, values, 0).astype(np.int64) * 10 ** (14 - digits), 10**6)
    codes, dates = pd.factorize(date)
    hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
    seconds = _by_format(dates.astype(str), "%Y%m%d")[codes] + hour * 3600 + minute * 60 + second
    return np.where(fits & (hour < 24) & (minute < 60) & (second < 60), seconds, np.nan)


def _blank_absurd(seconds: np.ndarray, dated: bool | None) -> bool:
    """Set placeholders and far outliers to NaN. Returns whether the rest are calendar times."""
    seconds[(seconds <= _YEAR_1900) | (seconds >= _YEAR_5000)] = np.nan
    tomorrow = time.time() + 2 * _DAY
    if dated is None:
        calendar = np.count_nonzero((seconds > _YEAR_1980) & (seconds <= tomorrow))
        others = np.count_nonzero((seconds > tomorrow) | (seconds > _DAY) & (seconds <= _YEAR_1980))
        dated = bool(calendar and calendar >= others)
    if dated:
        seconds[(seconds < _YEAR) | (seconds > tomorrow)] = np.nan
    sample = seconds[:: len(seconds) // 100_000 + 1]
    if len(sample := sample[~np.isnan(sample)]) >= 200:
        # A lone time long after all others would make every other event look old.
        first, last = np.quantile(sample, [0.001, 0.999], method="lower")
        seconds[seconds > last + max(last - first, _YEAR)] = np.nan
    return dated
