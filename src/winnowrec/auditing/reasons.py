"""The evidence on each edge, in plain words."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from winnowrec.cleanness.features import EXACT_UP_TO
from winnowrec.cleanness.scores import (
    MIN_USER_EDGES,
    SUSPECT_FROM,
    NoiseEstimate,
)

NOT_JUDGED = "Unknown: the table is too small, or has too little pattern, to judge by"
WEAK = "Fits weakly, but not so badly as to be suspect"
BOT = "The account as a whole looks like a bot: its items follow no taste"
_RARE_SHARE = 0.1  # the items called rare make up at most this share of the interactions


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def interaction_reasons(judged: NoiseEstimate) -> pd.Categorical:
    if not (counts := judged.evidence):
        return _sentences([(judged.unknown, NOT_JUDGED)])
    items, users = counts["user_others"], counts["item_others"]
    friends = counts.get("friends", np.zeros_like(items))
    alone = (counts.get("friends_with_item", friends) == 0) & (friends <= EXACT_UP_TO)
    rare = users < np.quantile(users, _RARE_SHARE)

    def misfit(items: int, few_users: int, friends: int) -> str:
        text = f"Fits the user's {items:,} other items no better than a random pick"
        if few_users:
            text += f"; the item is rare ({few_users:,} other users)"
        if friends:
            text += f"; no friend has it ({counted(friends, 'friend')})"
        return text

    return _sentences(
        [
            (judged.by_bot >= SUSPECT_FROM, BOT),
            (items < MIN_USER_EDGES, "Unknown: the user has too few other items"),
            (judged.unknown, "Unknown: the item has too few other users"),
            (judged.score >= 0.5, "Fits the user's other items"),
            (~judged.suspect, WEAK),
        ],
        misfit,
        (items, users * rare, friends * alone),
    )


def tie_reasons(judged: NoiseEstimate) -> pd.Categorical:
    if not (counts := judged.evidence):
        return _sentences([(judged.unknown, NOT_JUDGED)])

    def exact(name: str, ends: str) -> np.ndarray:
        longest = np.maximum(counts[f"user_{ends}"], counts[f"friend_{ends}"])
        return np.where(longest < EXACT_UP_TO, counts[name], -1)

    def misfit(friends: int, items: int) -> str:
        found = [counted(n, noun) for n, noun in ((friends, "friend"), (items, "item")) if n >= 0]
        return "No closer than two strangers" + bool(found) * f": {' and '.join(found)} in common"

    return _sentences(
        [
            (judged.unknown, "Unknown: one of the two has too few other friends and items"),
            (judged.score >= 0.5, "Fits their other friends and items"),
            (~judged.suspect, WEAK),
        ],
        misfit,
        (exact("common_friends", "others"), exact("shared_items", "items")),
    )


def _sentences(
    cases: list[tuple[np.ndarray, str]],
    describe: Callable[..., str] = str,
    counts: tuple[np.ndarray, ...] = (),
) -> pd.Categorical:
    """The text of each edge's first true case, or else `describe` of its counts.

    Each distinct sentence is built, and stored, once.
    """
    masks, texts = [mask for mask, _ in cases], [text for _, text in cases]
    codes = np.select(masks, np.arange(len(cases), dtype=np.int32), -1)
    if (rest := codes < 0).any():
        found, distinct = pd.MultiIndex.from_arrays([c[rest] for c in counts]).factorize()
        codes[rest] = len(texts) + found
        texts += [describe(*values) for values in distinct]
    return pd.Categorical.from_codes(codes, pd.Index(texts))
