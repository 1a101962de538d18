"""The commands of docs/tutorial.md, as they are written there."""

import json
import re
import shlex
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from winnowrec.data import synthetic

GUIDE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()
HEADER = "user_id,item_id,event,timestamp"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def write_the_readers_files():
    made = synthetic(80, 60, 900, 200)
    events, follows = made.events[["user", "item"]], made.social[["user", "friend"]]
    users = dict(zip(events["user"].unique(), ["ann", "bo", "cy"], strict=False))
    items = dict(zip(events["item"].unique(), ["dune", "emma"], strict=False))
    events = events.replace({"user": users, "item": items}).sample(frac=1, random_state=0)
    events["event"] = np.where(np.arange(len(events)) % 3, "purchase", "view")
    events["timestamp"] = pd.date_range("2024-01-01", periods=len(events), freq="h")
    events.to_csv("events.csv", header=HEADER.split(","), index=False)
    follows.replace(users).to_csv("follows.csv", header=["user_id", "friend_id"], index=False)
    write_items([*events["item"].unique(), "ulysses"])
    write_today("dee,dune", "dee,ulysses", "ann,ulysses")
    Path("erase.txt").write_text("cy\n")


def write_items(labels, retired=None):
    lines = [
        f"{item},The {item},{'Poetry|Classics' if n % 3 else 'Poetry'},p{n % 4},{5 + n % 20},"
        + ("no" if item == retired else "yes")
        for n, item in enumerate(labels)
    ]
    Path("items.csv").write_text(
        "\n".join(["item_id,title,genre,publisher,price,available", *lines])
    )


def write_today(*pairs):
    rows = [f"{pair},purchase,2024-03-25 09:30" for pair in pairs]
    Path("today.csv").write_text("\n".join([HEADER, *rows]))


def curl(http, words):
    address = next(word for word in words if word.startswith("http://127.0.0.1:8000/"))
    path, flags = address.split(":8000")[1], dict(pairwise(words))
    if "-d" not in flags:
        return http.get(path)
    return http.post(path, content=flags["-d"], headers=[tuple(flags["-H"].split(": "))])


def test_the_guide_runs(cli, serving, wait_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_the_readers_files()
    lines = [shlex.split(line) for block in blocks("sh") for line in block.splitlines()]
    at = next(n for n, words in enumerate(lines) if words[1] == "serve")
    jobs = [words for words in lines[:at] if words != ["set", "-e"]]
    nightly = lines[lines.index(["set", "-e"]) + 1 : at - 1]

    def run(words):
        if words[0] == "cp":
            return subprocess.run(words).returncode
        assert words[0] == "winnowrec"
        return cli(*words[1:]).status

    assert [run(words) for words in jobs] == [0] * len(jobs)
    lists = pd.read_parquet("lists.parquet")
    assert (lists["user"] == "dee").sum() == 20 and "cy" not in set(lists["user"])
    assert (lists["title"] == "The " + lists["item"]).all()

    with serving(lines[at][2]) as server:
        answers = [json.loads(curl(server.http, words).text) for words in lines[at + 1 :]]
        assert [(a["source"], len(a["items"])) for a in answers] == [
            ("model", 5),
            ("history", 5),
        ]
        best = answers[0]["items"][0]["item"]
        write_today("eve,dune")
        write_items([best], retired=best)
        Path("events.csv").write_text("\n".join(Path("events.csv").read_text().split("\n")[:30]))
        assert [run(words) for words in nightly] == [0, 0, 0, 0, 0, 3]
        wait_for(lambda: server.http.get("/recommend?user=eve").json()["source"] == "model")
        assert best not in [row["item"] for row in curl(server.http, lines[at + 1]).json()["items"]]

    names = {}
    exec(*blocks("python"), names)
    assert [len(names[name]) for name in ("lists", "visitor", "search")] == [10, 5, 3]
