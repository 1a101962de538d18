"""The next click of a session, given the clicks before it.

    python benchmarks/sessions.py DATA yoochoose diginetica

`auto` is fitted on a set's `train`. Test rows whose item is not in it are dropped. Then every
prefix of a `test` session is a history, and its next item is the target, even if it is a repeat.
The hit rate and the mean reciprocal rank at 20 go to results/sessions.json.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, record

import winnowrec as wr

K = 20


def score(model: wr.Recommender, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    clock = "timestamp" if "timestamp" in test else "position"
    test = test[test["item"].isin(train["item"])].sort_values(["user", clock], kind="stable")
    test = test.assign(step=test.groupby("user").cumcount())
    targets = test[test["step"] > 0]
    targets = targets.assign(case="case " + pd.RangeIndex(len(targets)).astype(str))
    rows = targets[["user", "step", "case"]].merge(test, on="user", suffixes=("_next", ""))
    history = rows[rows["step"] < rows["step_next"]][["case", "item", clock]]
    lists = model.recommend(history=history.rename(columns={"case": "user"}), k=K, repeats=True)
    hits = lists.merge(targets, left_on=["user", "item"], right_on=["case", "item"])
    found = {"hit_rate": len(hits), "mrr": np.sum(1 / hits["rank"])}
    return {name: total / len(targets) for name, total in found.items()} | {"cases": len(targets)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()
    for name in options.names:
        folder = options.data / "sessions" / name
        train, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
        started = time.process_time()
        model = wr.fit(train, order_col=None if "timestamp" in train else "position")
        seconds = {"fit_cpu_seconds": time.process_time() - started}
        record(RESULTS / "sessions.json", name, score(model, train, test) | seconds)


if __name__ == "__main__":
    main()
