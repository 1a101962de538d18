"""Replaying a period in steps, through the live model that a server would use."""

import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from winnowrec.backtesting.lists import spread
from winnowrec.backtesting.page import RULE
from winnowrec.backtesting.result import PeriodResult
from winnowrec.core.errors import SettingsError, WinnowWarning
from winnowrec.core.metrics import Lists, hit_table, ranking_metrics
from winnowrec.core.sparse import entry_rows, ones_at, row_counts
from winnowrec.data import Dataset, Interactions, Role
from winnowrec.data.pairs import Pairs
from winnowrec.live import Live
from winnowrec.recommender import Bias, Recommender, Scorer
from winnowrec.recommender.changes.updating import with_rows
from winnowrec.recommender.lists.request import Request

_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
MAX_STEPS = 5000


def seconds_of(every: object) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]+)\s*", str(every))
    if not found or found[2] not in _UNITS or not float(found[1]):
        raise SettingsError(f"--every is a number and a unit, as in 30m, 1h or 2d, not {every!r}.")
    return float(found[1]) * _UNITS[found[2]]


def frozen(name: str) -> str:
    return f"{name}, frozen"


def replay(
    result: PeriodResult,
    name: str,
    fitted: Recommender,
    data: Dataset,
    masks: tuple[np.ndarray, np.ndarray],
    seconds: float,
    k: int,
    repeats: bool,
) -> bool:
    """Add the scores of the live model, the frozen one and the rule. False if there are none.

    Before each step, each user who acts in it gets a list. It is scored against the items that
    they take in the step, of those that had occurred before. `masks` mark the events before the
    period and in it.
    """
    tables = defaultdict(list)
    listings: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(data.items)))
    for live, users, wanted, counts in _steps(fitted, data, masks, seconds, repeats):
        labels, values = data.users.labels[users].tolist(), np.zeros(len(live.items) + 1)
        trending = np.flatnonzero(counts > 1e-30)
        values[live.items.find(data.items.labels[trending])] = counts[trending]
        rule = live.scorer.with_parts([Bias(values=values[:-1])])
        listings["what users took"] += wanted.sum(axis=0)
        for label, model, scorer in (
            (name, live, None),
            (frozen(name), fitted, None),
            (RULE, live, rule),
        ):
            lists = _lists(model, scorer, data, labels, k, repeats)
            metrics = ranking_metrics(hit_table(lists, wanted, k), row_counts(wanted), k)
            tables[label].append(pd.DataFrame(metrics, labels)[["ndcg", "recall", "hit_rate"]])
            listings[label] += np.bincount(lists.item, minlength=len(data.items))
    for label, pieces in tables.items():
        table = pd.concat(pieces)
        known = fitted.users.find(table.index) >= 0
        for group, rows in {"everyone": table, "known": table[known], "new": table[~known]}.items():
            if len(rows):
                result.scores[group, label] = rows
                result.coverage[group, label] = float(np.mean(listings[label] > 0))
    place = data.items.find(fitted.items.labels)
    for label, counts in listings.items():
        own = np.append(np.append(counts, 0)[place], counts.sum() - counts[place[place >= 0]].sum())
        result.spread[label] = spread(fitted, own)
    return bool(tables)


def _lists(
    model: Recommender, rule: Scorer | None, data: Dataset, users: list[str], k: int, repeats: bool
) -> Lists:
    """These users' lists, with the items as the data set numbers them."""
    request = Request(model.audience_at(model.users.find(users), users), k, repeats=repeats)
    lists = model.engine.recommend(request, rule)[0]
    items, at = np.unique(lists.item, return_inverse=True)
    lists = lists._replace(item=data.items.find(model.items.take(items))[at])
    return Lists(*(column[lists.item >= 0] for column in lists))


def _steps(
    fitted: Recommender,
    data: Dataset,
    masks: tuple[np.ndarray, np.ndarray],
    seconds: float,
    repeats: bool,
) -> Iterator[tuple[Recommender, np.ndarray, csr_array, np.ndarray]]:
    """Before each step: the live model, the users to score, their items, and the rule's counts."""
    past, future = (data.events.select(mask) for mask in masks)
    start = future.column("time").min()
    step = (future.column("time") - start) // seconds
    if len(numbers := np.unique(step)) > MAX_STEPS:
        raise SettingsError(
            f"--every cuts a period into {len(numbers):,} steps, and the most is {MAX_STEPS:,}. "
            "Raise it, or lower --days."
        )

    def counted(events: Interactions, now: float) -> np.ndarray:
        weights = np.exp2((events.column("time") - now) / (seconds / 2)) * events.liked
        return np.bincount(events.item, weights, events.n_items)

    live, since, now, counts = Live(fitted), -1.0, start, counted(past, start)
    occurred = np.bincount(past.item[past.liked], minlength=past.n_items) > 0
    for number in numbers:
        events, model = future.select(step == number), live.model
        taken = events.ones((events.role == Role.TAKEN) & occurred[events.item])
        users, (row, item) = np.flatnonzero(row_counts(taken)), taken.nonzero()
        labels = data.users.labels[users].tolist()
        had = model.scorer.query(model.audience_at(model.users.find(labels), labels).known, repeats)
        had_items = data.items.find(model.items.take(had.excluded.indices))
        shape = len(users), events.n_items
        wanted = ones_at(users.searchsorted(row), item, shape)
        wanted = csr_array(
            wanted > ones_at(entry_rows(had.excluded), had_items, shape), dtype=float
        )
        if (scored := row_counts(wanted) > 0).any():
            yield model, users[scored], wanted[scored], counts

        end = start + (number + 1) * seconds
        counts, now = counts * np.exp2((now - end) / (seconds / 2)) + counted(events, end), end
        occurred[events.item[events.liked]] = True
        live.add(Pairs.among(data.users, data.items, events))
        if live.due:
            lacking = future.select((step > since) & (step <= number))
            with _quietly():
                rows = Pairs.among(data.users, data.items, lacking)
                live, since = Live(with_rows(live.base, rows, None, None, [])), number
        live.renew()


@contextmanager
def _quietly() -> Iterator[None]:
    """An update's notes and advice are for whoever runs one."""
    logger = logging.getLogger("winnowrec.recommender")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=WinnowWarning):
            yield
    finally:
        logger.setLevel(level)
