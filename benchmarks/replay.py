"""A log's later events, replayed in steps against a real server on 127.0.0.1.

    python benchmarks/replay.py MODEL PAST FUTURE [--every 3600]

MODEL was fitted on PAST. Both tables have the columns user, item and timestamp, in seconds. Before
each step, each user who acts in it is asked for a list of 20. It is scored against their items of
that step which had occurred before, and which they did not have. Then the step's events are posted.
The rule lists unread items by counts that halve every half step.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from load_test import serving

K, PAUSE = 20, 1.0
DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


def post(port: int, path: str, body: Any) -> Any:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    answer = connection.getresponse()
    assert answer.status == 200, answer.read()
    return json.load(answer)


def ndcg(listed: list[str], wanted: set[str]) -> float:
    gain = sum(DISCOUNTS[at] for at, item in enumerate(listed[:K]) if item in wanted)
    return gain / DISCOUNTS[: len(wanted)].sum()


def replay(port: int, past: pd.DataFrame, future: pd.DataFrame, every: float) -> dict[str, float]:
    had = defaultdict(set, past.groupby("user")["item"].agg(set))
    start, scores = future["timestamp"].min(), defaultdict(list)
    log = pd.concat([past, future], ignore_index=True)
    for number, step in future.groupby((future["timestamp"] - start) // every):
        before = log[log["timestamp"] < (now := start + number * every)]
        counts = np.exp2((before["timestamp"] - now) / (every / 2)).groupby(before["item"]).sum()
        trending, occurred = counts.sort_values(ascending=False).index.tolist(), set(counts.index)
        for user, items in step.groupby("user")["item"].agg(set).items():
            if wanted := (items & occurred) - had[user]:
                answer = post(port, "/recommend", {"user": user, "k": K})
                scores["server"].append(ndcg([str(e["item"]) for e in answer["items"]], wanted))
                unread = [item for item in trending[: K + len(had[user])] if item not in had[user]]
                scores["rule"].append(ndcg(unread, wanted))
            had[user] |= items
        events = step.sort_values("timestamp", kind="stable").rename(columns={"timestamp": "time"})
        for at in range(0, len(events), 1000):
            post(port, "/events", {"events": events[at : at + 1000].to_dict("records")})
        time.sleep(PAUSE)
    return {"lists": len(scores["rule"])} | {n: float(np.mean(s)) for n, s in scores.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="NDCG@20 of a server that takes events.")
    for name in ("model", "past", "future"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--every", type=float, default=3600, help="a step, in seconds")
    given = parser.parse_args()
    tables = [
        pd.read_csv(path, dtype={"user": str, "item": str})[["user", "item", "timestamp"]]
        for path in (given.past, given.future)
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(given.model, "--store", f"{folder}/events.db") as (port, _),
    ):
        print(replay(port, *tables, given.every))
