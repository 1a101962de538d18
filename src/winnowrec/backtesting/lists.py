"""What the lists look like: a few users' own, and how all of them spread over the catalogue."""

from typing import NamedTuple

import numpy as np

from winnowrec.data import Dataset
from winnowrec.evaluation.rows import ScoredRows
from winnowrec.recommender import Recommender

BANDS = ("top 1% of items", "next 9%", "next 40%", "bottom half", "not in training")
_BAND_ENDS = (0.01, 0.1, 0.5)
_USERS, _ITEMS = 6, 6


class Shown(NamedTuple):
    name: str
    hit: bool = False
    """Whether the user took the item in the period."""


class Sample(NamedTuple):
    """One user's latest items, each model's list for them, and what they took next."""

    user: str
    recent: list[Shown]
    lists: dict[str, list[Shown]]
    taken: list[Shown]
    taken_count: int


def spread(model: Recommender, counts: np.ndarray) -> np.ndarray:
    """The share of these counts that falls in each of `BANDS`, by the items' training users."""
    users = np.bincount(model.graphs.seen.indices, minlength=len(counts))
    ends = np.ceil(np.count_nonzero(users) * np.array([*_BAND_ENDS, 1]))
    band = np.searchsorted(ends, np.arange(len(users)), "right")
    shares = np.bincount(band, counts[np.argsort(-users, kind="stable")], len(BANDS))
    return shares / max(1, counts.sum())


def samples(
    name: str, model: Recommender, past: Dataset, rows: ScoredRows, k: int
) -> dict[str, Sample]:
    """A few known users by id. They are drawn at random, and are the same for every model."""
    found = {}
    for row in np.random.default_rng(0).permutation(rows.known)[:_USERS]:
        user = str(rows.ids[row])
        wanted = model.items.labels[rows.wanted[[row]].indices].tolist()
        best, _ = model.engine.recommend(rows.request(model, slice(row, row + 1), min(k, _ITEMS)))
        listed = model.items.labels[best.item]
        lists = {name: [Shown(_title(past, item), item in wanted) for item in listed]}
        taken = [Shown(_title(past, item)) for item in wanted[:_ITEMS]]
        found[user] = Sample(user, _recent(past, user), lists, taken, len(wanted))
    return found


def _recent(past: Dataset, user: str) -> list[Shown]:
    """The user's latest distinct items, the newest first, each with its latest event type."""
    events = past.events.of_users(past.users.find([user]))
    events = events.select(events.liked)
    order = np.lexsort((events.column("order"), events.column("time")))
    latest = np.sort(np.unique(events.item[order[::-1]], return_index=True)[1])[:_ITEMS]
    types = [f" ({kind})" for kind in past.event_types] + [""]  # -1 is no type
    return [
        Shown(_title(past, past.items.labels[events.item[at]]) + types[events.column("event")[at]])
        for at in order[::-1][latest]
    ]


def _title(data: Dataset, item: str) -> str:
    if (catalogue := data.catalogue) is None or catalogue.title is None:
        return item
    return str(catalogue.cells(catalogue.title, catalogue.ids.find([item]))[0].as_py() or item)
