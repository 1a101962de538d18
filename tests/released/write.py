"""Write the files that test_released.py opens: `python write.py FOLDER`, with a release installed.

A folder is written once, by the release that it is named after, and never again. The folder
of 0.1.0 holds as much of this as that release could do.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import winnowrec as wr
from winnowrec.data import write_table

STUDY = """\
title = "Released"
metrics = ["ndcg@10", "recall@10"]
seeds = [0, 1]

[tuning]
trials = 2

[[data]]
events = "events.csv"
social = "social.csv"

[[data]]
events = "ratings.csv"

[[data]]
events = "shop.csv"
items = "items.csv"
split_by = "time"

[[models]]
name = "popular"

[[models]]
name = "bpr"
data = ["events.csv", "ratings.csv"]
settings = { dim = 4, epochs = 2 }
search = { learning_rate = [0.01, 0.05] }

[[models]]
name = "dcdsr"
data = "events.csv"
settings = { dim = 4, epochs = 2 }

[[models]]
name = "ridge"
data = "events.csv"
sweep = { rank = [4] }
search = {}

[[models]]
name = "auto"
data = "shop.csv"
settings = { dim = 4, epochs = 1 }
search = {}
"""
MODELS = {
    "auto": wr.Auto(dim=8, epochs=20),
    "dcdsr": wr.DCDSR(dim=8, epochs=3),
    "ridge": wr.Ridge(rank=8, neighbours=20, friend_weight=1),
}


def stop_in_second_epoch(row):
    if row["epoch"] == 2:
        raise KeyboardInterrupt


os.chdir(sys.argv[1])
made = wr.synthetic(users=120, items=100, interactions=1500, ties=500)
write_table(made.events, "events.csv")
write_table(made.social, "social.csv")
data = wr.Dataset("events.csv", "social.csv")
users, items = data.users.labels.tolist(), data.items.labels.tolist()

rng, count = np.random.default_rng(0), len(made.events)
write_table(made.events.assign(rating=rng.choice([1, 2, 3, 4, 5, 5], count)), "ratings.csv")
views = made.events.assign(event="view", rating=np.nan)
bought = views.sample(frac=0.5, random_state=0).assign(event="purchase")
bought = bought.assign(timestamp=bought["timestamp"] + 60, rating=rng.integers(3, 6, len(bought)))
write_table(pd.concat([views, bought]), "shop.csv")
catalogue = {
    "brand": rng.choice(["Ace", "Bolt", "Crow"], len(items)),
    "price": rng.integers(1, 50, len(items)),
}
write_table(pd.DataFrame({"item": items} | catalogue), "items.csv")
shop = wr.Dataset("shop.csv", "social.csv", items="items.csv")

models = {name: model.fit(data) for name, model in MODELS.items()}
models["rated"] = MODELS["auto"].fit(wr.Dataset("ratings.csv", "social.csv", min_rating=3))
models["shop"] = MODELS["auto"].fit(shop)
later = {"event": "purchase", "timestamp": int(bought["timestamp"].max()) + 3600}
rows = pd.DataFrame({"user": [users[0], "newcomer", "newcomer"], "item": items[5:8]} | later)
models["updated"] = models["shop"].update(rows)
models["forgotten"] = models["updated"].forget(users=[users[1]], items=[items[9]])

for name, fitted in models.items():
    fitted.save(f"{name}.winnow")
    fitted = wr.load(f"{name}.winnow")
    new = "new" if isinstance(users[0], str) else -1
    request = {"history": {new: items[:3]}, "friends": {new: users[2:4]}}
    answers = {
        "known": fitted.recommend(users[::6], k=5),
        "new": fitted.recommend([new], k=5, **request),
    }
    if fitted.catalogue is not None:
        answers["cheap"] = fitted.recommend(users[::6], k=5, where="price<20")
    lists = {key: frame.to_dict("list") for key, frame in answers.items()}
    about = {"history": items[:3], "friends": users[2:4], "lists": lists, "info": fitted.info}
    Path(f"{name}.json").write_text(json.dumps(about) + "\n")

with contextlib.suppress(KeyboardInterrupt):
    MODELS["dcdsr"].fit(data, checkpoint="dcdsr.checkpoints", callback=stop_in_second_epoch)
with contextlib.suppress(KeyboardInterrupt):
    MODELS["dcdsr"].fit(shop, checkpoint="shop.checkpoints", callback=stop_in_second_epoch)

Path("study.toml").write_text(STUDY)
wr.run_study("study.toml", "study")
for name in (
    "report.html",
    "tables.md",
    "tables.tex",
    "degradation.csv",
    "scores.csv",
    "leads.csv",
):
    Path("study", name).unlink()
