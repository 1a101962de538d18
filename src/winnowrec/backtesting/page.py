"""The backtest's page: the verdict, accuracy with intervals, and what the lists look like."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from winnowrec.backtesting.lists import BANDS
from winnowrec.backtesting.result import Backtest
from winnowrec.core import charts
from winnowrec.core.charts import Bars, Dot, Line
from winnowrec.core.html import render
from winnowrec.evaluation.baselines import TITLES
from winnowrec.evaluation.significance import difference_cells

_GROUPS = {"everyone": "Everyone", "known": "Known users", "new": "New users"}
_BASELINE_STYLES = dict(zip(TITLES.values(), (charts.GREY, charts.ORANGE, 4), strict=True))
_MODEL_STYLES = (0, 2, 3, 5, 6)  # the colours that no baseline has
_BAND_STYLES = (1, 4, 2, 0, 7)
_MAX_MARKS = 12


def backtest_page(result: Backtest) -> str:
    """The report as one HTML document that loads nothing and runs no script."""
    summary, periods = result.summary, result.periods
    groups = list(dict.fromkeys(summary["group"]))
    groups = groups if len(groups) > 2 else groups[1:]  # one kind of user is everyone
    tests = [
        [_GROUPS[group], model, other, *difference_cells(test)[:3]]
        for (group, model, other), test in result.tests.items()
        if group in groups
    ]
    return render(
        "winnowrec.backtesting",
        "backtest.html",
        result=result,
        ndcg=f"ndcg@{result.k}",
        tables={_GROUPS[g]: summary[summary["group"] == g].to_dict("records") for g in groups},
        accuracy={_GROUPS[group]: _accuracy(result, group) for group in groups},
        over_time=list(_over_time(result, groups)),
        fits=periods[
            (periods["group"] == "everyone") & periods["model"].isin(result.models)
        ].to_dict("records"),
        tests=tests,
        spread=_spread(result),
        coverage=_coverage(result),
        last=result.results[-1],
    )


def _style(result: Backtest, name: str) -> int:
    if name in _BASELINE_STYLES:
        return _BASELINE_STYLES[name]
    dash, colour = divmod(result.models.index(name), len(_MODEL_STYLES))
    return dash * len(charts.COLOURS) + _MODEL_STYLES[colour]


def _accuracy(result: Backtest, group: str) -> Markup:
    table = result.summary[result.summary["group"] == group]
    rows = [
        (name, _style(result, name), ndcg, low, high)
        for name, ndcg, low, high in table[["model", f"ndcg@{result.k}", "low", "high"]].to_numpy()
    ]
    return charts.interval_chart(_GROUPS[group], f"NDCG@{result.k}", rows)


def _over_time(result: Backtest, groups: list[str]) -> Iterator[Markup]:
    numbers = [period.number for period in result.results]
    marks = {float(n): str(n) for n in numbers} if len(numbers) <= _MAX_MARKS else None
    for group in groups if len(numbers) > 1 else ():
        lines = []
        table = result.periods[result.periods["group"] == group]
        for name, rows in table.groupby("model", sort=False):
            ndcg = rows[f"ndcg@{result.k}"]
            errors = np.minimum(ndcg - rows["low"], rows["high"] - ndcg)
            dots = [Dot(*dot) for dot in zip(rows["period"], ndcg, errors, strict=True)]
            lines.append(Line(str(name), _style(result, str(name)), dots))
        yield charts.line_chart(f"{_GROUPS[group]}: NDCG@{result.k}", "period", lines, marks)


def _spread(result: Backtest) -> Markup:
    names = [*result.names, "what users took"]
    shares = np.mean([[period.spread[name] for name in names] for period in result.results], 0)
    layers = [
        Bars(band, style, values.tolist())
        for band, style, values in zip(BANDS, _BAND_STYLES, shares.T, strict=True)
        if values.any()
    ]
    title = "List entries, by the item's popularity in training"
    return charts.bar_chart(title, "share of entries", names, layers, ".0%")


def _coverage(result: Backtest) -> Markup:
    table = result.summary[result.summary["group"] == "everyone"]
    rows = [
        (name, _style(result, name), share, share, share)
        for name, share in table[["model", f"coverage@{result.k}"]].to_numpy()
    ]
    return charts.interval_chart("Coverage", "share of the items that some list holds", rows, ".0%")
