"""What an evaluation found, and its tables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from winnowrec.core.errors import SettingsError
from winnowrec.core.html import grid_table
from winnowrec.data import Dataset
from winnowrec.evaluation.rows import counts_text
from winnowrec.recommender import Recommender

_POLICY = (
    "Metrics cover the warm rows: those whose user and item both have interactions in training, "
    "and which the user's list may hold."
)


class Run(NamedTuple):
    """What was evaluated, so that `compare` can score it again on other rows."""

    model: Recommender
    test: Dataset
    ks: list[int]
    repeats: bool


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """Metrics by name, such as `result["ndcg@10"]`, for the users who are known from training.

    `baselines`, `new_users` and `everyone` are evaluations too.

    Example:
        ```python
        result["ndcg@20"], result.baselines["popular_lately"]["ndcg@20"]
        result.everyone["ndcg@20"]
        ```
    """

    metrics: dict[str, float]
    per_user: pd.DataFrame
    """One row for each test user: their id, training and test items, and every metric."""
    rows: dict[str, int]
    """How many test rows were scored, and why the others were not."""
    baselines: dict[str, "Evaluation"] = field(default_factory=dict)
    """`popular` and, where they apply, `popular_lately` and `own_items`, on the same users."""
    listings: np.ndarray | None = None
    """For each of the model's items, how many of the lists hold it, at the largest k."""
    groups: dict[str, "Evaluation"] = field(default_factory=dict)
    """`new` and `everyone`, if the test set has new users."""
    run: Run | None = None

    def __getitem__(self, name: str) -> float:
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def __repr__(self) -> str:
        groups = f"\n\n{self.by_group().round(4)}" if self.groups else ""
        return f"{self.to_frame().round(4)}\n{self.note()}{groups}"

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        html = grid_table("Evaluation", ["metric", *frame], frame.itertuples(), self.note())
        if self.groups:
            frame = self.by_group()
            title = f"{frame.columns.name}, with new users"
            html += grid_table(title, ["group", *frame], frame.itertuples())
        return html

    @property
    def new_users(self) -> "Evaluation | None":
        """The same for the users without an interaction in training, or None if there are none."""
        return self.groups.get("new")

    @property
    def everyone(self) -> "Evaluation":
        """The same for known and new users together."""
        return self.groups.get("everyone", self)

    @property
    def popular(self) -> dict[str, float]:
        """The metrics of the most popular items; empty if no baseline was asked for."""
        return self.baselines["popular"].metrics if self.baselines else {}

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric, and a column for the model and for each baseline."""
        columns = {"model": self, **self.baselines}
        return pd.DataFrame({name: result.metrics for name, result in columns.items()})

    def by_group(self, metric: str | None = None) -> pd.DataFrame:
        """One metric for known users, new users and everyone.

        Args:
            metric: Its name. By default, NDCG at the largest k.

        Returns:
            A row for each group, with its number of users and a column for the model and for
            each baseline. Without new users there is one row.

        Example:
            >>> result.by_group("recall@20")
        """
        metric = metric or [name for name in self if "ndcg@" in name][-1]
        if metric not in self:
            raise SettingsError(f"There is no metric {metric!r}. There are {', '.join(self)}.")
        rows = {
            name: {"users": len(group.per_user), **group.to_frame().loc[metric]}
            for name, group in {"known": self, **self.groups}.items()
        }
        return pd.DataFrame.from_dict(rows, "index").rename_axis(columns=metric)

    def by_activity(self, groups: int | Iterable[int] = 4) -> pd.DataFrame:
        """Mean metrics for users grouped by their training items, the least active first.

        Args:
            groups: A number of groups of about equal size, or the most items in each group but
                the last. Users with equally many items share a group.

        Returns:
            A row for each group that has users. A baseline's columns start with its name.

        Example:
            >>> result.by_activity([5, 20])  # 1-5, 6-20 and more items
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
        names = [name for name in self.metrics if name in self.per_user]
        others = [b.per_user[names].add_prefix(f"{name}_") for name, b in self.baselines.items()]
        scores = pd.concat([self.per_user[names], *others], axis=1)
        spans = activity.groupby(group).agg(["min", "max", "size"]).to_numpy()
        table = scores.groupby(group).mean().reset_index(drop=True)
        table.insert(0, "train_items", [f"{a}" if a == b else f"{a}-{b}" for a, b, _ in spans])
        table.insert(1, "users", spans[:, 2])
        return table

    def note(self) -> str:
        """Who was scored, and on which rows."""
        users = f"{len(self.per_user):,} users"
        if new := int((self.per_user["train_items"] == 0).sum()):
            return f"{users}, {new:,} of them new. Metrics cover the items that occur in training."
        return f"{users}. Test rows: {counts_text(self.rows)}. {_POLICY}"
