"""The top 20 for everyone and for one user, against `implicit` on vectors as wide, in CPU time.

python benchmarks/ranking.py MODEL

We are timed through `recommend`, from ids to a table, with every part of the model. `implicit`
gets the model's vectors and positions, and has no counterpart of the sparse parts. Neither is
timed while it starts.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from common import RESULTS, cpu_seconds, record
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import winnowrec as wr
from winnowrec.core.kernels import start_loops
from winnowrec.recommender import Factors, Graphs, Recommender, Scorer

K, TURNS, SINGLES = 20, 8, 200


def measure(model: Recommender) -> dict[str, object]:
    scorer = model.scorer
    users, seen = (
        np.flatnonzero(np.diff(scorer.graphs.seen.indptr)),
        sp.csr_matrix(scorer.graphs.seen),
    )
    everybody = scorer.query(np.arange(seen.shape[0]))
    ids, vectors = model.users.take(users), scorer.user_vectors(everybody)
    peer = AlternatingLeastSquares(vectors.shape[1], num_threads=1)
    peer.user_factors, peer.item_factors = vectors, np.ascontiguousarray(scorer.item_vectors)
    dense = Scorer([Factors(items=scorer.item_vectors, own=vectors)], Graphs(scorer.graphs.events))
    alike = Recommender(model.users, model.items, dense, {})

    ours = np.sort(alike.recommend(ids[:SINGLES], K)["score"])
    theirs = np.sort(peer.recommend(users[:SINGLES], seen[users[:SINGLES]], N=K)[1], axis=None)
    assert np.allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    start_loops()  # which a process pays for once
    for ready in (model, alike):
        ready.recommend(ids[0], K)

    jobs = {
        "whole_model": lambda some: model.recommend(ids[some], K),
        "vectors_alone": lambda some: alike.recommend(ids[some], K),
        "implicit": lambda some: peer.recommend(users[some], seen[users[some]], N=K),
    }
    turns = np.array_split(np.arange(len(users)), TURNS)  # so that a busy moment slows all alike
    seconds = [[cpu_seconds(job, some) for job in jobs.values()] for some in turns]
    everyone = dict(zip(jobs, np.sum(seconds, axis=0).tolist(), strict=True))
    ours, theirs = [], []
    for turn in turns:
        some = turn[np.linspace(0, len(turn) - 1, SINGLES, dtype=int)]
        ours += [cpu_seconds(model.recommend, user, K) for user in ids[some].tolist()]
        theirs += [cpu_seconds(peer.recommend, u, seen[u], K) for u in users[some].tolist()]
    one = {"whole_model": statistics.median(ours), "implicit": statistics.median(theirs)}
    return {
        "dimensions": vectors.shape[1],
        "everyone_seconds": everyone,
        "one_user_milliseconds": {name: 1e3 * seconds for name, seconds in one.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    model = wr.load(options.model)
    with threadpool_limits(1):
        record(options.out / "ranking.json", model.info["model"], measure(model))


if __name__ == "__main__":
    main()
