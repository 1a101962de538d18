"""RecTools' SASRec on the timed logs, within a budget of CPU time.

    python benchmarks/sasrec.py DATA --seconds 60

Run it in an environment of its own with `rectools[torch]`, which needs an older NumPy and pandas.
For each log it trains for `--seconds` on the period before, takes the epoch that scored best
there, and trains that many epochs on the whole past. Users it cannot serve get popular lately.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path
from typing import Any

import log_rivals
import pandas as pd
from common import RESULTS, record
from log_tasks import TASKS, Period
from pytorch_lightning import seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

_SETTINGS = {"n_blocks": 1, "n_heads": 1, "n_factors": 64, "lr": 0.005, "batch_size": 64}
_SAMPLED = {"loss": "sampled_softmax", "n_negatives": 32}
_BY_LOG: dict[str, dict[str, Any]] = {  # long histories and few items, or the reverse
    "ml-100k": {"session_max_len": 50},
    "movietweetings": {"session_max_len": 10, **_SAMPLED},
    "amazon-grocery": {"session_max_len": 10, **_SAMPLED},
    "online-retail": {"session_max_len": 40, **_SAMPLED},
    "ciao": {"session_max_len": 15, **_SAMPLED, "batch_size": 256},
}
_CHECKS = 8  # scorings within the budget, at most


def _dataset(period: Period) -> Dataset:
    past = period.past
    columns = {"user_id": past["user"], "item_id": past["item"], "weight": 1.0}
    when = pd.to_datetime(past["timestamp"], unit="s")
    return Dataset.construct(pd.DataFrame(columns | {"datetime": when}))


def _score(model: SASRecModel, period: Period, data: Dataset, rest: pd.DataFrame) -> dict[str, Any]:
    users = period.users[period.users.isin(period.past["user"])].to_numpy()
    lists = model.recommend(users, data, period.task.k, True, on_unsupported_targets="ignore")
    lists = lists.rename(columns={"user_id": "user", "item_id": "item"})
    return period.score(pd.concat([lists, rest[~rest["user"].isin(lists["user"])]]))


def run(period: Period, settings: dict[str, Any], seconds: float) -> dict[str, Any]:
    before, window = period.before(), log_rivals.best_window(period)
    data, rest = _dataset(before), log_rivals.popular(before, window)
    seed_everything(0)
    model, curve, epochs, step = SASRecModel(**settings), {}, 0, 1
    started = time.process_time()
    while time.process_time() - started < seconds:
        began = time.process_time()
        model.fit_partial(data, step, step)
        epochs, each = epochs + step, (time.process_time() - began) / step
        curve[epochs] = _score(model, before, data, rest)["ndcg"]
        step = max(1, round(seconds / _CHECKS / each))
    epochs, data = max(curve, key=curve.__getitem__), _dataset(period)
    seed_everything(0)
    started = time.process_time()
    model = SASRecModel(**settings, epochs=epochs).fit(data)
    return _score(model, period, data, log_rivals.popular(period, window)) | {
        "cpu_seconds": time.process_time() - started,
        "settings": settings | {"epochs": epochs, "window": window},
        "tuning_seconds": seconds,
        "ndcg_before_by_epoch": curve,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=_BY_LOG, default=list(_BY_LOG))
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the results")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for name in options.tasks:
        figures = run(TASKS[name].period(options.data), _SETTINGS | _BY_LOG[name], options.seconds)
        record(options.out / "logs-sasrec.json", name, figures)


if __name__ == "__main__":
    main()
