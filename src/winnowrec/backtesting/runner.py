"""Carrying out a backtest: for each period, fit on everything before it and score on it."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from winnowrec.backtesting import lists
from winnowrec.backtesting.page import BASELINES
from winnowrec.backtesting.periods import Periods, check_periods, cut
from winnowrec.backtesting.replay import frozen, replay, seconds_of
from winnowrec.backtesting.result import FILES, Backtest, PeriodResult
from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.files import PathLike, check_output
from winnowrec.data import Dataset
from winnowrec.data.catalogue import AVAILABLE, Catalogue
from winnowrec.data.io.columns import ReadOptions
from winnowrec.data.io.reading import Table
from winnowrec.evaluation.baselines import TITLES
from winnowrec.evaluation.full import cutoffs, evaluate_groups
from winnowrec.evaluation.rows import scored_rows
from winnowrec.models.fitting import as_dataset, as_model
from winnowrec.training import Model

log = logging.getLogger(__name__)

Models = str | Model | Sequence[str | Model] | Mapping[str, str | Model]


def backtest(
    events: Dataset | Table,
    social: Table | None = None,
    *,
    model: Models = "auto",
    periods: int = 3,
    days: float | None = None,
    every: str | None = None,
    k: int = 20,
    repeats: bool = False,
    out: PathLike | None = None,
    items: Table | Catalogue | None = None,
    users: Table | Catalogue | None = None,
    goal: str | Sequence[str] | None = None,
    directed: bool = False,
    **reading: Unpack[ReadOptions],
) -> Backtest:
    """Measure how well models would have predicted the last few periods of a log.

    For each period, each model is fitted on everything before it. Its lists are scored on the
    period, for known and new users, beside simple baselines.

    Args:
        events: A `Dataset`, or a path or table of events with times or an order.
        social: A table of who knows whom.
        model: A model or its name, a list of them, or a dict of them by label.
        periods: How many periods to predict.
        days: The length of a period. By default each holds a tenth of the events.
        every: Replay each period in steps of this length, such as "1h", through the live model of
            `serve --store`. It is scored beside the frozen model, and a list of what is trending.
        k: The length of the lists.
        repeats: Let lists hold what a user already has, and count it when they take it again.
        out: A folder for the report and its tables.
        items: A table with an item column and any attributes.
        users: The same for users.
        goal: The event types that lists are to predict.
        directed: Ties run one way, from user to friend.
        **reading: How to read the tables, as for `Dataset`, but without `min_count`.

    Returns:
        The scores with their intervals, for each period and over all periods.

    Example:
        ```python
        result = wr.backtest("events.csv", model=["auto", "ridge"], days=7, out="backtest")
        print(result.verdict, result.summary)
        ```
    """
    models = _labelled(model)
    check_periods(periods, days)
    step = None if every is None else seconds_of(every)
    (k,) = cutoffs([k])
    keywords = {"users": users, "goal": goal, "directed": directed, **reading}
    data = as_dataset(events, social, items, keywords)
    if "min_count" in reading or data.report.events.below_min_count:
        raise SettingsError(
            "A backtest takes no min_count: it chooses users and items by their later rows too, "
            "which no fit could have known. Read the events without it."
        )
    sources = [*data.files.values(), *(t for t in (items, users) if isinstance(t, str | Path))]
    if out is not None:
        check_folder(out, sources)
    cuts = cut(data.events, periods, days)
    if step and not cuts.timed:
        raise SettingsError("--every needs times, and these events have only an order.")
    found = [_period(data, cuts, n + 1, models, k, repeats, step) for n in range(len(cuts.labels))]
    if not any(found):
        raise DataError(
            "No period has a row that can be scored: one that reaches the goal, with an item that "
            "occurs earlier" + ("." if repeats else " and that is new to its user. Try --repeats.")
        )
    notes = _notes(data, cuts, found, periods, repeats)
    names = [*models, *(map(frozen, models) if step else ())]
    if step:
        notes.append(
            f"Each period was replayed in steps of {every}: lists first, and then the step's "
            "events. A frozen model got none of them. Every list counts alike in the means."
        )
    result = Backtest([*filter(None, found)], names, k, repeats, notes, data.private, bool(step))
    if out is not None:
        result.save(out)
    return result


def check_folder(out: PathLike, inputs: Sequence[PathLike | None]) -> None:
    """Refuse, before any fit, a folder in which the results cannot be written."""
    for name in FILES:
        check_output(Path(out) / name, inputs)


def _labelled(given: Models) -> dict[str, Model]:
    """The models by label. One that has a baseline's name gets another."""
    if isinstance(given, Mapping):
        pairs = [(str(label), as_model(model)) for label, model in given.items()]
    else:
        several = given if isinstance(given, list | tuple) else [given]
        pairs = [(model.name, model) for model in map(as_model, several)]
    models = {f"{n} (model)" if n in BASELINES else n: model for n, model in pairs}
    if not models or len(models) < len(pairs):
        raise SettingsError("Name one model or more, each once. In Python, a dict gives labels.")
    return models


def _period(
    data: Dataset,
    cuts: Periods,
    number: int,
    models: dict[str, Model],
    k: int,
    repeats: bool,
    step: float | None,
) -> PeriodResult | None:
    """The result of one period, counted from 1, or None if nothing in it can be scored."""
    before, during = cuts.of_event < number, cuts.of_event == number
    if not (before & data.events.liked).any():
        return None
    past, future = (data.with_events(data.events.select(mask)) for mask in (before, during))
    past.catalogue, past.split_at_random = _all_available(data.catalogue), False
    result = PeriodResult(number, cuts.labels[number - 1])
    for name, model in models.items():
        log.info("Period %d of %d (%s): fitting %s.", number, len(cuts.labels), result.label, name)
        started = time.perf_counter()
        fitted = model.fit(past)
        result.seconds[name] = time.perf_counter() - started
        result.validation[name] = (fitted.info["validation"] or {}).get("score", np.nan)
        if step:
            if not replay(result, name, fitted, data, (before, during), step, k, repeats):
                return None
            continue
        rows = scored_rows(fitted, future, repeats)
        if not len(rows.users):
            return None
        groups = evaluate_groups(fitted, rows, [k], baseline=not result.scores)
        result.add(name, groups)
        everyone = groups["everyone"]
        result.spread["what users took"] = lists.spread(fitted, rows.wanted.sum(axis=0))
        baselines = {TITLES[rule]: scored for rule, scored in everyone.baselines.items()}
        for label, scored in {name: everyone, **baselines}.items():
            assert scored.listings is not None
            result.spread[label] = lists.spread(fitted, scored.listings)
        for user, sample in lists.samples(name, fitted, past, rows, k).items():
            result.samples.setdefault(user, sample).lists.update(sample.lists)
    return result


def _all_available(catalogue: Catalogue | None) -> Catalogue | None:
    """The catalogue without today's availability, which was not known in the past."""
    if catalogue is None:
        return None
    names = [name for name in catalogue.columns if name != AVAILABLE]
    columns, kinds = catalogue.columns, catalogue.kinds
    return replace(
        catalogue, columns={n: columns[n] for n in names}, kinds={n: kinds[n] for n in names}
    )


def _notes(
    data: Dataset, cuts: Periods, found: list[PeriodResult | None], asked: int, repeats: bool
) -> list[str]:
    """What the reader must know to trust the figures."""
    notes = []
    if goal := data.reading["goal"]:
        notes.append(f"Only events of the type {' or '.join(goal)} count as hits.")
    if not cuts.timed:
        notes.append(
            "The events have an order but no clock, so a period is one step of every user. A fit "
            "may see another user's event that really came later."
        )
    if undated := int(np.isnan(cuts.of_event).sum()):
        what = "time" if cuts.timed else "order"
        notes.append(f"{undated:,} events have no {what}. They are in no fit and no period.")
    if late := int((cuts.of_event > len(cuts.labels)).sum()):
        notes.append(
            f"The last {late:,} of the events are too few and too late to make a period, so they "
            "are in none. Check their times."
        )
    if (scored := sum(map(bool, found))) < asked:
        notes.append(f"Only {scored} of the {asked} periods could be cut and had rows to score.")
    counts = [period.rows for period in found if period and period.rows]
    again, warm = (sum(rows[kind] for rows in counts) for kind in ("in_training", "warm"))
    if not repeats and again >= 0.01 * (again + warm) > 0:
        notes.append(
            f"{again / (again + warm):.0%} of the known users' rows are items that they already "
            "had, and do not count. With --repeats they count, and lists may hold such items."
        )
    if data.ties is not None:
        notes.append("Ties have no times, so every fit sees all of them, even later ones.")
    if data.catalogue is not None:
        notes.append("Every fit sees today's items table, and takes every item as available.")
    if data.user_table is not None:
        notes.append("Every fit sees today's users table, even what was learned of a user later.")
    return notes
