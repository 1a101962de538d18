"""The type of each column of an attributes table, and the one spelling in which it is kept.

Cells stay text: numbers are plain, times are in ISO form, and `|` separates several values.
"""

import json
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError
from winnowrec.data.io.arrays import mask
from winnowrec.data.io.columns import is_amount, listed
from winnowrec.data.io.numbers import MISSING, read_numbers
from winnowrec.data.io.times import read_times

TEXT = pa.large_string()
NUMBER = r"^[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d\d?)?$"  # not 007, nor a long code
CODE_NAME = re.compile(r"(^|[\W_])(?i:id|code|version)s?$|[a-z](Id|ID|Code|Version)s?$")
_TEXT_NAME = re.compile(r"(item|product|movie|book)?[\W_]?(title|name|description)", re.IGNORECASE)
_TIME_NAME = re.compile(r"(?i:date|time|[\W_]at$)|[a-z]At$")
_SAMPLE = 20_000  # cells from which text is told from categories
_MOST = 0.8  # of the cells must be numbers or times. The rest may be words, such as TBA.
_UNIT = r"^(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3} )|(?:\p{Sc}|%| [A-Z]{3}| kr\.?| zł| Kč)$"
_GROUPED = r"^[+-]?(0|[1-9]\d{0,14}|[1-9]\d{0,2}(G\d\d\d?)*G\d{3})(D\d+)?$"
_DATE = r"(^|\D)(1\d|20)\d\d(\D|$)|^\d\d?[-/ ]\w+[-/ ]\d\d\b|^\d\d\.\d\d\.\d\d\b"
_LIST = r"^(\[[^\[\]{}]*\]|\{[^\[\]{}:]*\})$"  # as JSON, Python and PostgreSQL write one


class Kind(StrEnum):
    """What a column holds."""

    CATEGORY = "category"
    TAGS = "tags"
    """Categories, of which an item may have several."""
    NUMBER = "number"
    TIME = "time"
    TEXT = "text"
    CONTROL = "control"
    """The `available` column, which steers lists and says nothing of taste."""


class Typed(NamedTuple):
    """A column in its type's spelling."""

    cells: pa.Array
    kind: Kind
    doubt: str | None = None
    """What could not be read as the number or time that it seems to be."""


def typed(name: str, cells: pa.Array, reading: Mapping[str, Any] | None = None) -> Typed:
    """Find a column's type. `reading` is that of the events, and settles ambiguous dates."""
    bare = bare_name(name)
    if _TEXT_NAME.fullmatch(bare):
        return Typed(cells, Kind.TEXT)
    if name.endswith("_seq") and bare != name:
        return Typed(split_at(cells, " "), Kind.TAGS)
    if has(cells, _LIST).sum() * 2 > len(cells) - cells.null_count:
        return Typed(_from_lists(cells), Kind.TAGS)
    if not CODE_NAME.search(bare):
        try:
            if found := _measured(bare, cells, reading or {}):
                return found
        except DataError as error:
            return Typed(cells, Kind.CATEGORY, f"is read as a category, since {error}")
    sample = _sample(cells, _SAMPLE)
    if mark := _tag_mark(bare, sample):
        return Typed(split_at(cells, mark), Kind.TAGS)
    if has(sample, r"\S\s?\|\s?\S").sum() * 4 >= max(len(sample), 1):
        return Typed(cells, Kind.TAGS)
    values = split(sample)[1]
    phrases = has(values, r"\S\s+\S|\p{Han}.{3}").sum()
    if 2 * phrases > len(values) and 2 * len(values.unique()) > len(values):
        return Typed(cells, Kind.TEXT)
    return Typed(cells, Kind.TAGS if has(cells, r"\|").any() else Kind.CATEGORY)


def bare_name(name: str) -> str:
    """A column's name without the type that RecBole puts after it."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


def has(cells: pa.Array, pattern: str) -> np.ndarray:
    """Marks the cells in which a regular expression is found."""
    return mask(pc.match_substring_regex(cells, pattern))


def split(cells: pa.Array, mark: str = "|") -> tuple[np.ndarray, pa.Array]:
    """The values between the marks, and the row of each."""
    lists = pc.split_pattern(cells, mark)
    values = pc.utf8_trim_whitespace(lists.flatten())
    filled = pc.not_equal(values, "")
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), values.filter(filled)


def join(rows: np.ndarray, values: pa.Array, count: int) -> pa.Array:
    """The inverse of `split`, for ascending rows. Null values are left out."""
    starts = np.searchsorted(rows[mask(values.is_valid())], np.arange(count + 1))
    empty = pa.array(starts[1:] == starts[:-1])
    lists = pa.LargeListArray.from_arrays(starts, values.drop_null(), mask=empty)
    return pc.binary_join(lists, pa.scalar("|", TEXT))


def split_at(cells: pa.Array, mark: str) -> pa.Array:
    """The cells with bars in place of another mark."""
    return join(*split(cells, mark), len(cells))


def folded(values: pa.Array) -> pa.Array:
    """Text as it is compared: in lower case, with single spaces."""
    lower = pc.utf8_lower(pc.utf8_normalize(values, "NFKC"))
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(lower, r"\s+", " "))


def measures(values: pa.Array, kind: Kind) -> np.ndarray:
    """The values of a typed column as numbers or seconds since 1970, with NaN for a word."""
    if kind == Kind.TIME:
        return seconds(values, {})
    plain = pc.if_else(has(values, NUMBER), values, None)
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)


def seconds(values: pa.Array, reading: Mapping[str, Any]) -> np.ndarray:
    """Dates as the events' reader takes them. Unlike events, they may be old or yet to come."""
    dates = pc.if_else(has(values, _DATE) & ~has(values, NUMBER), values, None)
    column = pa.chunked_array([dates.cast(pa.string())])
    try:
        found = read_times(column, lambda _: "the date", {"dated": False}).seconds
    except DataError:
        found = read_times(column, lambda _: "the date", {**reading, "dated": False}).seconds
    if (far := np.isnan(found) & has(values, r"^[12]\d{3}(-|$)")).any():
        texts = pd.Series(values.filter(far).to_pylist())
        moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        found[far] = [np.nan if pd.isna(moment) else moment.timestamp() for moment in moments]
    return found


def counted_seconds(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers such as 20240131 or Unix times as seconds since 1970, if they are dates."""
    column = pa.chunked_array([pa.array(numbers)])
    if not read_times(column, lambda _: "the time", {}).dated:
        return None
    return read_times(column, lambda _: "the time", {"dated": True}).seconds


def iso(times: np.ndarray) -> pa.Array:
    """Seconds since 1970 as dates, with the time in UTC unless it is midnight."""
    moments = np.nan_to_num(times).astype("datetime64[s]")
    texts = pa.array(np.datetime_as_string(moments, timezone="UTC").tolist(), TEXT)
    return pc.replace_substring(texts, "T00:00:00Z", "")


def plain_numbers(values: pa.Array, separator: str | None = None) -> pa.Array | None:
    """Numbers without their currency and grouping marks, or None if these are not numbers."""
    if has(values, NUMBER).all() and separator is None:
        return values
    values = pc.utf8_normalize(values, "NFKC")
    bare = pc.replace_substring_regex(values, _UNIT, "")
    units = pc.utf8_trim_whitespace(pc.replace_substring_regex(values, r"[\d.,'\x{2019} +-]", ""))
    bare = pc.replace_substring_regex(pc.utf8_trim_whitespace(bare), r"[ '\x{2019}](\d{3})", r"\1")
    bare = pc.replace_substring_regex(pc.replace_substring(bare, "\N{MINUS SIGN}", "-"), ",-$", "")
    dot = has(bare, _GROUPED.replace("G", ",").replace("D", r"\.") + "|" + NUMBER).all()
    comma = has(bare, _GROUPED.replace("G", r"\.").replace("D", ",")).all()
    if not (dot or comma):
        return None
    if len(signs := sorted(set(units.unique().to_pylist()) - {"", "\N{MINUS SIGN}"})) > 1:
        raise DataError(f"it has several units: {listed(signs)}. Write all in one.")
    if dot and comma and signs not in (["$"], ["£"], ["¥"]):
        column = pa.chunked_array([bare.cast(pa.string())])
        advice = "Write the numbers with no mark for thousands, and a point for decimals."
        read_numbers(column, lambda _: "the number", ";" if signs else separator, advice)
    if dot:
        return pc.replace_substring(bare, ",", "")
    return pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")


def _sample(cells: pa.Array, size: int) -> pa.Array:
    filled = cells.drop_null()
    return filled.take(np.arange(0, len(filled), len(filled) // size + 1))


def _measured(name: str, cells: pa.Array, reading: Mapping[str, Any]) -> Typed | None:
    """The column as numbers or times, if it holds them. An ambiguous one is a `DataError`."""
    rows, values = split(cells)
    given = ~mask(pc.is_in(pc.ascii_lower(values), pa.array([*MISSING, "0000-00-00"], TEXT)))
    rows, values = rows[given], values.filter(given)
    if not len(values):
        return None
    kind, spelled = Kind.NUMBER, None
    if (read := has(values, r"\p{Nd}") & ~has(values, r"\p{Ll}{3}|#")).mean() >= _MOST:
        spelled = plain_numbers(values.filter(read), reading.get("separator"))
    if spelled is None:
        # A few cells are tried first, since the reader is slow on a long column of phrases.
        few = _sample(values, 50)
        if has(few, _DATE).mean() < _MOST / 2 or not any(map(_is_date, few.to_pylist())):
            return None
        times = seconds(values, reading)
        if (read := ~np.isnan(times)).mean() < _MOST:
            return None
        kind, spelled = Kind.TIME, values.filter(read)
        spelled = pc.if_else(has(spelled, r"^\d{4}-\d\d(-\d\d|$)"), spelled, iso(times[read]))
    elif _are_versions(name, values):
        return Typed(cells, Kind.CATEGORY)
    elif _TIME_NAME.search(name):
        counted = counted_seconds(measures(spelled, kind))
        if counted is not None and not np.isnan(counted).any():
            kind, spelled = Kind.TIME, iso(counted)
    words = values.filter(~read).unique().to_pylist()
    doubt = f"holds {kind}s, and also {listed(words, 5)}, which no < or > will match."
    values = pc.replace_with_mask(values, pa.array(read), spelled)
    return Typed(join(rows, values, len(cells)), kind, doubt if words else None)


def _is_date(cell: str) -> bool:
    try:
        return not np.isnan(seconds(pa.array([cell], TEXT), {})[0])
    except DataError:  # Alone, it could be either of two dates.
        return True


def _are_versions(name: str, values: pa.Array) -> bool:
    """Beside 1.9, the zero of 1.10 is no padding."""
    if is_amount(name) or "price" in name.casefold():
        return False
    return bool(has(values, r"^\d+\.[1-9]$").any() and has(values, r"^\d+\.[1-9]0$").any())


def _from_lists(cells: pa.Array) -> pa.Array:
    """Cells such as `["a", "b"]`, `['a', 'b']` or `{a,b}` with bars between their values."""

    def values(cell: str) -> str | None:
        if not re.match(_LIST, cell):
            return cell
        found = re.findall(r""""((?:\\.|[^"])*)"|'((?:\\.|[^'])*)'|([^,\s][^,]*)""", cell[1:-1])
        texts = (_unescaped(quoted) or other or bare.strip() for quoted, other, bare in found)
        return "|".join(text for text in texts if text not in ("", "null", "None", "NULL")) or None

    coded = cells.dictionary_encode()
    return pa.array(map(values, coded.dictionary.to_pylist()), TEXT).take(coded.indices)


def _unescaped(quoted: str) -> str:
    try:
        return json.loads(f'"{quoted}"').encode(errors="replace").decode()
    except ValueError:
        return quoted


def _tag_mark(name: str, sample: pa.Array) -> str | None:
    """The mark between tags: one whose pieces are short, and turn up in more than one place.

    So `Horror, Comedy` beside `Horror` is two tags, and `Acme, Inc.` or a sentence is one value.
    """
    for mark in ";,/":
        if has(sample, mark).sum() <= has(sample, r"\|").sum():
            continue
        several = re.search(r"(?i)tag|[^su]s$", name) or mark == ";"
        if not several and has(sample, rf"^\d+({mark}\d+)?$").all():  # such as the size 32/34
            continue
        rows, values = split(sample, mark)
        if not len(rows) or np.mean(pc.count_substring(values, " ").to_numpy()) > 2:
            continue
        sizes = np.bincount(rows)[rows]
        places = np.where(sizes > 1, np.arange(len(rows)) - np.searchsorted(rows, rows), -1)
        pieces = pd.Series(places).groupby(folded(values).dictionary_encode().indices.to_numpy())
        moving = pieces.transform("nunique").to_numpy()[sizes > 1] > 1
        recurring = 2 * pieces.ngroups <= len(rows) or len(sample) < 20
        if moving.sum() > len(moving) / 4 or (mark != "/" and several and recurring):
            return mark
    return None
