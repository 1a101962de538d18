"""How `promote` judges ordinary nightly fits of a log, and fits of broken exports.

    python benchmarks/promotions.py LOG/past.csv.gz [--model ridge] [--nights 20]

Each night's export is the log up to that day. The broken ones are made from the last night's.
"""

import argparse
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import winnowrec as wr


def broken(log: pd.DataFrame) -> dict[str, pd.DataFrame]:
    def shuffled(column: str) -> pd.DataFrame:
        return log.assign(**{column: np.random.default_rng(0).permutation(log[column])})

    return {
        "first 300 lines": log[:300],
        "first 85% by time": log[: len(log) * 85 // 100],
        "first 85% by user": log.sort_values("user")[: len(log) * 85 // 100],
        "shuffled items": shuffled("item"),
        "shuffled times": shuffled("timestamp"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--model", default="ridge")
    parser.add_argument("--nights", type=int, default=20)
    parser.add_argument("--broken", type=int, default=5, help="how many of the broken exports")
    options = parser.parse_args()
    warnings.simplefilter("ignore", wr.WinnowWarning)
    logging.disable(logging.INFO)
    log = pd.read_csv(options.log, dtype={"user": str, "item": str}).sort_values("timestamp")
    ends = log["timestamp"].max() - 86_400 * np.arange(options.nights, -1, -1)
    exports = {f"night {n}": log[log["timestamp"] <= end] for n, end in enumerate(ends)}
    exports |= dict([*broken(log).items()][: options.broken])
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in exports.items():
            result = wr.promote(wr.fit(rows, model=options.model), Path(folder, "live"))
            shown = [c for c in result.checks if not c.passed or c.name == "accuracy"]
            reasons = " ".join(
                f"[{c.name}{'' if c.passed else ' FAILED'}] {c.reason}" for c in shown
            )
            print(f"{name}: {'promoted' if result else 'refused'}. {reasons}", flush=True)


if __name__ == "__main__":
    main()
