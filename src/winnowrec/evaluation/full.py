"""Full ranking: every item that a user's list may hold competes for it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from winnowrec.core.errors import SettingsError
from winnowrec.core.metrics import hit_table, ranking_metrics
from winnowrec.data import Dataset
from winnowrec.data.io.reading import Table
from winnowrec.evaluation.baselines import Ranker, baselines
from winnowrec.evaluation.result import Evaluation, Run
from winnowrec.evaluation.rows import ScoredRows, read_test, require_known_users, scored_rows
from winnowrec.recommender import Recommender

_BLOCK_ENTRIES = 1 << 20  # list entries held at a time
_MODEL = "model"


def cutoffs(k: int | Iterable[int]) -> list[int]:
    values = list(k) if isinstance(k, Iterable) else [k]
    if not values or not all(isinstance(v, int | np.integer) and 0 < v <= 10**9 for v in values):
        raise SettingsError(f"k must be whole numbers from 1 to a billion, not {k!r}.")
    return sorted({int(value) for value in values})


def evaluate(
    model: Recommender,
    test: Dataset | Table,
    k: int | Iterable[int] = (10, 20),
    *,
    repeats: bool = False,
    baseline: bool = True,
) -> Evaluation:
    """Score the lists that `recommend` gives against held-out rows, beside simple baselines.

    Args:
        model: What `fit` returns or `load` reads.
        test: The held-out events. A path or a table is read by the rules of the fit, such as
            `min_rating` and `goal`. Only the rows that reach the goal count.
        k: One list length or several.
        repeats: Let lists hold what a user already has, and count it when they take it again.
        baseline: Whether to score the baselines too.

    Returns:
        The metrics for known users. `new_users` and `everyone` have those for the others.

    Example:
        ```python
        train, test = wr.Dataset("events.csv").split(0.1, by="time")
        result = wr.evaluate(wr.Auto().fit(train), test, k=20)
        result["ndcg@20"], result.everyone["ndcg@20"]
        ```
    """
    ks, test = cutoffs(k), read_test(model, test)
    rows = scored_rows(model, test, repeats)
    require_known_users(rows)
    groups = evaluate_groups(model, rows, ks, baseline)
    known = groups.pop("known")
    return replace(
        known, groups=groups if "new" in groups else {}, run=Run(model, test, ks, repeats)
    )


def evaluate_groups(
    model: Recommender, rows: ScoredRows, ks: list[int], baseline: bool
) -> dict[str, Evaluation]:
    """An evaluation for each of `known`, `new` and `everyone` that has users."""
    rankers, everyone = baselines(model, rows.repeats) if baseline else {}, len(rows.users)
    spans = {"known": (0, rows.known), "new": (rows.known, everyone)}
    spans = {group: span for group, span in spans.items() if span[0] < span[1]}
    tallies = {group: _tally(model, rankers, rows, *span, ks) for group, span in spans.items()}
    tallies["everyone"] = {
        name: _Tally.joined([tally[name] for tally in tallies.values()])
        for name in (_MODEL, *rankers)
    }
    about = about_users(model, rows)

    def evaluation(group: str) -> Evaluation:
        users = about.iloc[slice(*spans.get(group, (0, everyone)))].reset_index(drop=True)
        found = {name: _summary(model, t, users, rows) for name, t in tallies[group].items()}
        return replace(found.pop(_MODEL), baselines=found)

    return {group: evaluation(group) for group in tallies}


def about_users(model: Recommender, rows: ScoredRows) -> pd.DataFrame:
    """The first columns of `Evaluation.per_user`."""
    trained = np.where(rows.users < 0, 0, np.diff(model.graphs.seen.indptr)[rows.users])
    return pd.DataFrame(
        {"user": rows.ids, "train_items": trained, "test_items": np.diff(rows.wanted.indptr)}
    )


class _Tally(NamedTuple):
    """What some users' lists scored, by k."""

    per_user: dict[int, dict[str, np.ndarray]]
    listings: dict[int, np.ndarray]

    @classmethod
    def joined(cls, tallies: list["_Tally"]) -> "_Tally":
        if len(tallies) == 1:
            return tallies[0]
        per_user = {
            k: {name: np.concatenate([t.per_user[k][name] for t in tallies]) for name in names}
            for k, names in tallies[0].per_user.items()
        }
        return cls(per_user, {k: np.sum([t.listings[k] for t in tallies], 0) for k in per_user})


def _tally(
    model: Recommender,
    rankers: dict[str, Ranker],
    rows: ScoredRows,
    start: int,
    stop: int,
    ks: list[int],
) -> dict[str, _Tally]:
    """Rank for the users from `start` to `stop`, by the model and by each baseline."""
    items = len(model.items)
    depth = min(ks[-1], items)
    step = max(1, _BLOCK_ENTRIES // depth)
    blocks: dict[str, list[_Tally]] = {name: [] for name in (_MODEL, *rankers)}
    for first in range(start, stop, step):
        block = slice(first, min(first + step, stop))
        request, wanted = rows.request(model, block, depth), rows.wanted[block]
        for name, found in blocks.items():
            lists = rankers[name](request) if name != _MODEL else model.engine.recommend(request)[0]
            hits = hit_table(lists, wanted, depth)
            per_user = {k: ranking_metrics(hits, np.diff(wanted.indptr), k) for k in ks}
            listings = {k: np.bincount(lists.item[lists.rank < k], minlength=items) for k in ks}
            found.append(_Tally(per_user, listings))
    return {name: _Tally.joined(found) for name, found in blocks.items()}


def _summary(
    model: Recommender, tally: _Tally, users: pd.DataFrame, rows: ScoredRows
) -> Evaluation:
    scorer, metrics, columns = model.scorer, {}, {}
    for k, listings in tally.listings.items():
        for name, values in tally.per_user[k].items():
            columns[f"{name}@{k}"], metrics[f"{name}@{k}"] = values, float(values.mean())
        listable = max(1, len(listings) - len(scorer.hidden))
        metrics[f"coverage@{k}"] = float(np.count_nonzero(listings) / listable)
        audience = listings @ model.graphs.popularity / max(1, listings.sum())
        metrics[f"popularity@{k}"] = float(audience / len(model.users))
    per_user = pd.concat([users, pd.DataFrame(columns, copy=False)], axis=1)
    return Evaluation(metrics, per_user, rows.counts, listings=listings)
