"""What is known of each item now: how many users took it lately, its age and its ratings."""

from itertools import pairwise

import numpy as np

from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.history import halved, steps_back
from winnowrec.recommender.features.scales import Scales

HALF_LIVES = (1 / 64, 1 / 16, 1 / 4, 1, 4)
"""In periods."""
FEATURES = (
    "users",
    *(f"users, half-life {half_life:g}" for half_life in HALF_LIVES),
    "light users lately",
    "newcomers lately",
    "newcomers",
    "last in histories",
    "late in histories",
    "age",
    "rating",
    "goal",
    "goal lately",
    "repeats",
    "users, curved",
    "users lately, curved",
    "regulars just now",
    "just released",
)
"""A model file stores a weight for each, in this order. Add new ones at the end."""
FADING = {f"users, half-life {half_life:g}": half_life for half_life in HALF_LIVES}
"""The half-life of each count that fades."""
FADING |= {"light users lately": 1 / 2, "newcomers lately": 1 / 2, "newcomers": 4}
FADING |= {"goal lately": 1, "regulars just now": 1 / 128}
_CURVED = {"users, curved": "users", "users lately, curved": "users, half-life 1"}
NO_COUNTS = ("age", "rating", "just released", *_CURVED)
LATELY = 0.05
"""The share of all events that "popular lately" looks at."""
AGE, RATING = map(FEATURES.index, ("age", "rating"))
_BLOCK = 1 << 20  # events counted at a time
_YOUNG, _NEWBORN = 1 / 16, 1 / 512  # periods, below which ages count as alike: usually, and at once
_AT_ONCE = 4  # items; a regular who has just taken more shares their say among them


def item_features(events: Interactions, scales: Scales) -> np.ndarray:
    """Items by `FEATURES`. Counts are logarithms, and the rating is a mean percentile."""
    sums = np.zeros((len(FEATURES), events.n_items), np.float32)
    ages, rated = np.zeros((2, events.n_items), np.float32)
    viewed = bool((events.liked & (events.column("role") != Role.TAKEN)).any())
    users = np.unique(events.indptr.searchsorted(np.arange(0, len(events), _BLOCK)))
    for first, last in pairwise([*users, events.shape[0]]):
        some = events if len(users) == 1 else events.of_users(np.arange(first, last))
        _add_counts(sums, ages, rated, some, scales, viewed)
    rating = sums[RATING] / (rated + 3)
    sums[RATING] = 0
    np.log1p(sums, out=sums)[RATING] = rating
    if scales.timed:
        sums[AGE] = age_feature(ages)
    return with_derived(np.ascontiguousarray(sums.T))


def _add_counts(
    sums: np.ndarray,
    released: np.ndarray,
    rated: np.ndarray,
    events: Interactions,
    scales: Scales,
    viewed: bool,
) -> None:
    """Add some users' share of each feature's sum, and of the items' ages and counts of ratings.

    The goal is counted apart only in a log where some items were merely `viewed`.
    """
    likes = events.select(events.liked)
    last = np.roll(likes.first_of_pair, -1)  # a user counts once for an item, at their latest like
    every_age = scales.age(events)
    user, ages = likes.user[last], every_age[events.liked]

    item, weight, latest = likes.item[last].astype(np.intp), likes.weight[last], ages[last]

    def put(name: str, counts: np.ndarray | float, of: np.ndarray | None = None) -> None:
        at, own = (item, weight) if of is None else (likes.item[of], likes.weight[of])
        sums[FEATURES.index(name)] += np.bincount(at, counts * own, events.n_items)

    def faded(name: str) -> np.ndarray:
        return halved(latest, FADING[name])

    put("users", 1)
    if scales.timed:
        for name in FEATURES[1 : 1 + len(HALF_LIVES)]:
            put(name, faded(name))
        lately, now = faded("light users lately"), faded("regulars just now")
        put("light users lately", lately / np.sqrt(1 + np.bincount(user, lately)[user]))
        joined = np.zeros(events.shape[0], np.float32)
        np.maximum.at(joined, likes.user, ages)
        np.maximum.at(released, events.item, every_age)  # A bad rating dates it too.
        tenure = joined[user] - latest
        for name in ("newcomers lately", "newcomers"):
            put(name, halved(tenure, 1 / 2) * faded(name))
        now /= np.maximum(np.bincount(user, now)[user] / _AT_ONCE, 1)
        put("regulars just now", now * (1 - halved(tenure, _YOUNG)))
    if scales.timed or "order" in events.columns:
        steps = steps_back(likes)[last]
        put("last in histories", halved(steps, 1))
        put("late in histories", halved(steps, 4))
    if (graded := ~np.isnan(rating := scales.grade(events))).any():
        at, own = events.item[graded], events.weight[graded]
        sums[RATING] += np.bincount(at, rating[graded] * own, events.n_items)
        rated += np.bincount(at, own, events.n_items)
    if viewed:
        taken = likes.column("role") == Role.TAKEN
        put("goal", 1, taken)
        put("goal lately", halved(ages[taken], FADING["goal lately"]), taken)
    if not last.all():
        put("repeats", 1, ~last)


def age_feature(ages: np.ndarray) -> np.ndarray:
    return np.log(ages.clip(0, 10) + _YOUNG)


def ages_of(table: np.ndarray) -> np.ndarray:
    """The items' ages in periods, from their features."""
    return np.maximum(np.exp(table[:, AGE], dtype=np.float64) - _YOUNG, 0)


def with_derived(table: np.ndarray) -> np.ndarray:
    """The table, with the features that follow from others filled in place.

    The curved ones let the worth of one more user rise or level off: they are squares that
    straighten out. An item that is only minutes old has had no time to gather users, which "just
    released" makes up for. It takes a regular, so that new accounts cannot plant such items.
    """
    for name, source in _CURVED.items():
        logs = table[:, FEATURES.index(source)]
        table[:, FEATURES.index(name)] = logs**2 / (4 + logs / 2)
    vouched = np.minimum(2 * np.expm1(table[:, FEATURES.index("regulars just now")]), 1)
    some, released = np.flatnonzero(vouched), table[:, FEATURES.index("just released")]
    ages, released[:] = ages_of(table[some]), 0
    released[some] = vouched[some] * np.log((ages + _YOUNG) / (ages + _NEWBORN))
    return table


def item_scale(features: np.ndarray, trend: np.ndarray) -> np.ndarray:
    """`exp(features @ trend)`, where the last entry of `trend` is a constant."""
    exponent = features[:, : len(trend) - 1] @ trend[:-1] + trend[-1]
    return np.exp(exponent.clip(-40, 40)).astype(np.float32)


def users_lately(events: Interactions) -> np.ndarray:
    """Each item's users among the latest `LATELY` of the likes, or among all without times."""
    recent = liked = events.liked
    if events.time is not None and len(times := events.time[liked & ~np.isnan(events.time)]):
        recent = liked & (events.time >= np.quantile(times, 1 - LATELY, method="lower"))
    pairs = events.heaviest(recent)
    return np.bincount(pairs.indices, pairs.data, events.n_items).astype(np.float32)
