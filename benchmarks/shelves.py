"""A shop's shelves, places for new items and the users table, on real logs.

    python benchmarks/shelves.py DATA [--logs dunnhumby] [--models FOLDER]

`auto` is fitted on each log's past, and scored on its future as log_tasks.py states. A model that
is in FOLDER already is used as it is. Results go to results/shelves.json.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, record
from log_tasks import Period, Task

import winnowrec as wr

_ITEMS, _BUYERS, _MAILED = 800, 5, 100  # at most so many items, each with so many buyers
_HALF_LIFE = 90 * 86_400


def again(model: wr.Recommender, period: Period, _: Path) -> dict[str, float]:
    """NDCG@20 with repeats, beside each user's own items by counts that halve every 90 days."""
    period, past = replace(period, task=replace(period.task, repeats=True)), period.past
    weights = 0.5 ** ((past["timestamp"].max() - past["timestamp"]) / _HALF_LIFE)
    own = weights.groupby([past["user"], past["item"]]).sum().reset_index(name="count")
    own["rank"] = own.groupby("user")["count"].rank(method="first", ascending=False).astype(int)
    lists = {way: model.recommend(period.users, 20, **{way: True}) for way in ("again", "repeats")}
    return {name: period.score(one)["ndcg"] for name, one in (lists | {"rule": own}).items()}


def together(model: wr.Recommender, period: Period, _: Path) -> dict[str, float]:
    """For one item of each later basket: how many of the basket's others its list of ten holds."""
    rows = period.future.merge(period.relevant[["item"]].drop_duplicates())
    rows = rows[["session", "item"]].drop_duplicates()
    asked = rows[rows.duplicated("session", keep=False)].groupby("session").sample(random_state=0)
    found = {}
    for name, flag in (("together", True), ("similar", False)):
        lists = asked.merge(model.similar(asked["item"], together=flag))
        found[name] = len(lists.merge(rows.rename(columns={"item": "similar"}))) / len(asked)
    return found


def audience(model: wr.Recommender, period: Period, _: Path) -> dict[str, float]:
    """The new buyers among 100 users for each item, beside the 100 most active who lack it."""
    buyers = period.relevant[period.relevant["user"].isin(period.past["user"])]
    counts = buyers["item"].value_counts().sort_index()
    items = counts[counts >= _BUYERS].sample(frac=1, random_state=0).index[:_ITEMS]
    graphs, query = model.graphs, model.scorer.query(np.arange(len(model.users)))
    order = np.argsort(-np.bincount(graphs.events.user, graphs.events.liked), kind="stable")
    has = query.excluded[order][:, model.items.find(items)].toarray() > 0
    place, column = np.nonzero(~has & ((~has).cumsum(axis=0) <= _MAILED))
    active = pd.DataFrame({"user": model.users.labels[order[place]], "item": items[column]})
    own, rule = (len(one.merge(buyers)) for one in (model.audience(items, _MAILED), active))
    return {"items": len(items), "audience": own, "most active": rule, "ratio": own / rule}


def new_items(model: wr.Recommender, period: Period, _: Path) -> dict[str, float]:
    """NDCG@20 where new items count, with their usual places and with none."""
    period = replace(period, any_item=True)
    usual, none = (model.recommend(period.users, 20, reserve=rule) for rule in (None, "0:new"))
    new = usual[~usual["item"].isin(period.items)]
    found = {"with": period.score(usual)["ndcg"], "without": period.score(none)["ndcg"]}
    return found | {"share": len(new) / len(usual), "hits": len(new.merge(period.relevant))}


def users(model: wr.Recommender, period: Period, folder: Path) -> dict[str, object]:
    """NDCG@20 with the users table and without. `update` learns its weights as a fit does."""
    told = model.update(users=folder / "users.csv.gz")
    scores = (period.score(one.recommend(period.users, 20)) for one in (told, model))
    return {"weights": told.info["segments"], **dict(zip(("with", "without"), scores, strict=True))}


LOGS = {
    "dunnhumby": (again, together, audience, users),
    "retail-returns": (together, audience, users),
    "movietweetings": (audience, new_items),
    "ml-100k": (users,),
    "news": (users,),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--models", type=Path, help="a folder that keeps the fitted models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.logs:
            task = Task(f"logs/{name}", goal="buy" if name == "retail-returns" else None)
            if not (path := (options.models or Path(scratch)) / f"{name}.winnow").exists():
                past, items = (task.file(options.data, table) for table in ("past", "items"))
                wr.fit(past, items=items, budget=1).save(path)
            given = wr.load(path), task.period(options.data), options.data / task.folder
            for measure in LOGS[name]:
                record(RESULTS / "shelves.json", f"{name}: {measure.__name__}", measure(*given))


if __name__ == "__main__":
    main()
