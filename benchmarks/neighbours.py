"""The accuracy of `people`, the evidence behind `similar`, and the cost of hubs.

python benchmarks/neighbours.py people EVENTS TIES
python benchmarks/neighbours.py similar EVENTS
python benchmarks/neighbours.py hubs
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, cpu_seconds, record
from scipy.sparse import csr_array, triu

import winnowrec as wr
from winnowrec.core.metrics import hit_table, ndcg
from winnowrec.core.sparse import row_sizes, scale_columns
from winnowrec.recommender import Graphs, Neighbours, Recommender, Scorer
from winnowrec.recommender.lists.people import People

K, HIDDEN, USERS, TARGETS = 10, 0.2, 2000, 200


def people(events: Path, ties: Path) -> dict[str, float]:
    """NDCG@10 on a hidden fifth of the ties. Adamic-Adar's equals go by number of friends."""
    data, random = wr.Dataset(events, ties), np.random.default_rng(1)
    hidden = csr_array(triu(data.social))
    hidden.data *= random.random(hidden.nnz) < HIDDEN
    hidden = hidden + hidden.T
    kept = data.social - hidden
    users = random.permutation(np.flatnonzero(row_sizes(hidden)))[:USERS]
    wanted, degrees = hidden[users], row_sizes(kept)

    def score(hits: np.ndarray) -> float:
        return float(ndcg(hits, np.diff(wanted.indptr), K).mean())

    rival = (scale_columns(kept[users], 1 / np.log(np.maximum(degrees, 2))) @ kept).toarray()
    rival += 1e-3 * degrees / degrees.max()
    rival[kept[users].nonzero()] = rival[np.arange(len(users)), users] = -1
    top = np.argsort(-rival, axis=1)[:, :K]
    lists = People(Graphs(data.events, kept)).suggest(users, K)
    return {
        "people": score(hit_table(lists, wanted, K)),
        "adamic_adar": score(np.take_along_axis(wanted.toarray(), top, axis=1)),
    }


def similar(events: Path) -> dict[str, float]:
    """How many results for the most popular items have at most two users."""
    model = wr.Ridge().fit(events)
    popularity = model.graphs.popularity
    found = model.similar(model.items.take(np.argsort(-popularity)[:TARGETS]), K)["similar"]
    users = popularity[model.items.find(found)]
    return {
        "results": len(users),
        "with_at_most_two_users": int((users <= 2).sum()),
        "median_users": float(np.median(users)),
    }


def hubs() -> dict[str, dict[int, float]]:
    """CPU seconds with one account's many followers, or many new items, at two sizes."""
    events = pd.DataFrame({"user": [f"u{n // 5}" for n in range(500)], "item": np.arange(500) % 97})

    def model(followers: int) -> Recommender:
        ties = pd.DataFrame({"user": [f"f{n}" for n in range(followers)], "friend": "u0"})
        data = wr.Dataset(events, ties)
        parts = [Neighbours(links=data.matrix.T @ data.matrix)]
        return Recommender(
            data.users, data.items, Scorer(parts, Graphs(data.events, data.social)), {}
        )

    warnings.simplefilter("ignore", wr.WinnowWarning)  # most rows come by the update
    sizes = 5_000, 50_000
    return {
        "recommend": {size: cpu_seconds(model(size).recommend) for size in sizes},
        "people": {size // 5: cpu_seconds(model(size // 5).people) for size in sizes},
        "update": {size: cpu_seconds(model(1).update, {"u0": range(-size, 0)}) for size in sizes},
    }


def main() -> None:
    jobs = {job.__name__: job for job in (people, similar, hubs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    name = " ".join([options.job, *(table.parent.name for table in options.tables[:1])])
    record(options.out / "neighbours.json", name, jobs[options.job](*options.tables))


if __name__ == "__main__":
    main()
