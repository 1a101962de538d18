"""What a backtest found, as plain tables."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from winnowrec.backtesting.lists import Sample
from winnowrec.backtesting.page import BASELINES, Figures
from winnowrec.core.files import PathLike, atomic_paths
from winnowrec.core.html import grid_table
from winnowrec.core.significance import Difference, paired_test, paired_tests
from winnowrec.data import write_table
from winnowrec.evaluation import Evaluation
from winnowrec.evaluation.baselines import TITLES

GROUPS = ("everyone", "known", "new")
_FRAMES = ("summary", "periods", "comparisons")
FILES = (*(f"{name}.csv" for name in _FRAMES), "report.html")
_MEANS = ("ndcg", "recall", "hit_rate")


@dataclass
class PeriodResult:
    """One period. The dicts are by the name of a model or baseline."""

    number: int
    label: str
    rows: dict[str, int] = field(default_factory=dict)
    """As `Evaluation.rows`."""
    scores: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict)
    """By group and name: each user's metrics."""
    coverage: dict[tuple[str, str], float] = field(default_factory=dict)
    validation: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    spread: dict[str, np.ndarray] = field(default_factory=dict)
    """The share of the list entries in each band of popularity."""
    samples: dict[str, Sample] = field(default_factory=dict)
    """By user."""

    def add(self, model: str, groups: dict[str, Evaluation]) -> None:
        """Keep what the tables need of a model's evaluations, and of their baselines."""
        for group, result in groups.items():
            self.rows, baselines = result.rows, {TITLES[n]: b for n, b in result.baselines.items()}
            for name, scored in {model: result, **baselines}.items():
                table = scored.per_user.set_index(scored.per_user["user"].astype(str))
                table = table.rename(columns=lambda column: column.partition("@")[0])
                self.scores[group, name] = table[list(_MEANS)]
                self.coverage[group, name] = next(scored[m] for m in scored if "coverage" in m)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """A backtest's results. `summary`, `periods` and `comparisons` are DataFrames.

    Example:
        ```python
        result = wr.backtest("events.csv")
        result.summary.query("group == 'everyone'")
        result.save("backtest")
        ```
    """

    results: list[PeriodResult]
    models: list[str]
    k: int
    repeats: bool
    notes: list[str]
    """What was left out or assumed."""
    private: bool
    """The files that were read."""
    stepped: bool = False
    """Whether the periods were replayed in steps, so that a user has a row for each of theirs."""

    def __repr__(self) -> str:
        table = self.summary.round(4).to_string(index=False)
        return "\n".join([self.verdict, table, *self.notes])

    def _repr_html_(self) -> str:
        note, summary = " ".join([self.verdict, *self.notes]), self.summary
        return grid_table("Backtest", [*summary], summary.itertuples(False), note)

    @cached_property
    def names(self) -> list[str]:
        """The models, and then the baselines that every period has."""
        shared = [
            name
            for name in BASELINES
            if all(("everyone", name) in period.scores for period in self.results)
        ]
        return self.models + shared

    def _of_users(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A row for each user. In a replay every list counts alike, and users are still the unit.

        So a user's row is the mean of all lists, plus their own lists' pull on that mean.
        """
        if not self.stepped:
            return rows.groupby(level=0, sort=False).mean()
        pulls = (rows - rows.mean()).groupby(level=0).sum()
        return rows.mean() + pulls * len(pulls) / len(rows)

    def _row(self, users: pd.DataFrame, coverage: float) -> dict[str, float]:
        mean, k = paired_test(users["ndcg"]), self.k
        return {
            "users": len(users),
            f"ndcg@{k}": mean.difference,
            "low": max(0.0, mean.low),
            "high": min(1.0, mean.high),
            **{f"{name}@{k}": float(users[name].mean()) for name in _MEANS[1:]},
            f"coverage@{k}": coverage,
        }

    @cached_property
    def periods(self) -> pd.DataFrame:
        """A row for each period, group of users and model. `low` and `high` bound the NDCG."""
        return pd.DataFrame(
            {"period": period.number, "span": period.label, "group": group, "model": name}
            | self._row(self._of_users(period.scores[group, name]), period.coverage[group, name])
            | {
                "validation": period.validation.get(name, np.nan),
                "seconds": period.seconds.get(name, np.nan),
            }
            for period in self.results
            for group in GROUPS
            for name in self.names
            if (group, name) in period.scores
        )

    @cached_property
    def _by_user(self) -> dict[tuple[str, str], pd.DataFrame]:
        """Each user's metrics, averaged over their periods, so that no user counts twice."""
        return {
            (group, name): self._of_users(pd.concat(tables))
            for group in GROUPS
            for name in self.names
            if (
                tables := [p.scores[group, name] for p in self.results if (group, name) in p.scores]
            )
        }

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each group of users and model, over all periods."""
        coverage = self.periods.groupby(["group", "model"])[f"coverage@{self.k}"].mean()
        return pd.DataFrame(
            {"group": group, "model": name} | self._row(users, coverage[group, name])
            for (group, name), users in self._by_user.items()
        )

    @cached_property
    def tests(self) -> dict[tuple[str, str, str], Difference]:
        """By group, model and a later one of `names`: the model's NDCG minus the other's."""
        ndcg = {key: users["ndcg"] for key, users in self._by_user.items()}
        found: dict[tuple[str, str, str], Difference] = {}
        for group in dict.fromkeys(group for group, _ in ndcg):
            found |= paired_tests(
                {
                    (group, model, other): ndcg[group, model] - ndcg[group, other]
                    for at, model in enumerate(self.models, 1)
                    for other in self.names[at:]
                }
            )
        return found

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each model's NDCG minus each other's and each baseline's, with corrected tests."""
        rows = [(*key, *test) for key, test in self.tests.items()]
        return pd.DataFrame(rows, columns=["group", "model", "other", *Difference._fields])

    @property
    def verdict(self) -> str:
        """The best model against the best baseline, for everyone, in a sentence."""
        ndcg = {name: self._by_user["everyone", name]["ndcg"].mean() for name in self.names}
        baselines = self.names[len(self.models) :]
        model, rival = (max(names, key=ndcg.__getitem__) for names in (self.models, baselines))
        test, count = self.tests["everyone", model, rival], len(self.results)
        relation = "beats" if test.difference > 0 else "loses to"
        return (
            f"{model} {relation if test.significant else 'cannot be told from'} the best baseline, "
            f"{rival}: NDCG@{self.k} {ndcg[model]:.4f} against {ndcg[rival]:.4f}, over "
            f"{test.users:,} user{'s' * (test.users > 1)} and {count} period{'s' * (count > 1)}."
        )

    def save(self, folder: PathLike) -> None:
        """Write `report.html`, and the three tables as CSV files, in this folder."""
        names = [*self.names, "what users took"]
        spread = pd.DataFrame({n: np.mean([p.spread[n] for p in self.results], 0) for n in names})
        figures = Figures(self.summary, self.periods, spread, self.models, self.k)
        page = figures.page(self.tests, result=self, last=self.results[-1])
        paths = [Path(folder, name) for name in (*(f"{n}.csv" for n in _FRAMES), "report.html")]
        with atomic_paths(paths, self.private) as (*tables, report):
            for name, table in zip(_FRAMES, tables, strict=True):
                write_table(getattr(self, name), table)
            report.write_text(page, encoding="utf-8")
