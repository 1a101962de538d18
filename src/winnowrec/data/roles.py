"""What each event means: which types are the goal, and which rows are no likes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.data.interactions import Role
from winnowrec.data.io.columns import is_amount, is_opinion, listed, plain_name

MAX_TYPES = 100
_BAD, _MANY_RATINGS = 0.4, 100

# Usual names of event types, as `_word` spells them. Of the goals, the first group found wins.
_GOALS = (
    "purchase purchased buy bought order ordered transaction sale sold pay paid payment "
    "conversion booking booked placeorder orderplaced ordercompleted completeorder",
    "checkout",
)
_USUAL = {
    Role.TAKEN: f"{_GOALS[0]} rate rated rating review reviewed",
    Role.INTEREST: "view viewed pv pageview detail detailview click clicked cart addtocart "
    "addcart basket addtobasket fav favorite favourite wishlist addtowishlist like liked "
    "share save bookmark checkout",
    Role.SHOWN: "impression impressed shown show display displayed exposure exposed served "
    "recommended skip skipped ignore ignored removefromcart removecart cartremove "
    "removefromwishlist unfavorite unfavourite unlike unliked",
    Role.REJECTED: "dislike disliked return returned refund refunded hide hidden reject rejected "
    "thumbsdown thumbdown downvote downvoted notinterested block blocked dismiss dismissed "
    "cancel cancelled canceled cancellation chargeback swipeleft report reported negative",
}
_ROLES = {word: role for role, words in _USUAL.items() for word in words.split()}


def _key(name: str) -> str:
    """What all spellings of one type share."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _word(name: str) -> str:
    """`Add to cart`, `purchases` and `item_returned` without their trimmings."""
    word = re.sub(r"[\W_]+", "", _key(name))
    bare = re.sub(r"^(item|product|order)(?=.{3})|(item|product|event)$", "", word)
    return next((w for w in (word, bare, bare.removesuffix("s")) if w in _ROLES), word)


def usual_role(name: str) -> Role | None:
    """What an event type of this name usually means, if the name is a usual one."""
    return _ROLES.get(_word(name))


def distinct_types(values: Sequence[str]) -> list[str]:
    """The sorted types among some values, in any letter case."""
    spelling = {_key(value): value.strip() for value in sorted(values)}
    return [spelling[key] for key in sorted(spelling) if key]


def positions_among(names: Iterable[str], types: Sequence[str]) -> np.ndarray:
    """The position of each name among `types`, in any letter case, or -1."""
    position = {_key(name): at for at, name in enumerate(types)}
    return np.array([position.get(_key(name), -1) for name in names], np.int8)


def choose_goal(
    where: str, types: Sequence[str], asked: Sequence[str], reading: Mapping[str, Any]
) -> list[str]:
    """The types that lists are to predict: those asked for, or else the obvious ones."""
    told = [] if "tables" in reading else list(reading["roles"])
    for name, names in (("--goal", asked), ("--role", told)):
        if ((at := positions_among(names, types)) < 0).any():
            raise SettingsError(
                f"{where} has no event of the type {listed([names[int(at.argmin())]])} ({name}). "
                f"Its types are {listed(types, MAX_TYPES)}."
            )
    if asked:
        return [types[at] for at in np.unique(positions_among(asked, types))]
    role, unknown = type_roles(types, reading)
    likes = [name for name, own in zip(types, role, strict=False) if own <= Role.INTEREST]
    for usual in _GOALS:
        if found := [name for name in likes if _word(name) in usual.split()]:
            return found
    if len(likes) > 1 or (unknown.any() and len(types) > 1):
        raise DataError(
            f"{where} has events of the types {listed(types, MAX_TYPES)}. Which should lists "
            "predict? Name it with --goal, once for each type. If these are not types of "
            "events, add --event-col ''."
        )
    return list(types) if unknown.any() else likes


def type_roles(types: Sequence[str], reading: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The role of each type and whether its meaning is unknown; last, of a row without a type.

    This is the one rule for every form of input. The goal is `TAKEN`, and so is a row without a
    type. Any other type has the role that the caller gave it, or else its usual one. One of
    unknown meaning is no like, as an impression is.
    """
    told = {_key(name): Role[role.upper()] for name, role in reading.get("roles", {}).items()}
    told |= {_key(name): Role.TAKEN for name in (*reading.get("goal", ()), "")}
    found = [told.get(_key(name), usual_role(name)) for name in (*types, "")]
    role = np.array([Role.SHOWN if role is None else role for role in found], np.int8)
    return role, np.array([role is None for role in found])


def bad_rating(where: str, name: str, rating: np.ndarray) -> float:
    """The highest rating that is a bad opinion: two fifths of the scale. 0 if there is no scale.

    A column that is not called a rating may count something. It is a scale only if it runs to
    between 3 and 10, and most of it lies in the upper part, as opinions do and counts do not.
    """
    given, named = rating[rating > 0], is_opinion(name)
    if not len(given) or (rating < 0).any() or (is_amount(name) and plain_name(name) != "score"):
        return 0.0
    top = float(np.quantile(given, 0.999, method="higher"))
    share = float((given <= _BAD * top).mean())
    if named and top <= 10 and share > 2 / 3 and len(given) >= _MANY_RATINGS:
        raise DataError(
            f"{where}: {share:.0%} of column {listed([name])} is {_BAD * top:g} or less, of "
            f"{top:g}. If those are bad opinions, add --min-rating with the lowest good one. If "
            "the column counts something, add --ratings likes."
        )
    is_scale = (named and top <= 10) or (share < 0.5 and (top <= 100 if named else 3 <= top <= 10))
    return _BAD * top if is_scale else 0.0


def apply_ratings(role: np.ndarray, rating: np.ndarray, reading: Mapping[str, Any]) -> np.ndarray:
    """Change the roles, in place, by the ratings. Returns the rows that their rating rejects.

    A log fills the rating of a view with 0, and gives a cart a quantity. Neither is an opinion.
    """
    min_rating, line = reading.get("min_rating"), reading.get("bad_rating", 0)
    taken, interest = role == Role.TAKEN, role == Role.INTEREST
    judged = taken | interest & (
        (rating < 0) if reading.get("amounts") else (rating != 0) & ~np.isnan(rating)
    )
    low = judged & (rating <= line if min_rating is None else rating < min_rating)
    role[judged] = Role.TAKEN
    role[low] = Role.REJECTED
    return low
