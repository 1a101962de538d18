"""The backtest's page: the verdict, accuracy with intervals, and what the lists look like."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from winnowrec.backtesting.lists import BANDS
from winnowrec.core import charts
from winnowrec.core.charts import Bars, Dot, Line
from winnowrec.core.html import render
from winnowrec.core.significance import Difference
from winnowrec.evaluation.baselines import TITLES
from winnowrec.evaluation.significance import difference_cells

_GROUPS = {"everyone": "Everyone", "known": "Known users", "new": "New users"}
RULE = "trending"
BASELINES = (*TITLES.values(), RULE)
_BASELINE_STYLES = dict(zip(BASELINES, (charts.GREY, charts.ORANGE, 4, charts.ORANGE), strict=True))
_MODEL_STYLES = (0, 2, 3, 5, 6)  # the colours that no baseline has
_BAND_STYLES = (1, 4, 2, 0, 7)
_MAX_MARKS = 12


@dataclass(frozen=True)
class Figures:
    """The tables of a `Backtest` that the page draws."""

    summary: pd.DataFrame
    periods: pd.DataFrame
    spread: pd.DataFrame
    """Bands of popularity by models."""
    models: list[str]
    k: int

    def page(self, tests: Mapping[tuple[str, str, str], Difference], **texts: object) -> str:
        """The report as one HTML document that loads nothing and runs no script."""
        summary, periods = self.summary, self.periods
        groups = list(dict.fromkeys(summary["group"]))
        groups = groups if len(groups) > 2 else groups[1:]  # one kind of user is everyone
        rows = [
            [_GROUPS[group], model, other, *difference_cells(test)[:3]]
            for (group, model, other), test in tests.items()
            if group in groups
        ]
        return render(
            "winnowrec.backtesting",
            "backtest.html",
            ndcg=f"ndcg@{self.k}",
            tables={_GROUPS[g]: summary[summary["group"] == g].to_dict("records") for g in groups},
            accuracy={_GROUPS[group]: self._accuracy(group) for group in groups},
            over_time=list(self._over_time(groups)),
            fits=periods[
                (periods["group"] == "everyone") & periods["model"].isin(self.models)
            ].to_dict("records"),
            tests=rows,
            spread=self._spread(),
            coverage=self._coverage(),
            **texts,
        )

    def _style(self, name: str) -> int:
        if name in _BASELINE_STYLES:
            return _BASELINE_STYLES[name]
        dash, colour = divmod(self.models.index(name), len(_MODEL_STYLES))
        return dash * len(charts.COLOURS) + _MODEL_STYLES[colour]

    def _accuracy(self, group: str) -> Markup:
        table = self.summary[self.summary["group"] == group]
        rows = [
            (name, self._style(name), ndcg, low, high)
            for name, ndcg, low, high in table[
                ["model", f"ndcg@{self.k}", "low", "high"]
            ].to_numpy()
        ]
        return charts.interval_chart(_GROUPS[group], f"NDCG@{self.k}", rows)

    def _over_time(self, groups: list[str]) -> Iterator[Markup]:
        numbers = self.periods["period"].unique()
        marks = {float(n): str(n) for n in numbers} if len(numbers) <= _MAX_MARKS else None
        for group in groups if len(numbers) > 1 else ():
            lines = []
            table = self.periods[self.periods["group"] == group]
            for name, rows in table.groupby("model", sort=False):
                ndcg = rows[f"ndcg@{self.k}"]
                errors = np.minimum(ndcg - rows["low"], rows["high"] - ndcg)
                dots = [Dot(*dot) for dot in zip(rows["period"], ndcg, errors, strict=True)]
                lines.append(Line(str(name), self._style(str(name)), dots))
            yield charts.line_chart(f"{_GROUPS[group]}: NDCG@{self.k}", "period", lines, marks)

    def _spread(self) -> Markup:
        names, shares = list(self.spread), self.spread.to_numpy()
        layers = [
            Bars(band, style, values.tolist())
            for band, style, values in zip(BANDS, _BAND_STYLES, shares, strict=True)
            if values.any()
        ]
        title = "List entries, by the item's popularity in training"
        return charts.bar_chart(title, "share of entries", names, layers, ".0%")

    def _coverage(self) -> Markup:
        table = self.summary[self.summary["group"] == "everyone"]
        rows = [
            (name, self._style(name), share, share, share)
            for name, share in table[["model", f"coverage@{self.k}"]].to_numpy()
        ]
        return charts.interval_chart(
            "Coverage", "share of the items that some list holds", rows, ".0%"
        )
