"""Which column of a table plays which part."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypedDict

from winnowrec.core.errors import DataError, SettingsError

FORMATS = ("csv", "tsv", "parquet", "jsonl", "adjacency", "no-header", "unquoted")

# The usual names for each part, best first, as `plain_name` spells them.
_USER = ("user uid", "customer visitor reviewer", "username client shopper")
_ITEM = (
    "item iid",
    "product movie book artist business article track song",
    "asin sku stockcode itemcode productcode",
    "parentasin",
)
_AMOUNTS = "weight score count plays playcount quantity qty"
_ORDERS = "order ordernumber orderno invoice invoiceno invoicenumber transaction cart"
_SIGNALS = (
    r"dwell.*|scroll(depth|percent.*)?|hours|(watch|play|read)(time|ratio)|.+(watched|played)"
)
_USUAL: dict[str, dict[str, tuple[str, ...]]] = {
    "events": {
        "user": _USER,
        "item": _ITEM,
        "rating": (
            "rating",
            "stars overall starrating bookrating userrating",
            "label liked",
            _AMOUNTS,
        ),
        "time": (
            "timestamp",
            "datetime",
            "date",
            "time",
            "ts createdat eventtime",
            "unixreviewtime unixtime unixtimestamp eventtimestamp timestampms occurredat",
            "invoicedate orderdate purchasedate transactiondate eventdate reviewdate",
            "reviewtime ordertime purchasetime purchasedat orderedat ratedat tdat",
        ),
        "event": (
            "eventtype",
            "event eventname",
            "actiontype behaviortype behaviourtype interactiontype activitytype",
            "action behavior behaviour interaction activity",
            "type",
        ),
        "order": (),
        "session": ("session", "usersession", "visit", "basket", *_ORDERS.split()),
    },
    "social": {
        "user": ("user uid", "follower trustor truster", "source src from fromnode"),
        "friend": ("friend", "followee followed trustee", "target dst to tonode"),
        "rating": ("trust", "weight", "rating"),
    },
    "user": {"user": (_USER[0], "id", *_USER[1:])},
    "item": {"item": (_ITEM[0], "id", *_ITEM[1:])},
    "items": {"item": (_ITEM[0], "id", *_ITEM[1:])},
    "users": {"user": (_USER[0], "id", *_USER[1:])},
}
OF_ATTRIBUTES = ("items", "users")
"""The kinds of table that have a column of ids, and any others."""


class ReadOptions(TypedDict, total=False):
    """The keywords that say how to read a table. A column is a name, a number from 1, or "".

    Attributes:
        user_col: The user column.
        item_col: The item column.
        rating_col: The column of ratings or quantities.
        time_col: The time column.
        event_col: The column of event types, such as view and purchase.
        order_col: A column of numbers that orders each user's rows, where there is no clock.
        session_col: The column that names each row's session or basket.
        signal_col: A column of numbers that say how strong an event was, such as dwell time, or a
            list of such. More must mean stronger.
        social_user_col: The social table's user column.
        friend_col: The social table's friend column.
        items_id_col: The items table's column of ids.
        available_col: The items table's column that says whether an item is in stock.
        format: "csv", "tsv", "parquet", "jsonl", "adjacency", "no-header" or "unquoted".
        sep: The separator of a text file.
        encoding: The encoding of a text file that is not UTF-8.
        date_format: The form of the dates, as for `strptime`.
        min_rating: Rows rated below this are rejections, not likes.
        ratings: "likes" counts every positive rating as a like, as the papers' protocols do. By
            default, one in the lowest two fifths of its scale is a rejection.
        role: What an event type means, as in "preview=interest", or a list of such. The roles are
            taken, interest, shown and rejected.
    """

    user_col: str | None
    item_col: str | None
    rating_col: str | None
    time_col: str | None
    event_col: str | None
    order_col: str | None
    session_col: str | None
    signal_col: str | Sequence[str] | None
    social_user_col: str | None
    friend_col: str | None
    items_id_col: str | None
    available_col: str | None
    format: str | None
    sep: str | None
    encoding: str | None
    date_format: str | None
    min_rating: float | None
    ratings: str | None
    role: str | Sequence[str] | None


@dataclass(frozen=True)
class Options:
    """`ReadOptions` once checked, with the goal and with what earlier tables have settled."""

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
    signal_col: str | Sequence[str] | None = None
    sep: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    ratings: str | None = None
    role: str | Sequence[str] | None = None
    goal: str | Sequence[str] | None = None
    items_id_col: str | None = None
    available_col: str | None = None
    session_col: str | None = None
    earlier: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """How an earlier table was read: a `Dataset.reading`. It decides what the fields leave open."""

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise SettingsError(f"--format is one of {', '.join(FORMATS)}; not {self.format!r}.")
        if self.min_rating is not None and not math.isfinite(self.min_rating):
            raise SettingsError(f"--min-rating must be a finite number, not {self.min_rating}.")
        if self.ratings not in (None, "likes"):
            raise SettingsError(f"--ratings can only be likes, not {self.ratings!r}.")
        if self.date_format is not None and "%" not in self.date_format:
            raise SettingsError(
                f"--date-format is written as for strptime, such as %d/%m/%Y; "
                f"not {self.date_format!r}."
            )
        if self.sep is not None and (not self.sep or re.search(r'["\r\n\0]', self.sep)):
            raise SettingsError(f"--sep cannot be {self.sep!r}.")
        for text in _several(self.role):
            if not re.fullmatch(r".+=(taken|interest|shown|rejected)", text):
                raise SettingsError(
                    f"--role is TYPE=taken, interest, shown or rejected; not {text!r}."
                )
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise SettingsError(
                f"--encoding is a name such as latin-1, cp1252 or utf-16; not {self.encoding!r}."
            ) from None

    @classmethod
    def of(cls, keywords: ReadOptions) -> "Options":
        """The options that a function was given as keywords. Any other keyword is an error."""
        if unknown := keywords.keys() - ReadOptions.__annotations__.keys():
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
        return cls(**keywords)

    @property
    def separator(self) -> str | None:
        """`sep`, in which a tab or a space may be spelled out."""
        return {"\\t": "\t", "tab": "\t", "space": " ", "\\s+": " "}.get(self.sep or "", self.sep)

    @property
    def goals(self) -> list[str]:
        """The event types that the caller named."""
        return _several(self.goal)

    @property
    def rules(self) -> dict[str, Any]:
        """How values are read: the earlier reading, with what these options change in it."""
        given = {name: getattr(self, name) for name in ("format", "encoding", "date_format")}
        given["sep"] = self.separator
        given |= {"items_id_col": self.items_id_col, "available_col": self.available_col}
        given["min_rating"] = None if self.min_rating is None else float(self.min_rating)
        given["bad_rating"] = 0.0 if self.ratings else None
        rules = {"event_types": [], "goal": [], "min_rating": None, **self.earlier}
        rules |= {name: value for name, value in given.items() if value is not None}
        told = dict(text.rpartition("=")[::2] for text in _several(self.role))
        return rules | {"roles": self.earlier.get("roles", {}) | told}

    def after(self, reading: Mapping[str, Any] | None) -> "Options":
        """These options, falling back on how an earlier table was read."""
        return replace(self, earlier=reading) if reading else self

    def beside(self) -> "Options":
        """The options for a table that comes with the events, and may be in another form."""
        form = {"sep": self.separator, "encoding": self.encoding}
        form["format"] = self.format if self.format == "unquoted" else None
        earlier = {**self.earlier, **{name: v for name, v in form.items() if v is not None}}
        form_of_both = self.format if self.format == "no-header" else None
        return replace(self, format=form_of_both, sep=None, encoding=None, earlier=earlier)

    def column(self, kind: str, part: str) -> str | None:
        """The column that the caller named for a part, if any."""
        chosen = getattr(self, _option(kind, part), None)
        return None if chosen is None else str(chosen)

    def recalled(self, kind: str) -> Mapping[str, Any]:
        """The earlier table of this kind: its `names`, `header`, and each part's position."""
        return self.earlier.get("tables", {}).get(kind, {})

    def recalled_name(self, kind: str, part: str) -> str | None:
        """The name that a part's column had in the earlier table, if that had a header."""
        if kind == "items" and self.earlier.get("items_id_col"):
            return str(self.earlier["items_id_col"])
        table = self.recalled("social" if kind == "social" else "events")
        if not table.get("header") or part not in table["parts"]:
            return self.item_col if kind == "items" else None
        return table["names"][table["parts"][part]]


def _several(given: str | Sequence[str] | None) -> list[str]:
    return [str(given)] if isinstance(given, str | int) else list(map(str, given or ()))


def _option(kind: str, part: str) -> str:
    if kind == "items":
        return "items_id_col"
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


def is_amount(name: str) -> bool:
    """Whether a rating column of this name counts something, as `Quantity` does."""
    return plain_name(name) in f"{_AMOUNTS} value amount price".split()


def is_opinion(name: str) -> bool:
    """Whether a rating column of this name holds opinions, as `Stars` does."""
    return plain_name(name) in " ".join(_USUAL["events"]["rating"][:2]).split()


def _named(names: Sequence[str], name: str) -> list[int]:
    exact = [i for i, other in enumerate(names) if other == name]
    return exact or [i for i, other in enumerate(names) if other.casefold() == name.casefold()]


def candidates(names: Sequence[str], kind: str, part: str, options: Options) -> list[int]:
    """The positions of the columns whose names fit a part equally well."""
    chosen = options.column(kind, part)
    if chosen is not None:
        return _named(names, chosen)
    if (recalled := options.recalled_name(kind, part)) and (found := _named(names, recalled)):
        return found
    also = ""
    if part == "order" and part in options.recalled(kind).get("parts", ()):
        also = "order"
    if part == "rating" and options.min_rating is not None:
        also = "value"  # too vague a name to be taken unasked
    return next(filter(None, usual_columns(names, kind, part, also)), [])


def usual_columns(names: Sequence[str], kind: str, part: str, also: str = "") -> list[list[int]]:
    """The positions of the columns in each group of a part's usual names, best first."""
    # `event_id` numbers the events, and is not their type. A bare `order` or `cart` is no id.
    other = {"event": r"(?i)id\W*$", "session": r"(?i)^\W*(order|cart|transaction)\W*$"}.get(part)
    plain = ["" if other and re.search(other, name) else plain_name(name) for name in names]
    groups = (usual.split() for usual in (*_USUAL[kind][part], also))
    return [[at for at, name in enumerate(plain) if name in group] for group in groups]


def assign(where: str, names: Sequence[str], kind: str, options: Options) -> dict[str, int]:
    """The position of each part's column."""
    ids = id_parts(kind)
    if len(names) == len(ids) == 1:
        return {ids[0]: 0}

    def advice(*parts: str) -> str:
        if len(ids) == 1 and kind != "items":
            return f"Name the column of ids {ids[0]!r}."
        if (kind, *parts) == ("social", "rating"):
            return "Keep only one of them."
        return f"Choose with {' and '.join(flag(kind, part) for part in parts)}, by name or number."

    parts: dict[str, int] = {}
    named = {options.column(kind, part) for part in _USUAL[kind]} | {*_several(options.signal_col)}
    for part in _USUAL[kind]:
        chosen = options.column(kind, part)
        if chosen == "" and part not in ids:
            continue
        found = candidates(names, kind, part, options)
        if chosen is None:
            found = [i for i in found if names[i] not in named and i not in parts.values()]
            found = _as_before(where, names, found, kind, part, options)
        elif not found and chosen.isdecimal() and 1 <= int(chosen) <= len(names):
            found = [int(chosen) - 1]
        if len(found) > 1:
            rivals = " or ".join(repr(names[i]) for i in found)
            raise DataError(f"{where}: the {part} column could be {rivals}. {advice(part)}")
        if found and found[0] in parts.values():
            raise SettingsError(f"{where}: column {names[found[0]]!r} is named for two parts.")
        if found:
            parts[part] = found[0]
        elif chosen is not None:
            raise DataError(
                f"{where} has no column {chosen!r} ({flag(kind, part)}). It has {listed(names)}."
            )
    if "user" not in parts and _sessions_are_users(names, parts, options):
        parts = {"user": parts.pop("session"), **parts}
    if missing := [part for part in ids if part not in parts]:
        what = " or ".join(missing)
        raise DataError(
            f"{where}: found no {what} column among {listed(names)}. {advice(*missing)}"
        )
    return parts


def _sessions_are_users(names: Sequence[str], parts: Mapping[str, int], options: Options) -> bool:
    """For a table without a user column. A column that is left over may be the real users."""
    if "session" not in parts:
        return False
    name = names[parts["session"]]
    if options.recalled("events"):
        return name == options.recalled_name("events", "user")
    return options.session_col is not None or len(parts) == len(names)


def signal_columns(
    where: str, names: Sequence[str], unused: Sequence[int], options: Options
) -> dict[str, int]:
    """The position of each signal: those named, those of the earlier table, or the usual ones."""
    asked, recalled = _several(options.signal_col), options.earlier.get("signals")
    if not asked and recalled is None and "tables" not in options.earlier:
        return {names[at]: at for at in unused if re.fullmatch(_SIGNALS, plain_name(names[at]))}
    found = {}
    for name in filter(None, asked or recalled or ()):
        at = _named(names, name) or ([int(name) - 1] if name.isdecimal() else [])
        if at and at[0] in unused:
            own = _named(recalled or (), names[at[0]])
            found[recalled[own[0]] if recalled and own else names[at[0]]] = at[0]
        elif asked:
            raise DataError(
                f"{where} has no free column {name!r} (--signal-col). It has {listed(names)}."
            )
    return found


def _as_before(
    where: str, names: Sequence[str], found: list[int], kind: str, part: str, options: Options
) -> list[int]:
    """The candidates, without those that played another part, or none, in the earlier table."""
    table = options.recalled(kind)
    if not table.get("header"):
        return found
    own = options.recalled_name(kind, part)
    others = {name.casefold() for name in table["names"]} - {(own or "").casefold()}
    kept = [i for i in found if names[i].casefold() not in others]
    if found and not kept and part in id_parts(kind):
        raise DataError(
            f"{where} has no column {own!r}, from which the model took its {part}s. Its "
            f"{names[found[0]]!r} held something else then. Name the column with "
            f"{flag(kind, part)}."
        )
    return kept


def may_be_an_id(name: str) -> bool:
    """Whether a usual name is also a plain word, as `book` is and `bookId` is not."""
    return name.casefold() in f"{_USER[1]} {_USER[2]} {_ITEM[1]}".split()


def listed(cells: Sequence[object], most: int = 12) -> str:
    """A few cells, short enough for a message."""
    shown = [repr(str(c) if len(str(c)) <= 40 else str(c)[:37] + "...") for c in cells[:most]]
    return ", ".join(shown) + (", ..." if len(cells) > most else "")
