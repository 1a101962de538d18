"""Write the files that test_released.py opens: `python write.py FOLDER`, with a release installed.

A folder is written once, by the release that it is named after, and never again.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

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

[[models]]
name = "popular"

[[models]]
name = "bpr"
settings = { dim = 4, epochs = 2 }
search = { learning_rate = [0.01, 0.05] }

[[models]]
name = "dcdsr"
settings = { dim = 4, epochs = 2 }
search = {}

[[models]]
name = "ridge"
search = {}

[[models]]
name = "auto"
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

for name, model in MODELS.items():
    fitted = model.fit(data)
    fitted.save(f"{name}.winnow")
    fitted = wr.load(f"{name}.winnow")
    new = "new" if isinstance(users[0], str) else -1
    request = {"history": {new: items[:3]}, "friends": {new: users[:2]}}
    answers = {
        "known": fitted.recommend(users[::6], k=5),
        "new": fitted.recommend([new], k=5, **request),
    }
    lists = {key: frame.to_dict("list") for key, frame in answers.items()}
    about = {"history": items[:3], "friends": users[:2], "lists": lists, "info": fitted.info}
    Path(f"{name}.json").write_text(json.dumps(about) + "\n")

with contextlib.suppress(KeyboardInterrupt):
    MODELS["dcdsr"].fit(data, checkpoint="dcdsr.checkpoints", callback=stop_in_second_epoch)

Path("study.toml").write_text(STUDY)
wr.run_study("study.toml", "study")
for name in ("report.html", "tables.md", "tables.tex", "degradation.csv", "scores.csv"):
    Path("study", name).unlink()
