"""New users, updates and the server, each against its yardstick.

python benchmarks/serving.py --data DIR [--sets lastfm ...] [--model NAME] [--parts ...]

A tenth of the users are held out, and 5% of the others' events. Three fits serve every part: the
base, which has seen neither; the refit, which has those events too; and the full fit, the yardstick
for new users. With --keep, the fits and their times are saved, and later runs reuse them.
"""

import argparse
import json
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import rounded
from load_test import request_rates, under_load

import winnowrec as wr
from winnowrec.data import Dataset, load_folder
from winnowrec.recommender import Recommender

K = 20
HELD_USERS, NEW_EVENTS, NIGHTS = 0.1, 0.05, 10


class Setting:
    """One data set's tables and fits. Each fit is made when a part first needs it."""

    def __init__(self, folder: Path, model: Any, keep: Path) -> None:
        self.train, test = load_folder(folder)
        self.model, self.keep = model, keep
        self.events, self.ties = self.train.to_frame()[["user", "item"]], self.train.social_frame()
        active = self.events["user"].unique()
        random = np.random.default_rng(0)
        order = self.train.users.take(random.permutation(len(self.train.users)))
        order, size = order[pd.Index(order).isin(active)], round(HELD_USERS * len(active))
        self.held, self.also_held = order[:size], order[size : 2 * size]
        self.history, self.rest, self.friends, self.old_ties = self.hold_out(self.held)
        self.fresh = random.random(len(self.rest)) < NEW_EVENTS
        test_rows = test.to_frame()
        self.test = test_rows[test_rows["item"].isin(self.train.items.labels)]

    def hold_out(self, users: np.ndarray) -> tuple[pd.DataFrame, ...]:
        """These users' events, the others' events, their ties to the others, the others' ties."""
        theirs, ties = self.events["user"].isin(users), self.ties
        both = pd.concat([ties, ties.rename(columns={"user": "friend", "friend": "user"})])
        outward = both["user"].isin(users) & ~both["friend"].isin(users)
        among_others = ~ties["user"].isin(users) & ~ties["friend"].isin(users)
        return self.events[theirs], self.events[~theirs], both[outward], ties[among_others]

    def _fit(self, name: str, events: pd.DataFrame, ties: pd.DataFrame) -> Recommender:
        path = self.keep / f"{name}.winnow"
        if not path.exists():
            data = Dataset(events, ties if len(ties) else None)
            wr.model("bpr", epochs=1, validation=0).fit(events[:100])  # torch's late imports
            start = time.perf_counter()
            fitted = self.model.fit(data)
            fitted.info["seconds"] = time.perf_counter() - start
            fitted.save(path)
        return wr.load(path)

    @cached_property
    def base(self) -> Recommender:
        return self._fit("base", self.rest[~self.fresh], self.old_ties)

    @cached_property
    def refit(self) -> Recommender:
        return self._fit("refit", self.rest, self.old_ties)

    @cached_property
    def full(self) -> Recommender:
        return self._fit("full", self.events, self.ties)

    def ndcg(self, lists: pd.DataFrame, users: Any) -> float:
        """Over those of `users` who have test rows. An item that a model lacks is a miss."""
        wanted = self.test[self.test["user"].isin(users)]
        discount = 1 / np.log2(np.arange(K) + 2)
        hits = lists.merge(wanted, on=["user", "item"])
        gains = pd.Series(discount[hits["rank"] - 1]).groupby(hits["user"]).sum()
        sizes = wanted["user"].value_counts()
        ideal = np.cumsum(discount)[np.minimum(sizes, K) - 1]
        return float((gains.reindex(sizes.index, fill_value=0) / ideal).mean())


def new_users(setting: Setting) -> dict[str, Any]:
    """Held-out users, served from their training rows, against a fit that had those rows."""
    model, users, history = setting.refit, setting.held, setting.history
    lists = {
        "full_fit": setting.full.recommend(users, K),
        "history": model.recommend(users, K, history=history),
        "history_and_friends": model.recommend(users, K, history=history, friends=setting.friends),
    }
    scores = {name: setting.ndcg(found, users) for name, found in lists.items()}
    ratios = {name: score / scores["full_fit"] for name, score in list(scores.items())[1:]}
    return {"users": len(users), "ndcg": scores, "of_full_fit": ratios}


def friends(setting: Setting) -> dict[str, Any]:
    """Two tenths of the users, each held out in turn. No model takes part, so none is trained.

    A user's training items are hidden from the rule, and count as neither hit nor miss.
    """
    lists: dict[str, list[pd.DataFrame]] = {"popular": [], "counting": [], "friends": []}
    priors = []
    for held in (setting.held, setting.also_held):
        history, rest, ties, old_ties = setting.hold_out(held)
        model = wr.model("popular", validation=0).fit(Dataset(rest, old_ties))
        deny = history.groupby("user")["item"].agg(list)
        seen = model.graphs.seen
        for user, own in ties.groupby("user"):
            lists["friends"].append(model.recommend(user, K, friends=own, deny=deny[user]))
            known = model.users.find(own["friend"])
            votes, barred = seen[known[known >= 0]].sum(axis=0), model.items.find(deny[user])
            for name, first in (("popular", 0 * votes), ("counting", votes)):
                order = np.lexsort((-model.graphs.popularity, -first))
                items = model.items.take(order[~np.isin(order, barred)][:K])
                lists[name].append(
                    pd.DataFrame({"user": user, "item": items, "rank": range(1, K + 1)})
                )
        priors.append(model.router.prior)
    users = pd.concat(lists["popular"])["user"].unique()
    scores = {name: setting.ndcg(pd.concat(found), users) for name, found in lists.items()}
    ratios = {name: score / scores["popular"] for name, score in list(scores.items())[1:]}
    return {"users": len(users), "priors": priors, "ndcg": scores, "times_popular": ratios}


def update(setting: Setting) -> dict[str, Any]:
    """5% more events, in one update and in ten, against a fit on all of them."""
    base, fresh, users = setting.base, setting.rest[setting.fresh], setting.rest["user"].unique()
    updated = base.update(fresh)
    nightly, night = base, np.random.default_rng(0).integers(NIGHTS, size=len(fresh))
    for number in range(NIGHTS):
        nightly = nightly.update(fresh[night == number])
    models = {"refit": setting.refit, "stale": base, "updated": updated, "ten_updates": nightly}
    scores = {name: setting.ndcg(m.recommend(users, K), users) for name, m in models.items()}
    return {
        "added": updated.info["updated"],
        "ndcg": scores,
        "of_refit": {name: score / scores["refit"] for name, score in list(scores.items())[1:]},
    }


def update_time(setting: Setting) -> dict[str, Any]:
    """One update, from a table to a recommender, against the refit from its `Dataset`."""
    base, fresh = setting.base, setting.rest[setting.fresh]
    cold = replace(
        base, scorer=replace(base.scorer, graphs=replace(base.graphs))
    )  # with nothing cached by other parts
    seconds = {"update": fastest(lambda: cold.update(fresh), runs=1)}
    seconds["refit"] = setting.refit.info["seconds"]
    return {"seconds": seconds, "times_faster": seconds["refit"] / seconds["update"]}


def fastest(job: Callable[[], object], runs: int = 3) -> float:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def server(setting: Setting) -> dict[str, Any]:
    return request_rates(setting.base)


def load(setting: Setting) -> dict[str, Any]:
    return under_load(setting.base, setting.refit)


PARTS = {part.__name__: part for part in (new_users, friends, update, update_time, server, load)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each data set")
    parser.add_argument("--sets", nargs="+", default=["lastfm", "douban-book"])
    parser.add_argument("--model", default="auto")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--keep", type=Path, help="a folder for the fits, which later runs reuse")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    options = parser.parse_args()
    warnings.simplefilter("ignore", wr.WinnowWarning)  # held-out users have unknown items
    path = options.out / "serving.json"
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            keep = (options.keep or Path(scratch)) / name / options.model
            setting = Setting(options.data / name, wr.model(options.model), keep)
            for part in options.parts:
                figures = rounded(PARTS[part](setting))
                print(name, options.model, part, json.dumps(figures), flush=True)
                results = json.loads(path.read_text()) if path.exists() else {}
                results.setdefault(name, {}).setdefault(options.model, {})[part] = figures
                path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
