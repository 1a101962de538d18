"""What is known of each item now: how many users took it lately, its age and its ratings."""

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
)
"""A model file stores a weight for each, in this order. Add new ones at the end."""
CURVED = {"users, curved": "users", "users lately, curved": "users, half-life 1"}
LATELY = 0.05
"""The share of all events that "popular lately" looks at."""


def item_features(events: Interactions, scales: Scales) -> np.ndarray:
    """Items by `FEATURES`. Counts are logarithms, and the rating is a mean percentile."""
    table = np.zeros((events.n_items, len(FEATURES)), np.float32)
    likes = events.select(events.liked)
    last = np.roll(likes.first_of_pair, -1)  # a user counts once for an item, at their latest like
    every_age = scales.age(events)
    user, ages = likes.user[last], every_age[events.liked]

    def put(name: str, counts: np.ndarray | float, of: np.ndarray = last) -> None:
        sums = np.bincount(likes.item[of], counts * likes.weight[of], events.n_items)
        table[:, FEATURES.index(name)] = np.log1p(sums)

    put("users", 1)
    if scales.timed:
        for half_life in HALF_LIVES:
            put(f"users, half-life {half_life:g}", halved(ages[last], half_life))
        lately = halved(ages[last], 1 / 2)
        put("light users lately", lately / np.sqrt(1 + np.bincount(user, lately)[user]))
        joined, released = (
            np.zeros(events.shape[0], np.float32),
            np.zeros(events.n_items, np.float32),
        )
        np.maximum.at(joined, likes.user, ages)
        np.maximum.at(released, events.item, every_age)  # A bad rating dates it too.
        new = halved(joined[user] - ages[last], 1 / 2)
        put("newcomers lately", new * lately)
        put("newcomers", new * halved(ages[last], 4))
        table[:, FEATURES.index("age")] = np.log(np.minimum(released, 10) + 1 / 16)
    if scales.timed or "order" in events.columns:
        steps = steps_back(likes)[last]
        put("last in histories", halved(steps, 1))
        put("late in histories", halved(steps, 4))
    if (rated := ~np.isnan(rating := scales.grade(events))).any():
        item, weight = events.item[rated], events.weight[rated]
        sums, counts = (
            np.bincount(item, w, events.n_items) for w in (rating[rated] * weight, weight)
        )
        table[:, FEATURES.index("rating")] = sums / (counts + 3)
    if not (taken := likes.column("role") == Role.TAKEN).all():
        put("goal", 1, taken)
        put("goal lately", halved(ages[taken], 1), taken)
    if not last.all():
        put("repeats", 1, ~last)
    return with_curves(table)


def with_curves(table: np.ndarray) -> np.ndarray:
    """The table, with its `CURVED` features filled in place from their sources.

    They let the worth of one more user rise or level off. They are squares that straighten out.
    """
    for name, source in CURVED.items():
        logs = table[:, FEATURES.index(source)]
        table[:, FEATURES.index(name)] = logs**2 / (4 + logs / 2)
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
