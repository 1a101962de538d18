"""The tasks on timed logs, and how lists are scored on them. It does not use winnowrec.

A model is fitted on a task's `past` and scored on its `future`. A user's relevant items are those
of their future rows that occur in the past and that they do not have there. The metrics are means
over all users who have a relevant item, new users included. Ratings filter nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

_TUNING_SHARE = 0.1
_TUNING_USERS = 3000


@dataclass(frozen=True)
class Task:
    folder: str
    past: str = "past"
    future: str = "future"
    k: int = 20
    repeats: bool = False
    """Items that the user already has count too."""
    goal: str | None = None
    """Only rows of this event type count, and only they make an item the user's own."""
    order_col: str | None = None
    new_items: bool = False
    """Only the future's items are ranked, and none of them occurs in the past."""

    def file(self, root: Path, name: str) -> Path | None:
        path = root / self.folder / f"{name}.csv.gz"
        return path if path.exists() else None

    def read(self, root: Path, name: str) -> pd.DataFrame:
        return pd.read_csv(root / self.folder / f"{name}.csv.gz", dtype={"user": str, "item": str})

    def period(self, root: Path) -> "Period":
        return Period(self, self.read(root, self.past), self.read(root, self.future))


TASKS = {
    "ml-100k": Task("logs/ml-100k"),
    "movietweetings": Task("logs/movietweetings"),
    "amazon-grocery": Task("logs/amazon-grocery"),
    "online-retail": Task("logs/online-retail"),
    "ciao": Task("logs/ciao"),
    "online-retail-repeats": Task("logs/online-retail", repeats=True),
    "taobao": Task("logs/taobao", goal="buy"),
    "retailrocket": Task("logs/retailrocket", goal="buy"),
    "amazon-beauty": Task("amazon-beauty", "train", "test", k=10, order_col="position"),
    "citeulike": Task("citeulike", "train", "test", new_items=True),
}


@dataclass(frozen=True, eq=False)
class Period:
    """Rows to learn from, and the rows that follow them."""

    task: Task
    past: pd.DataFrame
    future: pd.DataFrame
    any_item: bool = False
    """Items that do not occur in the past count too."""

    def _goals(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[rows["event"] == self.task.goal] if self.task.goal else rows
        return rows[["user", "item"]].drop_duplicates()

    @cached_property
    def items(self) -> pd.Index:
        """The items that are ranked."""
        return pd.Index((self.future if self.task.new_items else self.past)["item"].unique())

    @cached_property
    def excluded(self) -> pd.DataFrame:
        """The pairs that neither count nor are listed."""
        return self._goals(self.past[:0] if self.task.repeats else self.past)

    @cached_property
    def relevant(self) -> pd.DataFrame:
        rows = self._goals(self.future)
        return rows[(rows["item"].isin(self.items) | self.any_item) & ~_among(rows, self.excluded)]

    @cached_property
    def users(self) -> pd.Index:
        return pd.Index(self.relevant["user"].unique())

    @cached_property
    def age(self) -> np.ndarray:
        """Of each past row: as a share of the log's span, or in hundreds of the user's steps."""
        if self.task.order_col:
            step = self.past[self.task.order_col]
            return (step.groupby(self.past["user"]).transform("max") - step).to_numpy() / 100
        time = self.past["timestamp"].to_numpy(float)
        return (time.max() - time) / np.ptp(time)

    def before(self) -> "Period":
        """The period to tune on: the end of the past, for a sample of its users."""
        late = self.age <= np.quantile(self.age, 0 if self.task.order_col else _TUNING_SHARE)
        past, future = self.past[~late], self.past[late]
        users = future["user"].drop_duplicates().sample(frac=1, random_state=0)[:_TUNING_USERS]
        return Period(self.task, past, future[future["user"].isin(users)])

    def score(self, lists: pd.DataFrame) -> dict[str, float]:
        """The metrics of lists with the columns `user`, `item` and `rank`, which counts from 1."""
        lists = lists[lists["rank"] <= self.task.k].astype({"user": str, "item": str})
        hits = lists[_among(lists, self.relevant)]
        wanted = self.relevant.groupby("user").size()
        discounts = 1 / np.log2(np.arange(self.task.k) + 2)
        gains = pd.Series(discounts[hits["rank"].to_numpy() - 1], hits["user"]).groupby(level=0)
        ideal = np.cumsum(discounts)[np.minimum(wanted, self.task.k) - 1]
        ndcg = gains.sum().reindex(wanted.index, fill_value=0) / ideal
        found = gains.size().reindex(wanted.index, fill_value=0)
        known = wanted.index.isin(self.past["user"])
        groups = {"known": ndcg[known], "new": ndcg[~known]}
        return {
            "ndcg": ndcg.mean(),
            "standard_error": ndcg.sem(),
            "recall": (found / wanted).mean(),
            **{f"ndcg_{name}": values.mean() for name, values in groups.items() if len(values)},
            **{f"users_{name}": len(values) for name, values in groups.items()},
        }


def _among(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    pairs, other_pairs = (pd.MultiIndex.from_frame(t[["user", "item"]]) for t in (rows, others))
    return pairs.isin(other_pairs)
