"""Times as people and programs write them, as seconds since 1970."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.data.ids import ids_text, is_text
from winnowrec.data.io.columns import listed
from winnowrec.data.io.numbers import MISSING, Place, cast_all, floats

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


@dataclass(frozen=True)
class Times:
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


class _Block(NamedTuple):
    day_first: np.ndarray
    month_first: np.ndarray
    is_number: np.ndarray


class TimeParser:
    """Takes a column block by block. The order of day and month is settled for all of it."""

    def __init__(self, date_format: str | None, earlier: Mapping[str, Any]) -> None:
        self.format = date_format or earlier.get("date_format")
        self.day_first = earlier.get("day_first")
        if self.format and {"%d", "%m"} <= set(re.findall("%.", self.format)):
            self.day_first = self.format.index("%d") < self.format.index("%m")
        self.dated = earlier.get("dated")
        self.year_first = (self.format or "").startswith("%y")
        self._blocks: list[_Block] = []
        self._dates: dict[str, tuple[float, float]] = {}
        self._examples: dict[str, str] = {}
        self._unreadable = 0

    def add(self, column: pa.Array, place: Place) -> None:
        """Read the next cells."""
        kind = column.type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            self._keep(_seconds(column), is_number=False)
            return
        if self.format or not (is_text(kind) or floats(column) is not None):
            column = column.cast(pa.string()) if pa.types.is_floating(kind) else ids_text(column)
        if is_text(column.type):
            column = column.cast(pa.string())
            column = pc.if_else(pc.equal(column, ""), None, column)
        if not self.format:
            if (numbers := floats(column)) is not None:
                self._keep(numbers, is_number=True)
                return
            for zone in (None, "UTC"):
                if (moments := cast_all(column, pa.timestamp("us", zone))) is not None:
                    self._keep(_seconds(moments), is_number=False)
                    return
        self._add_text(column.fill_null("").dictionary_encode(), place)

    def _keep(self, values: np.ndarray, is_number: bool) -> None:
        self._blocks.append(_Block(values, values, np.full(len(values), is_number)))

    def _add_text(self, coded: pa.DictionaryArray, place: Place) -> None:
        cells, codes = pc.utf8_trim_whitespace(coded.dictionary), coded.indices.to_numpy()
        both = np.full((2, len(cells)), np.nan)
        if self.format:
            both[:] = _by_format(cells, self.format)
        is_number = np.isnan(both[0]) & _mask(pc.match_substring_regex(cells, _NUMBER))
        both[:, is_number] = floats(pc.replace_substring(cells.filter(is_number), ",", "."))
        rest = np.isnan(both[0]) & ~_mask(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)))
        if rest.any():
            both[:, rest] = self._spelled(cells.filter(rest))
        by_day, by_month = ~np.isnan(both)
        found = {
            "unreadable": rest & ~by_day & ~by_month,
            "day": by_day & ~by_month,
            "month": by_month & ~by_day,
            "either": by_day & by_month & (both[0] != both[1]),
        }
        self._unreadable += int(found["unreadable"][codes].sum())
        for name, mask in found.items():
            if name not in self._examples and mask.any():
                at = int(mask[codes].argmax())
                self._examples[name] = f"{place(at)}: {listed([cells[codes[at]].as_py()])}"
        self._blocks.append(_Block(both[0][codes], both[1][codes], is_number[codes]))

    def _spelled(self, cells: pa.Array) -> np.ndarray:
        """Each cell with the day first, and with the month first.

        The clock is cut off and read for all cells at once. That leaves few distinct dates.
        """
        parts = pc.extract_regex(cells, _CLOCK)

        def number(name: str) -> np.ndarray:
            text = pc.replace_substring(pc.struct_field(parts, name).fill_null(""), ",", ".")
            return pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()).to_numpy()

        half = pc.utf8_lower(parts.field("half"))
        morning, evening = _mask(pc.equal(half, "a")), _mask(pc.equal(half, "p"))
        hour, minute, second = number("hour"), number("minute"), number("second")
        valid = (hour <= 24) & (minute < 60) & (second < 61)
        hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
        zone = number("zone_hour") * 3600 + number("zone_minute") * 60
        zone[_mask(pc.equal(parts.field("sign"), "-"))] *= -1
        clock = np.where(valid, hour * 3600 + minute * 60 + second - zone, np.nan)
        around = pc.binary_join_element_wise(parts.field("before"), parts.field("after"), " ")
        dates = pc.if_else(parts.is_valid(), around, cells).dictionary_encode()
        names = dates.dictionary.to_pylist()
        if new := [name for name in names if name not in self._dates]:
            self._dates.update(
                zip(new, zip(*_midnights(new, self.year_first), strict=True), strict=True)
            )
        midnights = np.array([self._dates[name] for name in names]).T
        return midnights[:, dates.indices.to_numpy()] + clock

    def finish(self) -> Times:
        """All the times. Raises `DataError` if the order of day and month is in doubt."""
        self._refuse_short_year_first()
        day_first = self._order()
        seconds = np.concatenate([block[day_first is False] for block in self._blocks])
        is_number = np.concatenate([block.is_number for block in self._blocks])
        self._blocks.clear()
        given = np.count_nonzero(~np.isnan(seconds))
        if is_number.all():
            seconds = _from_numbers(seconds, self.dated)
        elif is_number.any():
            seconds[is_number] = _from_numbers(seconds[is_number], self.dated)
        dated = _blank_absurd(seconds, self.dated)
        problem = None
        if example := self._examples.get("unreadable"):
            problem = (
                f"{example} is not a known form of date. "
                "Give its form with --date-format, as in --date-format '%d/%m/%Y %H:%M'."
            )
        absurd = given - np.count_nonzero(~np.isnan(seconds))
        return Times(seconds, day_first, dated, int(absurd), self._unreadable, problem)

    def _refuse_short_year_first(self) -> None:
        """In 24/03/25, 24/03/26 and so on, the part that changes most is hardly the year."""
        matches = [re.fullmatch(r"(\d\d)\W(\d\d)\W(\d\d)\W*", date) for date in self._dates]
        parts = np.array([match.groups() for match in matches if match], int).reshape(-1, 3)
        if self.format or not len(parts) or (parts[:, 1:] > [12, 31]).any():
            return
        if len(set(parts[:, 2])) > max(len(set(parts[:, 0])), 2):
            raise DataError(
                f"{next(iter(self._examples.values()), 'A date')} may have the year first. Add "
                "--date-format %y/%m/%d if so, or --date-format %d/%m/%y if the day is first."
            )

    def _order(self) -> bool | None:
        day, month, either = (self._examples.get(name) for name in ("day", "month", "either"))
        advice = "--date-format %d/%m/%Y if the day comes first, or --date-format %m/%d/%Y."
        if day and month:
            if either:
                raise DataError(
                    f"{day} has the day first, but {month} has the month first. "
                    "Write all dates in one way, or leave them out with --time-col ''."
                )
            # No cell can be read in both ways, so each is read in the way that fits it.
            self._blocks = [_Block(m := np.fmax(b[0], b[1]), m, b[2]) for b in self._blocks]
            return None
        if self.day_first is not None:
            if other := month if self.day_first else day:
                first = "day" if self.day_first else "month"
                source = f"the form {self.format}" if self.format else "the model's data"
                raise DataError(
                    f"{other} cannot have the {first} first, as {source} has. Add {advice}"
                )
            return self.day_first
        if either and not (day or month):
            raise DataError(f"{either} may have the day or the month first. Add {advice}")
        return True if day else False if month else None


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _seconds(moments: pa.Array) -> np.ndarray:
    if pa.types.is_date(moments.type):
        moments = moments.cast(pa.timestamp("ms"))
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[moments.type.unit]
    whole, part = np.divmod(moments.cast(pa.int64()).fill_null(0).to_numpy(), per_second)
    return np.where(_mask(moments.is_valid()), whole + part / per_second, np.nan)


def _parsed(cells: list[str] | np.ndarray, form: str) -> np.ndarray:
    return _seconds(pa.array(pd.to_datetime(cells, format=form, utc=True, errors="coerce")))


def _by_format(cells: pa.Array, form: str) -> np.ndarray:
    try:
        return _parsed(cells.to_numpy(zero_copy_only=False), form)
    except (ValueError, re.error) as error:
        raise SettingsError(f"--date-format {form!r} is not a strptime format: {error}.") from None


def _midnights(dates: list[str], year_first: bool) -> np.ndarray:
    """The start of each date, read with the day first and with the month first."""
    spellings = []
    for date in dates:
        date = re.sub("[年月]", "-", _FILLER.sub("", date)).strip(" ,_:-")
        if match := _YEAR_LAST.fullmatch(date):
            first, second, year = map(int, match.groups())
            short = len(match[3]) == 2
            if short and year_first:
                first, year = year, first
            year += (1900 if year >= 69 else 2000) * short
            by_day = _iso(year, second, first)
            spellings.append(
                [by_day, by_day if short and year_first else _iso(year, first, second)]
            )
        else:
            whole = len(re.findall(r"\d+|[^\W\d]{3,}", date)) > 1 or len(date) > 7
            whole = whole and re.search(r"\d{4}|\d\D+\d", date) is not None
            spellings.append([date if whole else ""] * 2)
    return np.stack([_parsed(list(texts), "mixed") for texts in zip(*spellings, strict=True)])


def _iso(year: int, month: int, day: int) -> str:
    return f"{year:04}-{month:02}-{day:02}" if 1 <= month <= 12 else ""


def _from_numbers(values: np.ndarray, dated: bool | None) -> np.ndarray:
    """Numbers as seconds: they may be 20240325, Excel's days, or count finer than seconds."""
    sample = values[:: len(values) // 10_000 + 1]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    if not len(sample):
        return values
    middle = float(np.quantile(sample, 0.5, method="lower"))

    def mostly(test: Callable[[np.ndarray], np.ndarray]) -> bool:
        return int(np.count_nonzero(~test(sample))) <= max(len(sample) // 20, len(sample) > 2)

    if dated is not False:
        for digits in (8, 12, 14):
            if 1970 <= middle / 10 ** (digits - 4) < 2100 and mostly(
                lambda some, digits=digits: ~np.isnan(_from_digits(some, digits))  # type: ignore[misc]
            ):
                return _from_digits(values, digits)
        latest = _EXCEL_1970 + (time.time() + _YEAR) / _DAY
        if mostly(lambda some: (some > _EXCEL_1970 + _YEAR_1980 / _DAY) & (some < latest)):
            return np.round((values - _EXCEL_1970) * _DAY)
    unit = 1
    while middle / unit > _YEAR_5000 * 3:  # a lone 9999-12-31 in seconds stays in seconds
        unit *= 1000
    return values / unit if unit > 1 else values


def _from_digits(values: np.ndarray, digits: int) -> np.ndarray:
    """Numbers that spell year, month, day and perhaps hour, minute and second."""
    fits = (values >= 10 ** (digits - 1)) & (values < 10**digits)
    date, clock = np.divmod(np.where(fits, values, 0).astype(np.int64) * 10 ** (14 - digits), 10**6)
    codes, dates = pd.factorize(date)
    hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
    seconds = _parsed(dates.astype(str), "%Y%m%d")[codes] + hour * 3600 + minute * 60 + second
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
