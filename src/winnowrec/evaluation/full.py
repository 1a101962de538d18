"""Full ranking: every unseen item competes for each test user's list."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from winnowrec.core.errors import SettingsError
from winnowrec.core.metrics import hit_table, ranking_metrics
from winnowrec.data import Dataset
from winnowrec.evaluation.rows import POLICY, WarmRows, counts_text, warm_rows
from winnowrec.recommender import Recommender, Scorer

_BLOCK_ENTRIES = 1 << 20  # list entries held at a time


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """Metrics by name, such as `result["ndcg@10"]`, and what they were computed from."""

    metrics: dict[str, float]
    per_user: pd.DataFrame
    """One row for each test user: their id, training and test items, and every metric."""
    rows: dict[str, int]
    """How many test rows were scored, and why the others were not."""
    popular: dict[str, float]
    """The same metrics for the most popular items; empty if that was not asked for."""
    popular_per_user: dict[str, np.ndarray] = field(default_factory=dict)
    """Those metrics for each row of `per_user`."""

    def __getitem__(self, name: str) -> float:
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def __repr__(self) -> str:
        return f"{self.to_frame().round(4)}\n{self.note()}"

    def to_frame(self) -> pd.DataFrame:
        columns = {"model": self.metrics, "popular": self.popular}
        return pd.DataFrame({name: values for name, values in columns.items() if values})

    def by_activity(self, groups: int | Iterable[int] = 4) -> pd.DataFrame:
        """Mean metrics for users grouped by their training items, the least active first.

        `groups` is a number of groups of about equal size, or the most items in each group but
        the last. Users with equally many items share a group, and empty groups are left out.
        """
        activity = self.per_user["train_items"]
        if isinstance(groups, Iterable):
            limits = np.array(list(groups))
        elif groups >= 1:
            shares = np.linspace(0, 1, min(groups, len(activity)) + 1)[1:]
            limits = np.quantile(activity, shares, method="lower")
        else:
            raise SettingsError(f"There must be 1 group or more, not {groups}.")
        group = np.searchsorted(np.unique(limits), activity)
        scores = self.per_user[[name for name in self.metrics if name in self.per_user]].assign(
            **{f"popular_{name}": values for name, values in self.popular_per_user.items()}
        )
        spans = activity.groupby(group).agg(["min", "max", "size"]).to_numpy()
        table = scores.groupby(group).mean().reset_index(drop=True)
        table.insert(0, "train_items", [f"{a}" if a == b else f"{a}-{b}" for a, b, _ in spans])
        table.insert(1, "users", spans[:, 2])
        return table

    def note(self) -> str:
        return f"{len(self.per_user):,} users. Test rows: {counts_text(self.rows)}. {POLICY}"


def cutoffs(k: int | Iterable[int]) -> list[int]:
    values = list(k) if isinstance(k, Iterable) else [k]
    if not values or not all(isinstance(v, int | np.integer) and 0 < v <= 10**9 for v in values):
        raise SettingsError(f"k must be whole numbers from 1 to a billion, not {k!r}.")
    return sorted({int(value) for value in values})


def evaluate(
    model: Recommender, test: Any, k: int | Iterable[int] = (10, 20), *, baseline: bool = True
) -> Evaluation:
    """Score `model` on held-out rows (a `Dataset`, path or table), beside popularity."""
    if not isinstance(model, Recommender):
        raise SettingsError(
            f"evaluate takes what `fit` returns or `load` reads, not {type(model).__name__}."
        )
    ks = cutoffs(k)
    warm = warm_rows(model, test if isinstance(test, Dataset) else Dataset(test))
    metrics, per_user = _measure(model.scorer, warm, ks)
    about = {
        "user": model.users.take(warm.users),
        "train_items": np.diff(model.scorer.seen.indptr)[warm.users],
        "test_items": np.diff(warm.wanted.indptr),
    }
    popular = _measure(model.by_popularity, warm, ks) if baseline else ({}, {})
    return Evaluation(metrics, pd.DataFrame(about | per_user), warm.counts, *popular)


def _measure(
    scorer: Scorer, warm: WarmRows, ks: list[int]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    users, items = scorer.seen.shape
    depth = min(ks[-1], items)
    listed = {k: np.zeros(items, np.int64) for k in ks}
    blocks = []
    for rows in scorer.blocks(len(warm.users), max(1, _BLOCK_ENTRIES // depth)):
        lists, wanted = scorer.rank(scorer.query(warm.users[rows]), depth), warm.wanted[rows]
        hits, relevant = hit_table(lists, wanted, depth), np.diff(wanted.indptr)
        blocks.append({k: ranking_metrics(hits, relevant, k) for k in ks})
        for k in ks:
            listed[k] += np.bincount(lists.item[lists.rank < k], minlength=items)
    metrics, per_user = {}, {}
    for k in ks:
        for name in blocks[0][k]:
            per_user[f"{name}@{k}"] = np.concatenate([block[k][name] for block in blocks])
            metrics[f"{name}@{k}"] = float(per_user[f"{name}@{k}"].mean())
        metrics[f"coverage@{k}"] = float((listed[k] > 0).mean())
        metrics[f"popularity@{k}"] = float(listed[k] @ scorer.popularity / listed[k].sum() / users)
    return metrics, per_user
