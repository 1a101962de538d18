"""What rescoring candidates gains, and what a large items table costs.

python benchmarks/controls.py --data DIR [--parts rescoring size] [--keep MODEL]

DIR holds Douban-Book's train and test files. The items table is made up. Times are CPU times.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, in_fresh_process, peak_gb, record

import winnowrec as wr
from winnowrec.core.sparse import entry_rows
from winnowrec.data import Dataset, load_folder
from winnowrec.data.catalogue import Catalogue
from winnowrec.recommender import Recommender

K = 20


def items_table(labels: list[str], genre: np.ndarray) -> pd.DataFrame:
    random, count = np.random.default_rng(0), len(labels)
    words = pd.DataFrame(random.zipf(1.2, (count, 6)) % 200_000).astype(str)
    return pd.DataFrame(
        {
            "item": labels,
            "title": "w" + words[0].str.cat(words.iloc[:, 1:], sep=" w"),
            "genre": [f"g{n}" for n in genre],
            "brand": [f"b{n}" for n in random.zipf(1.3, count) % 2000],
            "price": random.lognormal(3, 1, count).round(2),
        }
    )


def rescoring(model: Recommender, test: Dataset) -> dict[str, float]:
    """Recall@20 of the model, of its vectors alone, and of candidates put through `rank`."""
    wanted = test.to_frame().astype(str).groupby("user")["item"].agg(set)
    wanted = wanted[wanted.index.isin(model.users.labels)].sample(2000, random_state=0)
    query = model.scorer.query(model.users.find(wanted.index))
    scores = model.scorer.user_vectors(query) @ model.scorer.item_vectors.T
    scores[entry_rows(query.history), query.history.indices] = -np.inf
    nearest = model.items.labels.to_numpy()[np.argsort(-scores, axis=1)[:, :500]]

    def recall(lists: pd.DataFrame) -> float:
        found = lists.astype(str).groupby("user")["item"].agg(list)
        return np.mean([len(own & set(found[user][:K])) / len(own) for user, own in wanted.items()])

    pairs = pd.DataFrame({"user": wanted.index.repeat(K), "item": nearest[:, :K].ravel()})
    figures = {"model": recall(model.recommend(wanted.index, K)), "vectors": recall(pairs)}
    for count in (100, 500):
        candidates = dict(zip(wanted.index, nearest[:, :count], strict=True))
        figures[f"{count} candidates"] = recall(model.rank(candidates))
    return figures


def write_items(path: Path, count: int) -> None:
    items_table([f"item-{n}" for n in range(count)], np.arange(count) % 30).to_csv(
        path, index=False
    )


def read_items(path: Path) -> dict[str, float]:
    before, start = peak_gb(), time.process_time()
    catalogue = Catalogue.read(path)
    catalogue.features(catalogue.ids)
    stored = catalogue.to_arrays()["catalogue"].nbytes
    return {
        "seconds": time.process_time() - start,
        "GB": peak_gb() - before,
        "MB stored": stored / 1e6,
    }


def size() -> dict[str, dict[str, float]]:
    """Reading an items table with titles, making its attributes and packing it for the file."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (100_000, 1_000_000):
            in_fresh_process(write_items, path := Path(folder) / "items.csv", count)
            figures[str(count)] = in_fresh_process(read_items, path)
    return figures


def main() -> None:
    parts = ["rescoring", "size"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--keep", type=Path, help="A file that saves the fit for later runs.")
    arguments = parser.parse_args()
    if "rescoring" in arguments.parts:
        train, test = load_folder(arguments.data)
        kept = arguments.keep and arguments.keep.exists()
        model = wr.load(arguments.keep) if kept else wr.Ridge().fit(train)
        if arguments.keep and not kept:
            model.save(arguments.keep)
        record(RESULTS / "controls.json", "rescoring", rescoring(model, test))
    if "size" in arguments.parts:
        record(RESULTS / "controls.json", "size", size())


if __name__ == "__main__":
    main()
