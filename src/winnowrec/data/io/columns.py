"""Which column of a table plays which part."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

from winnowrec.core.errors import DataError, SettingsError

FORMATS = ("csv", "tsv", "parquet", "jsonl", "adjacency", "no-header")

# The usual names for each part, best first, as `plain_name` spells them.
_USER = ("user uid", "customer visitor reviewer")
_ITEM = ("item iid", "product movie book artist business article track song")
_USUAL: dict[str, dict[str, tuple[str, ...]]] = {
    "events": {
        "user": (*_USER, "source"),
        "item": (*_ITEM, "target"),
        "rating": ("rating", "stars", "label liked", "weight", "score", "value", "count plays"),
        "time": ("timestamp", "datetime", "date", "time", "ts createdat eventtime"),
    },
    "social": {
        "user": ("user uid", "follower trustor truster", "source src from"),
        "friend": ("friend", "followee followed trustee", "target dst to"),
        "rating": ("trust", "weight", "rating"),
    },
    "user": {"user": (_USER[0], "id")},
    "item": {"item": (_ITEM[0], "id")},
}


@dataclass(frozen=True)
class Options:
    """The caller's word on how to read a table. A column is a name, or a number from 1."""

    user_col: str | None = None
    item_col: str | None = None
    rating_col: str | None = None
    time_col: str | None = None
    social_user_col: str | None = None
    friend_col: str | None = None
    format: str | None = None
    min_rating: float | None = None
    event_col: str | None = None
    order_col: str | None = None
    sep: str | None = None
    encoding: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise SettingsError(f"--format is one of {', '.join(FORMATS)}; not {self.format!r}.")

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """The options among a function's keyword arguments, given as its `locals()`."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def column(self, kind: str, part: str) -> str | None:
        """The column that the caller named for a part, if any."""
        chosen = getattr(self, _option(kind, part), None)
        return None if chosen is None else str(chosen)


def _option(kind: str, part: str) -> str:
    return f"social_{part}_col" if kind == "social" and part != "friend" else f"{part}_col"


def flag(kind: str, part: str) -> str:
    """The flag that names a part's column."""
    return "--" + _option(kind, part).replace("_", "-")


def id_parts(kind: str) -> list[str]:
    """The parts that a table of this kind must have."""
    if kind not in _USUAL:
        raise SettingsError(f"A table's kind is one of {', '.join(_USUAL)}; not {kind!r}.")
    return list(_USUAL[kind])[:2]


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`userID`, `User ID` and RecBole's `user_id:token` all become `user`."""
    name = re.sub(r"[\W_]+", "", re.sub(r":(token|float)$|\(.*\)|\[.*\]", "", name.casefold()))
    return name if name in ("id", "uid", "iid") else name.removesuffix("id")


def candidates(names: Sequence[str], kind: str, part: str, options: Options) -> list[int]:
    """The positions of the columns whose names fit a part equally well."""
    chosen = options.column(kind, part)
    if chosen is not None:
        exact = [i for i, name in enumerate(names) if name == chosen]
        return exact or [i for i, name in enumerate(names) if name.casefold() == chosen.casefold()]
    for usual in _USUAL[kind][part]:
        if found := [i for i, name in enumerate(names) if plain_name(name) in usual.split()]:
            return found
    return []


def assign(
    where: str, names: Sequence[str], kind: str, options: Options
) -> tuple[dict[str, int], str | None]:
    """The position of each part's column, and what is wrong with the time column, if anything."""
    parts: dict[str, int] = {}
    time_problem = None
    named = {options.column(kind, part) for part in _USUAL[kind]}
    for part in _USUAL[kind]:
        chosen = options.column(kind, part)
        if chosen == "" and part not in id_parts(kind):
            continue
        found = candidates(names, kind, part, options)
        if chosen is None:
            found = [i for i in found if names[i] not in named and i not in parts.values()]
        elif not found and chosen.isdecimal() and 1 <= int(chosen) <= len(names):
            found = [int(chosen) - 1]
        if len(found) > 1:
            rivals = " or ".join(repr(names[i]) for i in found)
            problem = f"{where}: the {part} column could be {rivals}."
            if kind != "social" or part != "rating":
                problem += f" Choose with {flag(kind, part)}, by name or number."
            if part != "time":
                raise DataError(problem)
            time_problem = problem
        elif found and found[0] in parts.values():
            raise SettingsError(f"{where}: column {names[found[0]]!r} is named for two parts.")
        elif found:
            parts[part] = found[0]
        elif chosen is not None:
            raise DataError(
                f"{where} has no column {chosen!r} ({flag(kind, part)}). It has {listed(names)}."
            )
    if missing := [part for part in id_parts(kind) if part not in parts]:
        raise DataError(
            f"{where}: found no {' or '.join(missing)} column among {listed(names)}. "
            f"Say which with {' and '.join(flag(kind, part) for part in missing)}."
        )
    return parts, time_problem


def default_names(width: int, kind: str, options: Options, rated: bool) -> list[str]:
    """Names for a table without a header: the ids, a rating if `rated`, then column numbers."""
    names = [str(number) for number in range(1, width + 1)]
    usual = [*id_parts(kind), "rating"] if rated else id_parts(kind)
    named = {options.column(kind, part) for part in _USUAL[kind]}
    for position, part in enumerate(usual[:width]):
        if options.column(kind, part) is None and names[position] not in named:
            names[position] = part
    return names


def listed(cells: Sequence[object]) -> str:
    """A few cells, short enough for a message."""
    shown = [repr(str(c) if len(str(c)) <= 40 else str(c)[:37] + "...") for c in cells[:12]]
    return ", ".join(shown) + (", ..." if len(cells) > 12 else "")
